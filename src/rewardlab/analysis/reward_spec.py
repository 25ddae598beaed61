"""A reward with everything that decides what it asks for."""

from dataclasses import dataclass, replace
from typing import Any

from rewardlab.analysis.mdp.reward_table import Objective
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.time_limits import LimitRule

GAMMA = "gamma"


@dataclass(frozen=True)
class RewardSpec:
    formula: Formula
    gamma: float
    time_limit: LimitRule | None = None  # None leaves it to the reward and gamma, as in training
    average: bool = False

    @property
    def objective(self) -> Objective:
        rule = self.time_limit or self.formula.time_limit(None, self.gamma)
        return Objective(self.gamma, rule, self.average)

    def described(self) -> dict[str, Any]:
        """Return the fields of an `AuditedReward`."""
        return {
            "reward": self.formula.text,
            "parameters": self.formula.parameters,
            "gamma": self.gamma,
            "time_limit": self.objective.rule,
            "criterion": "average" if self.average else "discounted",
        }

    def setting(self, name: str, value: float) -> "RewardSpec":
        """Return a copy with another value of a parameter, or of gamma."""
        if name == GAMMA:
            return replace(self, gamma=value)
        return replace(self, formula=self.formula.with_parameter(name, value))
