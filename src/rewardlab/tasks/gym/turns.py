"""Whole episodes of copies that disturb each other, played one after another."""

from collections import deque
from copy import deepcopy
from dataclasses import replace
from typing import Any

from rewardlab.core.errors import CannotResume
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Environments, Rollout


class PlayedAhead(Environments):
    """Plays one copy's only episode to its end, and then hands it out a rollout at a time."""

    def __init__(self, copy: Environments) -> None:
        self._copy = copy
        self._rollouts: deque[Rollout] = deque()

    def rollout(self, policy: Policy) -> Rollout:
        while not (self._rollouts and self._rollouts[-1].batch.ended[0, -1]):
            rollout = self._copy.rollout(policy)
            batch = rollout.batch
            read = replace(batch, facts=dict(batch.facts), before=dict(batch.before))
            self._rollouts.append(deepcopy(replace(rollout, batch=read)))
        return self._rollouts.popleft()

    def abandon_episodes(self) -> None:
        self._rollouts.clear()
        self._copy.abandon_episodes()

    def state(self) -> None:
        return None

    def restore(self, state: Any) -> None:
        raise CannotResume
