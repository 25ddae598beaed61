"""Pays one environment, a step at a time, what the learner would be paid."""

import numpy as np
from pydantic import Field

from rewardlab.core.errors import at
from rewardlab.core.settings import Real, Settings
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import LARGEST_REWARD, Formula, parse_formula, unusable
from rewardlab.rewards.operators import Scope
from rewardlab.rewards.parsing import Vocabulary
from rewardlab.rewards.term import State
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.facts import Step


class StepReward:
    def __init__(self, reward: Formula, context: RewardContext) -> None:
        self._reward = reward
        self.context = context
        telescopes = any(term.telescoping for term in reward.terms)
        self.settles = bool(reward.refunds) or (telescopes and context.time_limit == "deadline")
        self.reset()

    def reset(self) -> None:
        self._state: list[State] = [[0.0] * len(term.memories) for term in self._reward.terms]

    @np.errstate(all="ignore")
    def pay(self, step: Step) -> tuple[float, dict[str, float]]:
        """Return the step's reward, and what each term pays of it."""
        by_term: dict[str, float] = {}
        total, state, scope = 0.0, self._state, Scope(step, self.context, step.duration > 0, [])
        for index, term in enumerate(self._reward.terms):
            value, state[index] = term.evaluate(scope, state[index])
            if not abs(paid := float(value)) <= LARGEST_REWARD:
                raise unusable(term.name, paid, step.facts["t"])
            by_term[term.name] = by_term.get(term.name, 0.0) + paid
            total += paid
        return total, by_term

    def flags(self, terminated: bool, truncated: bool) -> tuple[bool, bool]:
        """Return the `terminated` and `truncated` that a trainer should see.

        A timeout that settles a potential or a refund is final, so no trainer may bootstrap.
        """
        if self.settles and truncated and not terminated:
            return True, False
        return terminated, truncated


class RewardOptions(Settings):
    reward: str
    gamma: Real = Field(ge=0, le=1)
    time_limit: TimeLimit | None
    parameters: dict[str, Real]
    observe: bool = False

    def formula(self, vocabulary: Vocabulary) -> Formula:
        with at("reward"):
            formula = parse_formula(self.reward, vocabulary, self.parameters)
            return formula.fixed("only rewardlab's own trainer can pay it", allowed=formula.refunds)

    def step_reward(self, reward: Formula) -> StepReward:
        return StepReward(
            reward, RewardContext(self.gamma, reward.time_limit(self.time_limit, self.gamma))
        )
