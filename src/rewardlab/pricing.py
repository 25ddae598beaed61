"""Pays one environment, a step at a time, what the learner would be paid."""

from pydantic import Field

from rewardlab.errors import at
from rewardlab.rewards.formula import Formula, Vocabulary, parse_formula
from rewardlab.rewards.terms import Context, TermSum, TimeLimit
from rewardlab.tasks.facts import Batch
from rewardlab.validation import Real, Settings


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
