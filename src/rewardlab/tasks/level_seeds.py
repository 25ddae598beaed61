"""The ranges of level seeds from which training and evaluation draw."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LevelSeeds:
    """The `count` level seeds from `first` on, of which each episode draws one."""

    first: int
    count: int


FRESH_LEVELS = LevelSeeds(0, 2**40)
EVALUATION_LEVELS = LevelSeeds(2**40, 2**40)
