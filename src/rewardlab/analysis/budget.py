"""Limits on an audit. They count work, not seconds, so a verdict is the same on every machine."""

from dataclasses import dataclass

from rewardlab.core.errors import Undecided

MAX_STATES = 2_000_000
# The unit of work is one transition looked at once. A laptop does roughly this many a second.
SECOND = 200_000_000


class OutOfBudget(Undecided):
    pass


@dataclass
class Budget:
    limit: float
    spent: float = 0.0

    def require(self, work: float) -> None:
        """Raise OutOfBudget if this much more work would pass the limit. Nothing is spent."""
        if self.spent + work > self.limit:
            raise OutOfBudget(
                f"the work is over the limit of {self.limit:.2g} visits to transitions; raise the "
                "limit with `rewardlab audit --effort`"
            )

    def spend(self, work: float) -> None:
        self.require(work)
        self.spent += work


@dataclass(frozen=True)
class Effort:
    """How much work each part of an audit may do."""

    level: float = 60 * SECOND  # judging one level
    sample: float = SECOND  # once this is spent, no further level is sampled
    extra: float = 15 * SECOND  # each of: causes, repairs, learnability
    requested: float = 120 * SECOND  # a scan or a comparison
    max_states: int = MAX_STATES

    def times(self, factor: float) -> "Effort":
        works = (self.level, self.sample, self.extra, self.requested)
        level, sample, extra, requested = (factor * work for work in works)
        return Effort(level, sample, extra, requested, self.max_states)
