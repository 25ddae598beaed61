"""Pays one environment, a step at a time, what the learner would be paid."""

from pydantic import Field

from rewardlab.core.errors import at
from rewardlab.core.settings import Real, Settings
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import Formula, Vocabulary, parse_formula
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.facts import Batch


class StepReward:
    def __init__(self, reward: Formula, context: RewardContext) -> None:
        self._reward = reward
        self.context = context
        telescopes = any(term.telescoping for term in reward.terms)
        self._settles = bool(reward.refunds) or (telescopes and context.time_limit == "deadline")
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


class RewardOptions(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]

    def formula(self, vocabulary: Vocabulary) -> Formula:
        with at("reward"):
            formula = parse_formula(self.reward, vocabulary, self.parameters)
            return formula.fixed("it needs rewardlab's own trainer", allowed=formula.refunds)

    def step_reward(self, reward: Formula) -> StepReward:
        return StepReward(
            reward, RewardContext(self.gamma, reward.time_limit(self.time_limit, self.gamma))
        )
