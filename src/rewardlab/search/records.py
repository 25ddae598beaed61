"""Whole episodes of a policy, kept as facts, so that any formula can score them afterwards."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardlab.learn.controllers import Controller, controlled_episodes
from rewardlab.learn.evaluation import whole_episodes
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    player: Policy | Controller
    task: Task | None = None  # as the player sees it, if that is with stages
    # The designs of a study share their candidates, and with them these episodes.
    recordings: dict[Hashable, Batch] = field(default_factory=dict, repr=False)


def record(
    task: Task,
    candidate: Candidate,
    facts: Collection[str],
    seed: int,
    count: int,
    horizon: int | None = None,
) -> Batch:
    """Play the episodes of this seed, and return them end to end as those of one environment.

    With a `horizon`, they go on past the task's limit until then, if the environment allows it.
    """
    seen, rng, player = candidate.task or task, np.random.default_rng(seed), candidate.player
    lean = (seen.with_limit(horizon) if horizon else seen).for_reading(facts)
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
    after = {name: joined(each.facts[name] for each, _ in parts) for name in facts}
    before = {name: joined(each.before[name] for each, _ in parts) for name in earlier}
    for columns in (after, before):
        if horizon and "max_steps" in columns:  # a formula's weights must stay as they are
            columns["max_steps"] = np.minimum(columns["max_steps"], task.max_steps)
    return Batch(
        after,
        before,
        terminated=joined(each.terminated for each, _ in parts),
        timeout=joined(each.timeout for each, _ in parts),
        duration=joined(each.duration for each, _ in parts),
    )


def _read(batch: Batch, names: list[tuple[str, bool]]) -> Batch:
    """Copy the facts out of arrays that the next rollout reuses."""
    before: Mapping[str, np.ndarray] = {name: batch.before[name] for name, has in names if has}
    facts = {name: batch.facts[name] for name, _ in names}
    return Batch(facts, before, batch.terminated, batch.timeout, batch.duration.copy())
