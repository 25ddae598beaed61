"""A fixed random projection of observations to a few numbers, for learned bonuses to work on."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.saved_state import saveable
from rewardlab.tasks.facts import Observed

WIDTH = 64
_ROWS = 8191  # a prime, which the pairs of a place and a byte share


@saveable
class RandomProjection(NamedTuple):
    rows: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, observed: Observed, chosen: np.ndarray) -> np.ndarray:
        return (_project(self.rows, observed, chosen) - self.centre) * self.scale


def new_projection(observed: Observed, rng: np.random.Generator) -> RandomProjection:
    """Draw a projection whose outputs have a mean of 0 and a size of 1 on these first steps."""
    rows = rng.standard_normal((_ROWS, WIDTH), np.float32)
    first = _project(rows, observed, np.append(observed.seen, observed.reached))
    centre = first.mean(axis=0, dtype=np.float64).astype(np.float32)
    return RandomProjection(rows, centre, np.array(1 / ((first - centre).std() or 1), np.float32))


def _project(rows: np.ndarray, observed: Observed, chosen: np.ndarray) -> np.ndarray:
    """Project the chosen observations.

    Each float in an observation scales one of `rows`. Each other byte is a category, and selects a
    row.
    """
    packed, count = observed.inputs[chosen], observed.num_numbers
    sums = packed[:, : 4 * count].copy().view(np.float32) @ rows[:count]
    _add_categories(packed, 4 * count, rows, sums)
    return sums


@kernel
def _add_categories(packed: np.ndarray, start: int, rows: np.ndarray, sums: np.ndarray) -> None:
    for index in range(len(packed)):
        total = sums[index]
        for place in range(start, packed.shape[1]):
            byte = np.int64(packed[index, place])
            if byte:
                row = rows[(place * 256 + byte) % _ROWS]
                for column in range(WIDTH):
                    total[column] += row[column]
