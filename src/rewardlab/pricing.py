"""Pays one environment, a step at a time, what the learner would be paid."""

from pydantic import Field

from rewardlab.errors import at
from rewardlab.rewards.formula import Vocabulary, parse_formula
from rewardlab.rewards.terms import Context, TimeLimit
from rewardlab.tasks.facts import Batch
from rewardlab.validation import Real, Settings


class Pricing(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]


class Purse:
    def __init__(self, pricing: Pricing, vocabulary: Vocabulary) -> None:
        with at("reward"):
            self.reward = parse_formula(pricing.reward, vocabulary, pricing.parameters)
        rule = self.reward.time_limit(pricing.time_limit, pricing.gamma)
        self.context = Context(pricing.gamma, rule)
        self.reset()

    def reset(self) -> None:
        self._state = self.reward.initial_state(1)

    def pay(self, step: Batch) -> float:
        paid, self._state = self.reward(step, self.context, self._state)
        return paid.item()
