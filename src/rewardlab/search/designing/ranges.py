"""Candidates for a user's own formula, whose parameters have ranges."""

from collections.abc import Iterator, Mapping

import numpy as np
import scipy

from rewardlab.rewards.formula import Formula
from rewardlab.search.designing.recipes import Recipe

_POINTS = 256
_DECADES_FROM_ZERO = 3  # that a range covers on a logarithmic scale, if one of its ends is 0
_MOST_DECADES = 9
_NEIGHBOURHOOD = 0.08  # of a range


class Ranges:
    """Generates values for the parameters of a user's formula.

    A wide range is sampled on a log scale, because a weight's order of magnitude matters most.
    """

    def __init__(self, formula: Formula, spans: Mapping[str, tuple[float, float]]) -> None:
        self._formula, self._spans = formula, spans
        self._points: dict[Recipe, np.ndarray] = {}

    def recipes(self) -> Iterator[Recipe]:
        """Yield points that fill the ranges evenly, however many of them are taken."""
        count = len(self._spans)
        points = scipy.stats.qmc.Halton(count, scramble=False).random(_POINTS)
        return map(self._recipe, [*points[1:4], np.zeros(count), np.ones(count), *points[4:]])

    def neighbours(self, recipe: Recipe) -> Iterator[Recipe]:
        if (point := self._points.get(recipe)) is not None:
            for step in np.eye(len(point)) * _NEIGHBOURHOOD:
                yield from (self._recipe(np.clip(point + each, 0, 1)) for each in (step, -step))

    def _recipe(self, point: np.ndarray) -> Recipe:
        spans = zip(self._spans.items(), point.tolist(), strict=True)
        values = {name: _value(*span, share) for (name, span), share in spans}
        recipe = Recipe.of(self._formula, values)
        self._points.setdefault(recipe, point)
        return recipe


def _value(low: float, high: float, share: float) -> float:
    """Return a round number at this share of the range."""
    if share in (0, 1):
        return high if share else low
    small, large = sorted((abs(low), abs(high)))
    value = low + share * (high - low)
    if low * high >= 0 and large >= 10 * small:
        small = max(small or large / 10**_DECADES_FROM_ZERO, large / 10**_MOST_DECADES)
        outwards = share if high > 0 else 1 - share
        value = float(np.sign(low + high)) * small * (large / small) ** outwards
    for digits in range(1, 16):
        rounded = float(f"{value:.{digits}g}")
        if low <= rounded <= high and abs(rounded - value) <= min(
            abs(value) / 8, (high - low) / 50
        ):
            return rounded
    return value
