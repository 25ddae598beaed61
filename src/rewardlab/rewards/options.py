"""The options of a reward that is paid to another library's trainer."""

from pydantic import Field

from rewardlab.core.errors import at
from rewardlab.core.settings import Real, Settings
from rewardlab.rewards.formula import Formula, Vocabulary, parse_formula
from rewardlab.rewards.step_reward import StepReward
from rewardlab.rewards.terms import RewardContext, TimeLimit


class RewardOptions(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]

    def formula(self, vocabulary: Vocabulary) -> Formula:
        with at("reward"):
            formula = parse_formula(self.reward, vocabulary, self.parameters)
            return formula.fixed("it needs rewardlab's own trainer", allowed=["refund"])

    def step_reward(self, reward: Formula) -> StepReward:
        return StepReward(
            reward, RewardContext(self.gamma, reward.time_limit(self.time_limit, self.gamma))
        )
