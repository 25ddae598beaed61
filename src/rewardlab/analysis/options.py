"""The options of an audit. The command, the Python function and a study all read this list."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.rewards.time_limits import LimitRule

MAX_LEVELS = 10_000


class AuditOptions(Settings):
    """Each field with a description is also an option of `rewardlab audit`."""

    intent: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The formula for what you want, if not the task's.",
    )
    method: Literal["auto", "exact", "search"] = Field(
        "auto", description="Solve a model, or search for exploits. auto is exact where it can be."
    )
    gamma: Real | None = Field(
        None, ge=0, le=1, description="The discount, which is 0.99 on most tasks."
    )
    time_limit: LimitRule | None = Field(
        None, description="The rule at the time limit, if not that of training."
    )
    criterion: Literal["discounted", "average"] = Field(
        "discounted", description="Maximise the discounted return, or the reward per step."
    )
    level_seed: Whole | None = Field(None, ge=0, description="Audit this level, and not a sample.")
    levels: Whole | None = Field(
        None, ge=1, le=MAX_LEVELS, description="Audit this many level seeds."
    )
    constraints: list[str] = Field(default_factory=list)
    parameters: dict[str, Real] = Field(default_factory=dict)
    scan: dict[str, tuple[Real, Real]] = Field(default_factory=dict)
    compare: str | None = Field(None, description="Compare with another reward.")
    tolerance: Real = Field(
        0.02, ge=0, lt=1, description="The share of the intent at stake that may be lost."
    )
    mended: bool = Field(False, description="Take the gallery's mended reward.")
    repair: bool = Field(True, description="Try the standard mends on a misaligned reward.")
    outlook: bool = Field(True, description="Say by short trial runs whether it will be learnt.")
    effort: Real = Field(1.0, gt=0, le=1e6, description="Multiplies the limits on work.")
    gif: Path | None = Field(None, description="Save an animation of the witness.")

    @property
    def level_seeds(self) -> range | None:
        """The levels that were asked for. None leaves the sample to the effort."""
        if self.level_seed is None and self.levels is None:
            return None
        first = self.level_seed or 0
        return range(first, first + (self.levels or 1))
