"""Easier tasks that come before a study's own."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.tasks.mixture import Mixture
from rewardlab.tasks.task import Environments, Task


class Pace(Settings):
    """When a stage ends, and how much of the earlier ones stays."""

    advance_success: Real = Field(0.8, gt=0, le=1)
    advance_steps: list[Annotated[Whole, Field(ge=1)]] | None = None  # in place of that
    replay: Real = Field(0.2, ge=0, le=0.9)

    def shares(self, stage: int, num_envs: int) -> list[int]:
        """Return the number of environments of that stage, then of the one before it, and so on."""
        replayed = min(max(round(self.replay * num_envs), self.replay > 0), num_envs - 1)
        earlier = [len(range(back, replayed, stage)) for back in range(stage)]
        return [num_envs - sum(earlier), *earlier]


def stage_environments(
    tasks: Sequence[Task], pace: Pace, config: PPOConfig, rng: np.random.Generator
) -> tuple[Environments, int]:
    """Build the environments for training on the last of these tasks, and count its own.

    Its own environments come first.
    """
    shares = pace.shares(len(tasks) - 1, config.num_envs)
    parts = [
        task.environments(rng, count, config.num_steps, config.levels)
        for task, count in zip(reversed(tasks), shares, strict=True)
        if count
    ]
    return Mixture(parts) if len(parts) > 1 else parts[0], shares[0]
