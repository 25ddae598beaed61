"""A reward with everything that decides what it asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rewardlab.analysis.mdp.reward_table import LimitRule, Objective
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.tasks.task import Task

GAMMA = "gamma"


@dataclass(frozen=True)
class RewardSpec:
    reward: str
    parameters: Mapping[str, float]
    gamma: float
    time_limit: LimitRule | None = None  # None leaves it to the reward and gamma, as in training
    average: bool = False

    def formula(self, task: Task) -> Formula:
        return parse_formula(self.reward, task, self.parameters)

    def objective(self, formula: Formula) -> Objective:
        rule = self.time_limit or formula.time_limit(None, self.gamma)
        return Objective(self.gamma, rule, self.average)

    def settled(self, task: Task) -> dict[str, Any]:
        """Return the fields of an `AuditedReward`."""
        formula = self.formula(task)
        return {
            "reward": self.reward,
            "parameters": formula.parameters,
            "gamma": self.gamma,
            "time_limit": self.objective(formula).rule,
            "criterion": "average" if self.average else "discounted",
        }

    def setting(self, name: str, value: float) -> "RewardSpec":
        """Return a copy with another value of a parameter, or of gamma."""
        if name == GAMMA:
            return replace(self, gamma=value)
        return replace(self, parameters={**self.parameters, name: value})
