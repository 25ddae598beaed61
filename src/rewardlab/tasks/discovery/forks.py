"""Forces the random draws of a step, so that each way in which chance can go is taken in turn."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

MOST_OUTCOMES = 2000  # of one step or reset
ROUNDING = 1e-13  # of a sum of probabilities
_MOST_FORKS = 64  # in one step

Script = tuple[int, ...]  # the way that each fork of a step goes
Times = int  # a set of steps of an episode, with bit 0 for the first


class Interruption(BaseException):
    """Passes through a user's `except Exception`."""


class NotFinite(Interruption):
    """No finite model of the environment can be found. The message says why."""


@lru_cache(maxsize=4096)
def _probabilities(weights: tuple[float, ...]) -> list[tuple[int, Fraction]]:
    """Return each possible index, with the fraction that its float stands for, such as 2/3."""
    total, possible = math.fsum(weights), []
    for index, weight in enumerate(weights):
        if weight > ROUNDING * total:
            exact = Fraction(weight / total)
            simple = exact.limit_denominator(10**6)
            possible.append((index, simple if abs(simple - exact) <= ROUNDING else exact))
    return possible


class Forks:
    """The forks of one step. They are random draws, and tests of a step counter."""

    def __init__(self) -> None:
        self.all_times: Times = 1
        self.counters_read: set[Any] = set()  # the fields of those that have made a step fork
        self.follow(())

    def follow(self, script: Script) -> None:
        """Start a step whose first forks go as the script says. Later ones go their first way."""
        self._script, self.times = script, self.all_times
        self._taken: list[tuple[int, int]] = []  # each fork's way, and how many it has
        self._draws: list[tuple[int, Fraction]] = []

    def _way(self, count: int) -> int:
        fork = len(self._taken)
        if fork >= _MOST_FORKS:
            raise NotFinite(f"one step can make over {_MOST_FORKS} random draws")
        if count > MOST_OUTCOMES:
            raise NotFinite(f"one step has over {MOST_OUTCOMES:,} outcomes")
        way = self._script[fork] if fork < len(self._script) else 0
        if way >= count:
            raise NotFinite("one state and action do not always make the same random draws")
        self._taken.append((way, count))
        return way

    def evenly(self, count: int) -> int:
        if count < 1:
            raise ValueError("a random draw has nothing to choose from")
        self._draws.append((way := self._way(count), Fraction(1, count)))
        return way

    def by_weights(self, weights: Sequence[float]) -> int:
        possible = _probabilities(tuple(weights))
        if len(possible) == 1:
            return possible[0][0]
        index, probability = possible[way := self._way(len(possible))]
        self._draws.append((way, probability))
        return index

    def by_time(self, values: Sequence[tuple[Any, Times]]) -> Any:
        """Return one value that a counter can give, and keep only the times that give it."""
        if self.times != self.all_times:
            values = [(value, times & self.times) for value, times in values if times & self.times]
        value, self.times = values[self._way(len(values)) if len(values) > 1 else 0]
        return value

    def script(self) -> Script:
        """Return the script that repeats this step."""
        return tuple([way for way, _ in self._taken])

    def draws(self) -> Script:
        """Return the script that repeats this step where step counters are plain numbers."""
        return tuple([way for way, _ in self._draws])

    def probability(self) -> float:
        return float(math.prod([probability for _, probability in self._draws]))

    def next_script(self) -> Script | None:
        """Return the script of the step's next outcome, or None after its last."""
        for fork in reversed(range(len(self._taken))):
            way, count = self._taken[fork]
            if way + 1 < count:
                return *self.script()[:fork], way + 1
        return None
