"""Runs a step again and again, until chance has gone every way that it can."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

Result = TypeVar("Result")
_MOST_FORKS = 64  # in one step
_ROUNDING = 1e-13  # of a sum of chances


class Interruption(BaseException):
    """Passes through a user's `except Exception`."""


class NotFinite(Interruption):
    """The environment has no finite model. The message says why."""


class Path(NamedTuple):
    """One way through a step."""

    draws: tuple[int, ...]  # which way each fork of chance went
    chance: Fraction
    times: np.ndarray | None  # the mask of the steps on which it goes this way; None is all


@lru_cache(maxsize=4096)
def _simple_fraction(value: float) -> Fraction:
    """Return the chance that a float stands for, such as 2/3 for a sum of two thirds."""
    guess = Fraction(value).limit_denominator(10**6)
    return guess if abs(guess - Fraction(value)) <= _ROUNDING else Fraction(value)


class Forks:
    def __init__(self) -> None:
        self.follow(())

    def follow(self, script: Sequence[int]) -> None:
        """Start a run whose first forks go as the script says."""
        self._script = script
        self._taken: list[tuple[int, int]] = []  # each fork's way, and how many it has
        self._draws: list[int] = []
        self._chance = Fraction(1)
        self.times: np.ndarray | None = None

    def _way(self, count: int) -> int:
        at = len(self._taken)
        if at >= _MOST_FORKS:
            raise NotFinite(f"one step makes over {_MOST_FORKS} random draws")
        way = self._script[at] if at < len(self._script) else 0
        if way >= count:
            raise NotFinite("one state and action do not always make the same random draws")
        self._taken.append((way, count))
        return way

    def evenly(self, count: int) -> int:
        if count < 1:
            raise ValueError("a random draw has nothing to choose from")
        self._draws.append(way := self._way(count))
        self._chance /= count
        return way

    def by_chances(self, weights: Sequence[float]) -> int:
        total = math.fsum(weights)
        possible = [at for at, each in enumerate(weights) if each > _ROUNDING * total]
        if len(possible) == 1:
            return possible[0]
        self._draws.append(way := self._way(len(possible)))
        self._chance *= _simple_fraction(weights[possible[way]] / total)
        return possible[way]

    def by_time(self, values: np.ndarray) -> np.generic:
        """Return one value that the clock can give, and keep only the times that give it."""
        left = values if self.times is None else values[self.times]
        if (left == left[0]).all():
            return left[0]
        distinct = np.unique(left)
        value = distinct[self._way(len(distinct))]
        self.times = values == value if self.times is None else self.times & (values == value)
        return value

    def every(self, run: Callable[[], Result]) -> Iterator[tuple[Path, Result]]:
        """Yield the result of `run` on each path."""
        script: list[int] = []
        while True:
            self.follow(script)
            result, taken = run(), self._taken
            yield Path(tuple(self._draws), self._chance, self.times), result
            while taken and taken[-1][0] == taken[-1][1] - 1:
                taken.pop()
            if not taken:
                return
            script = [way for way, _ in taken]
            script[-1] += 1
