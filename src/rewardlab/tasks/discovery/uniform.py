"""A uniform random number that is never drawn: each comparison with it is a fork."""

import math
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from rewardlab.tasks.discovery.forks import MOST_OUTCOMES, Forks, NotFinite

CONTINUOUS = "it computes with a continuous random number"


def _continuous(*arguments: Any, **settings: Any) -> NoReturn:
    raise NotFinite(CONTINUOUS)


class Uniform:
    """`shift + scale * u`, where u is known only to lie in a span that comparisons narrow."""

    __array_ufunc__ = None  # so that an array leaves a comparison to this class

    def __init__(
        self, forks: Forks, span: list[float], scale: float = 1.0, shift: float = 0.0
    ) -> None:
        self._forks, self._span, self._scale, self._shift = forks, span, scale, shift

    def _rank(self, bounds: list[float]) -> int:
        """Return how many of these rising bounds lie below the value."""
        low, high = self._span
        cuts = sorted(min(max((bound - self._shift) / self._scale, low), high) for bound in bounds)
        edges = [low, *cuts, high]
        piece = self._forks.by_weights([after - before for before, after in pairwise(edges)])
        self._span[:] = edges[piece : piece + 2]
        return piece if self._scale > 0 else len(bounds) - piece

    def __lt__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray | list):
            bounds = np.unique(np.asarray(other, float))
            return np.searchsorted(bounds, other) >= self._rank(bounds.tolist())
        return self._rank([float(other)]) == 0

    def __gt__(self, other: Any) -> Any:
        return (self < other) ^ True

    def __mul__(self, factor: Any) -> Any:
        scale, shift = self._scale * _number(factor), self._shift * _number(factor)
        return Uniform(self._forks, self._span, scale, shift) if scale else shift

    def __add__(self, shift: Any) -> "Uniform":
        return Uniform(self._forks, self._span, self._scale, self._shift + _number(shift))

    def __neg__(self) -> "Uniform":
        return self * -1

    def __sub__(self, shift: Any) -> "Uniform":
        return self + -shift

    def __rsub__(self, shift: Any) -> "Uniform":
        return -self + shift

    def __truediv__(self, divisor: Any) -> "Uniform":
        return self * (1 / divisor)

    def __floor__(self) -> int:
        low, high = sorted([self._shift, self._shift + self._scale])
        if high - low > MOST_OUTCOMES:
            _continuous()
        return math.floor(low) + self._rank([*range(math.floor(low) + 1, math.ceil(high))])

    def __int__(self) -> int:
        return (floor := math.floor(self)) + (floor < 0)

    __le__, __ge__, __rmul__, __radd__ = __lt__, __gt__, __mul__, __add__
    __float__ = __bool__ = __abs__ = __round__ = __format__ = __str__ = _continuous
    __rtruediv__ = __pow__ = __eq__ = __ne__ = _continuous


def _number(value: Any) -> float:
    return _continuous() if isinstance(value, np.ndarray) and value.ndim else float(value)
