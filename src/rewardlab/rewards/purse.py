"""Pays one environment, a step at a time, what the learner would be paid."""

from rewardlab.rewards.terms import Context, TermSum
from rewardlab.tasks.facts import Batch


class Purse:
    def __init__(self, reward: TermSum, context: Context) -> None:
        self._reward = reward
        self.context = context
        self.reset()

    def reset(self) -> None:
        self._state = self._reward.initial_state(1)

    def pay(self, step: Batch) -> float:
        paid, self._state = self._reward(step, self.context, self._state)
        return paid.item()
