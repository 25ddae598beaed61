"""Pays one environment, a step at a time, what the learner would be paid."""

from rewardlab.rewards.formula import Formula
from rewardlab.rewards.terms import RewardContext
from rewardlab.tasks.facts import Batch


class StepReward:
    def __init__(self, reward: Formula, context: RewardContext) -> None:
        self._reward = reward
        self.context = context
        operations = reward.operations
        self._settles = "refund" in operations or (
            "potential" in operations and context.time_limit == "deadline"
        )
        self.reset()

    def reset(self) -> None:
        self._state = self._reward.initial_state(1)

    def pay(self, step: Batch) -> float:
        paid, self._state = self._reward(step, self.context, self._state)
        return paid.item()

    def flags(self, terminated: bool, truncated: bool) -> tuple[bool, bool]:
        """Return the `terminated` and `truncated` that a trainer should see.

        A timeout that settles a potential or a refund is final, so no trainer may bootstrap.
        """
        if self._settles and truncated and not terminated:
            return True, False
        return terminated, truncated
