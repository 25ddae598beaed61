"""A reward, and what it must know of a trainer that is not ours."""

from pydantic import Field

from rewardlab.core.errors import at
from rewardlab.core.settings import Real, Settings
from rewardlab.rewards.formula import Formula, Vocabulary, parse_formula
from rewardlab.rewards.step_reward import Purse
from rewardlab.rewards.terms import Context, TimeLimit


class Pricing(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]

    def formula(self, vocabulary: Vocabulary) -> Formula:
        with at("reward"):
            formula = parse_formula(self.reward, vocabulary, self.parameters)
            return formula.fixed("it needs rewardlab's own trainer", allowed=["refund"])

    def purse(self, reward: Formula) -> Purse:
        return Purse(reward, Context(self.gamma, reward.time_limit(self.time_limit, self.gamma)))
