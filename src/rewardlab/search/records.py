"""Whole episodes of a policy, kept as facts, so that any formula can score them afterwards."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.product import split_potentials
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.learn.controllers import Controller, controlled_episodes
from rewardlab.learn.evaluation import whole_episodes
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.term import Term
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Task


class Candidate(NamedTuple):
    name: str
    player: Policy | Controller
    task: Task | None = None  # as the player sees it, if that is with stages


def record(
    task: Task, candidate: Candidate, facts: Collection[str], seed: int, count: int
) -> Batch:
    """Play the episodes of this seed, and return them end to end as those of one environment."""
    lean, rng, player = (
        (candidate.task or task).for_reading(facts),
        np.random.default_rng(seed),
        candidate.player,
    )
    if isinstance(player, Controller):
        played = controlled_episodes(lean, player, rng, count, EVALUATION_LEVELS)
        parts = [(each, np.ones_like(each.ended)) for each in played]
    else:
        names = [(name, name in task.prev_facts) for name in facts]
        parts = [
            (_read(each, names), is_real)
            for each, is_real in whole_episodes(lean, player, rng, count, EVALUATION_LEVELS)
        ]
    is_real = np.hstack([each for _, each in parts])

    def joined(columns: Iterable[np.ndarray]) -> np.ndarray:
        return np.hstack(list(columns))[is_real][None]

    earlier = [name for name in facts if name in task.prev_facts]
    return Batch(
        {name: joined(each.facts[name] for each, _ in parts) for name in facts},
        {name: joined(each.before[name] for each, _ in parts) for name in earlier},
        terminated=joined(each.terminated for each, _ in parts),
        timeout=joined(each.timeout for each, _ in parts),
        duration=joined(each.duration for each, _ in parts),
    )


def _read(batch: Batch, names: list[tuple[str, bool]]) -> Batch:
    """Copy the facts out of arrays that the next rollout reuses."""
    before: Mapping[str, np.ndarray] = {name: batch.before[name] for name, has in names if has}
    facts = {name: batch.facts[name] for name, _ in names}
    return Batch(facts, before, batch.terminated, batch.timeout, batch.duration.copy())


def _by_episode(episodes: Batch, values: np.ndarray) -> np.ndarray:
    return episodes.episode_totals(values, np.zeros(1))[0][episodes.ended]


def intents(episodes: Batch, intent: Formula) -> np.ndarray:
    values, _ = intent(episodes, OVER_AN_EPISODE.context, intent.initial_state(1))
    return _by_episode(episodes, values)


def returns(episodes: Batch, spec: RewardSpec, task: Task) -> np.ndarray:
    """Return what the agent maximises, without the potentials, which no policy can gain from.

    Where the return goes on past the limit, the pay of an episode's second half is taken to go on.
    """
    objective, paid = spec.objective, np.zeros(episodes.duration.shape)
    for part, weight in split_potentials(spec.formula, objective, task)[0].items():
        term = Term("", part, task)
        paid += float(weight) * term(episodes, objective.context, term.initial_state(1))[0]
    time, _ = episodes.episode_totals(episodes.duration, np.zeros(1))
    total = _by_episode(episodes, paid * spec.gamma ** (time - episodes.duration))
    if objective.rule == "deadline" or spec.gamma == 1:
        return total
    is_late = time > task.max_steps / 2
    late_time = np.maximum(_by_episode(episodes, episodes.duration * is_late), 1)
    rate = _by_episode(episodes, paid * is_late) / late_time
    ends = episodes.ended
    return total + episodes.timeout[ends] * rate * spec.gamma ** time[ends] / (1 - spec.gamma)
