"""The ranges of level seeds from which training and evaluation draw."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LevelSeeds:
    """The `count` level seeds from `first` on, of which each episode draws one."""

    first: int
    count: int

    @property
    def is_pool(self) -> bool:
        """Whether they are few enough for a run to meet one many times."""
        return self.count < 2**31


FRESH_LEVELS = LevelSeeds(0, 2**40)
EVALUATION_LEVELS = LevelSeeds(2**40, 2**40)
