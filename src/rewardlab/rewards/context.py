"""What a reward must know of the trainer that it pays."""

from dataclasses import dataclass
from typing import Any

from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.facts import Steps, where


@dataclass(frozen=True)
class RewardContext:
    gamma: float
    time_limit: TimeLimit
    progress: float = 0.0  # the share of training that is done
    success: float = 0.0  # the highest rate that an evaluation has confirmed

    def discount(self, steps: Steps) -> Any:
        """Return the weight of the state after each step: gamma^duration, or 0 at an end."""
        final = steps.ended if self.time_limit == "deadline" else steps.terminated
        return where(final, 0.0, self.gamma**steps.duration)
