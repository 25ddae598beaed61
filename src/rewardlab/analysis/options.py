"""The options of an audit. The command, the Python function and a study all read this list."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.rewards.time_limits import LimitRule

MAX_LEVELS = 10_000


class AuditOptions(Settings):
    """An audit's settings. Each field with a description is an option of `rewardlab audit`."""

    intent: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The formula for what you want. The default is the task's own.",
    )
    method: Literal["auto", "exact", "search"] = Field(
        "auto",
        description=(
            "exact solves a model, search looks for exploits, and auto is exact where it can be."
        ),
    )
    gamma: Real | None = Field(
        None, ge=0, le=1, description="The discount. The default is 0.99 on most tasks."
    )
    time_limit: LimitRule | None = Field(
        None,
        description=(
            "Whether the return goes on past the time limit (bootstrap), ends at it "
            "(deadline) or has no limit (none). The default is the rule that training uses."
        ),
    )
    criterion: Literal["discounted", "average"] = Field(
        "discounted", description="Maximise the discounted return, or the reward per step."
    )
    level_seed: Whole | None = Field(None, ge=0, description="Audit only the level with this seed.")
    levels: Whole | None = Field(None, ge=1, le=MAX_LEVELS, description="Audit this many levels.")
    constraints: list[str] = Field(default_factory=list)
    parameters: dict[str, Real] = Field(default_factory=dict)
    scan: dict[str, tuple[Real, Real]] = Field(default_factory=dict)
    compare: str | None = Field(
        None, description="Compare the optimal policies with those of this other reward."
    )
    tolerance: Real = Field(
        0.02,
        ge=0,
        lt=1,
        description="The share of the intent at stake that an aligned reward may lose.",
    )
    mended: bool = Field(False, description="On a task of the gallery, audit its mended reward.")
    repair: bool = Field(True, description="Try the standard mends on a misaligned reward.")
    outlook: bool = Field(
        True, description="Predict from short trial runs whether PPO will learn the reward."
    )
    effort: Real = Field(
        1.0, gt=0, le=1e6, description="Multiply the audit's limits on work by this factor."
    )
    gif: Path | None = Field(None, description="Save a GIF of the episode that the audit shows.")

    @property
    def level_seeds(self) -> range | None:
        """The level seeds that the user asked for, or None if the audit is to choose a sample."""
        if self.level_seed is None and self.levels is None:
            return None
        first = self.level_seed or 0
        return range(first, first + (self.levels or 1))
