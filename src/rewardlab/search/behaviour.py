"""Plays a typical episode of a candidate, and says in words what it does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rewardlab.analysis.explain.findings import Contrast, findings_of
from rewardlab.analysis.explain.witness import Trajectory, witness_of
from rewardlab.analysis.explain.wording import counted, share
from rewardlab.analysis.result_parts import Witness
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.learn.controllers import Controller
from rewardlab.rewards.formula import Formula
from rewardlab.search.evidence import Scored
from rewardlab.search.records import intents
from rewardlab.study.results.behaviour import sampled_steps
from rewardlab.tasks.facts import Step, batch_of
from rewardlab.tasks.model import Scene
from rewardlab.tasks.task import Episode, Task

WHO = "the best-paid policy found"
_TRIES, _MOST_PICTURES = 5, 200
_ONE_TERM, _STILL = 0.8, 0.1


def _steps(task: Task, scored: Scored, episode: Episode, seed: int) -> Iterator[tuple[Any, Step]]:
    player, rng = scored.candidate.player, np.random.default_rng([seed, 1])
    if isinstance(player, Controller):
        yield from player.steps(episode, task.action_space())
        return
    yield from sampled_steps(task, player, episode, rng)


def _played(task: Task, scored: Scored, seed: int, draw: bool) -> Trajectory:
    episode = (scored.candidate.task or task).episode(np.random.default_rng(seed), seed)
    is_grid = task.compiled and task.layout.num_cells > 0
    count = 0 if task.layout.continuous else task.layout.num_actions
    numbers = {str(task.to_action(np.array(each))): each for each in range(count)}
    seen: dict[bytes, int] = {}
    states, actions, steps, pictures = [], [], [], list[Any]()

    def look() -> None:
        is_drawn = is_grid or (draw and len(pictures) <= _MOST_PICTURES)
        picture, key = episode.picture() if is_drawn else None, episode.packed().tobytes()
        if isinstance(picture, Scene):
            key = picture.cells.tobytes() + repr(picture[1:]).encode()
        states.append(seen.setdefault(key, len(seen)))
        if picture is not None and len(pictures) <= _MOST_PICTURES:
            pictures.append(picture)

    look()
    for action, step in _steps(task, scored, episode, seed):
        actions.append(numbers.get(str(action), 0))
        steps.append(step)
        look()
    batch = batch_of(task.facts, steps)
    return Trajectory(task, batch, np.array(actions), np.array(states[:-1]), False, pictures)


def typical_episode(task: Task, scored: Scored, intent: Formula, draw: bool) -> Trajectory:
    def remoteness(seed: int) -> float:
        (own,) = intents(_played(task, scored, seed, False).batch, intent)
        return abs(own - np.median(scored.intent))

    return _played(task, scored, min(range(_TRIES), key=remoteness), draw)


def shown(episode: Trajectory, spec: RewardSpec, intent: Formula) -> Witness:
    witness = witness_of(episode, spec, intent)
    if not episode.task.layout.continuous:
        return witness
    summary = f"{counted(len(episode.actions), 'step')} of continuous actions"
    return witness.model_copy(update={"actions": [], "summary": summary})


def findings(contrast: Contrast, witness: Witness) -> dict[str, str]:
    episode, intended = contrast.episode, contrast.intended
    found = findings_of(contrast)
    if episode.task.layout.continuous:
        found = {kind: message for kind, message in found.items() if kind == "quits"}
    if not episode.has_terminated and not found:
        if _movement(episode) < _STILL * _movement(intended):
            found["idles"] = f"{WHO} stands still"
        elif intended.succeeds and not episode.succeeds:
            found["stalls"] = f"{WHO} never finishes"
    sizes = np.abs([each.undiscounted for each in witness.terms])
    main = witness.terms[sizes.argmax()]
    if len(sizes) > 1 and main.undiscounted > _ONE_TERM * sizes.sum():
        part = share(main.undiscounted / sizes.sum())
        found["one-term"] = f"{WHO} gets {part} of its reward from the term {main.term!r}"
    return found or {"shortfall": f"{WHO} falls short on the intent"}


def _movement(episode: Trajectory) -> float:
    """Return how far the observation's entries move in a step of the episode's second half."""
    names = [name for name in episode.task.state_facts if name.startswith("obs_")]
    late = [episode.batch.facts[name][0, len(episode.actions) // 2 :] for name in names]
    return float(np.abs(np.diff(late)).mean()) if names and len(late[0]) > 1 else 0.0
