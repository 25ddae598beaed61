"""Environments of several tasks with one layout, as if they were of one."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from rewardlab.tasks.facts import Batch, Facts
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Environments, Rollout


def _joined(parts: Sequence[tuple[Mapping[str, np.ndarray], tuple[int, ...]]]) -> Facts:
    """Join the facts of several batches, each with its shape. One that a task lacks is 0 there."""

    def read(name: str) -> np.ndarray:
        return np.concatenate([facts.get(name, np.zeros(shape)) for facts, shape in parts])

    return Facts(dict.fromkeys(name for facts, _ in parts for name in facts), read)


class Mixture(Environments):
    def __init__(self, parts: Sequence[Environments]) -> None:
        self._parts = parts

    def abandon_episodes(self) -> None:
        for part in self._parts:
            part.abandon_episodes()

    def state(self) -> list[Any]:
        return [part.state() for part in self._parts]

    def restore(self, state: list[Any]) -> None:
        for part, own in zip(self._parts, state, strict=True):
            part.restore(own)

    def rollout(self, policy: Policy) -> Rollout:
        rollouts = [part.rollout(policy) for part in self._parts]
        batches = [each.batch for each in rollouts]
        starts = [0, *accumulate(len(each.observations) for each in rollouts[:-1])]
        placed = list(zip(rollouts, starts, strict=True))
        return Rollout(
            batch=Batch(
                facts=_joined([(each.facts, each.duration.shape) for each in batches]),
                before=_joined([(each.before, each.duration.shape) for each in batches]),
                terminated=np.concatenate([each.terminated for each in batches]),
                timeout=np.concatenate([each.timeout for each in batches]),
                duration=np.concatenate([each.duration for each in batches]),
            ),
            observations=np.concatenate([each.observations for each in rollouts]),
            distributions=np.concatenate([each.distributions for each in rollouts]),
            values=np.concatenate([each.values for each in rollouts]),
            states=np.concatenate([each.states for each in rollouts]),
            seen=np.concatenate([each.seen + start for each, start in placed]),
            reached=np.concatenate([each.reached + start for each, start in placed]),
            actions=np.concatenate([each.actions for each in rollouts]),
        )
