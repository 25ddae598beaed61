"""Keeps the units of observations and rewards from reaching the network.

Neither scale has a constant of its own, such as an epsilon. So a factor that is a power of two
changes no bit of what the network reads or learns.
"""

import math
from collections.abc import Mapping

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.tasks.task import Scaling

MEAN, STD = STATISTICS = "observation.mean", "observation.std"  # their names in an agent's file
_MOST_DEVIATIONS = 10.0
_ROUNDING = 1e-6  # a spread under this share of the mean is not told from float32's noise
_RETURN_ROUNDING = 1e-11  # the same for sums in float64
_RATE = 0.1  # at which the returns' moments follow each rollout


class InputScale:
    """Scales each number by its space's bounds, or by the statistics of all that was seen."""

    def __init__(self, scaling: Scaling, is_learnt: bool) -> None:
        self.is_learnt, self.entries = is_learnt, np.flatnonzero(scaling.has_units).copy()
        # The mean, the factor and the bound of each such entry.
        self.table = np.stack(
            [scaling.centre, 1 / scaling.reach, np.full_like(scaling.reach, np.inf)]
        )
        self.table = np.ascontiguousarray(self.table[:, self.entries])
        self._count, self._variance = 0.0, np.zeros(len(self.entries))
        if is_learnt:
            self.load({MEAN: self._variance, STD: self._variance})

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scaled = observations.copy()
        scale_numbers(self.entries, self.table, scaled.view(np.float32))
        return scaled

    def update(self, observations: np.ndarray, seen: np.ndarray) -> None:
        """Count in the observations of these steps, by the method of Chan et al. (1979)."""
        numbers = observations.view(np.float32).take(self.entries, axis=1)
        weights = np.bincount(seen, minlength=len(numbers)) / len(seen)
        mean = weights @ numbers
        variance, shift = weights @ (numbers - mean) ** 2, mean - self.table[0]
        self._count += len(seen)
        new = len(seen) / self._count
        self._variance = (1 - new) * (self._variance + new * shift**2) + new * variance
        self.load({MEAN: self.table[0] + new * shift, STD: np.sqrt(self._variance)})

    def load(self, statistics: Mapping[str, np.ndarray]) -> None:
        mean = statistics[MEAN]
        std = np.maximum(statistics[STD], _ROUNDING * np.abs(mean))
        self._std = statistics[STD]
        self.table[:] = (
            mean,
            1 / np.where(std > 0, std, np.inf),
            np.full_like(std, _MOST_DEVIATIONS),
        )

    def statistics(self) -> dict[str, np.ndarray]:
        return {MEAN: self.table[0].copy(), STD: self._std} if self.is_learnt else {}

    def state(self) -> tuple[float, np.ndarray, dict[str, np.ndarray]]:
        return self._count, self._variance, self.statistics()

    def restore(self, state: tuple[float, np.ndarray, dict[str, np.ndarray]]) -> None:
        self._count, self._variance, statistics = state
        if statistics:
            self.load(statistics)


def input_scale(scaling: Scaling | None, is_learnt: bool) -> InputScale | None:
    return InputScale(scaling, is_learnt) if scaling and scaling.has_units.any() else None


@kernel
def scale_numbers(entries: np.ndarray, table: np.ndarray, numbers: np.ndarray) -> None:
    for row in range(len(numbers)):
        for at, entry in enumerate(entries):
            scaled = (numbers[row, entry] - table[0, at]) * table[1, at]
            numbers[row, entry] = min(max(scaled, -table[2, at]), table[2, at])


class ValueScale:
    """The critic predicts returns less their mean, over their spread (van Hasselt et al., 2016).

    When those move, its last layer is changed so that its predictions stay the same.
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        """`weight` and `bias` are views of the critic's last layer."""
        self._weight, self._bias = weight, bias
        self._mean = self._variance = self._updates = 0.0

    def state(self) -> tuple[float, float, float]:
        return self._mean, self._variance, self._updates

    def restore(self, state: tuple[float, float, float]) -> None:
        self._mean, self._variance, self._updates = state

    @property
    def _std(self) -> float:
        """It is 0 while all returns are alike, or the policy would learn from rounding errors."""
        std = math.sqrt(self._variance)
        return std if std > _RETURN_ROUNDING * abs(self._mean) else 0.0

    def values(self, outputs: np.ndarray, rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Turn the critic's outputs into returns."""
        if not self._updates:
            # The one value with no mean error. It takes up a constant reward from the start.
            ending = float((1 - discounts).mean())
            self._mean = float(rewards.mean()) / ending if ending else 0.0
        return self._mean + self._std * outputs.astype(np.float64)

    def follow(
        self, targets: np.ndarray, values: np.ndarray, advantages: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move towards these returns. Return the values and advantages on the new scale."""
        self._updates += 1
        old_mean, old_std, new = self._mean, self._std, max(_RATE, 1 / self._updates)
        shift = float(targets.mean()) - old_mean
        self._variance = (1 - new) * (self._variance + new * shift**2) + new * float(targets.var())
        self._mean += new * shift
        if not (std := self._std):
            return np.zeros_like(values), np.zeros_like(advantages)
        self._weight *= old_std / std
        self._bias[:] = (self._bias.astype(float) * old_std + (old_mean - self._mean)) / std
        return (values - self._mean) / std, advantages / std
