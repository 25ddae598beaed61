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
from rewardlab.search.evidence import Pair, Scored
from rewardlab.search.returns import intents, lengths, totals
from rewardlab.study.results.behaviour import sampled_steps
from rewardlab.tasks.facts import Batch, Step, batch_of
from rewardlab.tasks.model import Scene
from rewardlab.tasks.task import Episode, Task

WHO = "the best-paid policy found"
_TRIES, _MOST_PICTURES = 5, 200
_ONE_TERM = 0.8
_SLOW = 0.1  # of the rival's move in one step
_DRIFT = 0.5  # of the distance travelled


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


def findings(contrast: Contrast, witness: Witness, pair: Pair) -> dict[str, str]:
    """Say what the exploit does. A claim about every episode must hold of all the fresh ones."""
    exploit, messages = pair.exploit, _of_one_episode(contrast)
    if not _ends_alike(exploit, contrast.episode):
        messages = {kind: f"in a typical episode, {text}" for kind, text in messages.items()}
    if not messages and "success" in exploit.episodes.facts:
        wins, rival_wins = (_success_rate(score.episodes) for score in pair)
        if not contrast.episode.has_ended_early and wins < rival_wins / 2:
            how_often = f"finishes only {share(wins)} of its episodes" if wins else "never finishes"
            messages["stalls"] = f"{WHO} {how_often}"
    sizes = np.abs([term.undiscounted for term in witness.terms])
    main = witness.terms[sizes.argmax()]
    if len(sizes) > 1 and main.undiscounted > _ONE_TERM * sizes.sum():
        part = share(main.undiscounted / sizes.sum())
        messages["one-term"] = f"{WHO} gets {part} of its reward from the term {main.term!r}"
    return messages or {"shortfall": f"{WHO} falls short on the intent"}


def _of_one_episode(contrast: Contrast) -> dict[str, str]:
    episode, messages = contrast.episode, findings_of(contrast)
    if episode.task.layout.continuous:
        messages = {kind: text for kind, text in messages.items() if kind == "quits"}
    if episode.is_truncated and messages.keys() <= {"quits"}:
        when = f"on step {len(episode.actions):,}"
        reported = "which the environment reports as `truncated`"
        return {"quits": f"{WHO} ends the episode {when}, {reported}"}
    if messages or episode.has_terminated:
        return messages
    idling = _idling(_moves(episode), _moves(contrast.intended))
    return {"idles": f"{WHO} {idling}"} if idling else {}


def _moves(episode: Trajectory) -> np.ndarray:
    """Return the changes [entry, step] of the observation from one step to the next."""
    names = [name for name in episode.task.state_facts if name.startswith("obs_")]
    entries = [episode.batch.facts[name][0] for name in names]
    return np.diff(entries) if names else np.zeros((0, 0))


def _idling(moves: np.ndarray, rival_moves: np.ndarray) -> str | None:
    """Say how a policy stays in place in an episode's second half, if it does."""
    if not (moves.size and rival_moves.any()):
        return None
    late = moves[:, moves.shape[1] // 2 :]
    if not late.any():
        return "comes to a stop" if moves.any() else "stands still"
    # Moves that add up are slow progress, whereas those around one place cancel.
    creeps = np.abs(late.sum(axis=1)).sum() > _DRIFT * np.abs(late).sum()
    is_slow = np.abs(late).mean() < _SLOW * np.abs(rival_moves).mean()
    return "hovers in one place" if is_slow and not creeps else None


def _ends_alike(score: Scored, episode: Trajectory) -> bool:
    """Tell whether all the policy's episodes end as this one does, and after as long."""
    episodes = score.episodes
    is_alike = episodes.terminated[episodes.ended] == episode.has_terminated
    return bool((is_alike & (lengths(episodes) == lengths(episode.batch))).all())


def _success_rate(episodes: Batch) -> float:
    return float((totals(episodes, episodes.facts["success"] != 0) > 0).mean())
