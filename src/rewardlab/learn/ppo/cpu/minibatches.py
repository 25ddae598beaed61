"""A minibatch's samples grouped by observation, so that the network sees each of those once."""

import math
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel


class Minibatch(NamedTuple):
    """The samples at observation `rows[i]` are `samples[bounds[i] : bounds[i + 1]]`."""

    rows: np.ndarray
    bounds: np.ndarray
    samples: np.ndarray
    slots: np.ndarray  # for each of the rollout's observations; all 0 between calls


def new_minibatch(most_samples: int, most_observations: int) -> Minibatch:
    # Unsigned indices spare every lookup the test for a negative one.
    sizes = (most_samples + 1, most_samples + 1, most_samples, most_observations)
    return Minibatch(*(np.zeros(size, np.uint32) for size in sizes))


@kernel
def group(chosen: np.ndarray, seen: np.ndarray, minibatch: Minibatch) -> int:
    """Group samples by their observation, and return the number of distinct ones.

    They are in order of first appearance. An observation's index depends on which levels earlier
    runs had built, so sorting by index would let that reach the float sums.
    """
    rows, bounds, samples, slots = minibatch
    count = 0
    for sample in chosen:
        rows[count] = observation = seen[sample]
        count += slots[observation] == 0
        slots[observation] += 1
    for index in range(count):
        bounds[index + 1] = bounds[index] + slots[rows[index]]
        slots[rows[index]] = bounds[index]
    for sample in chosen:
        samples[slots[seen[sample]]] = sample
        slots[seen[sample]] += 1
    for observation in rows[:count]:
        slots[observation] = 0
    return count


@kernel
def standardising(chosen: np.ndarray, advantages: np.ndarray) -> tuple[float, float]:
    """Return the shift and the scale that normalise the advantages."""
    total = squares = 0.0
    near = np.float64(advantages[chosen[0]])  # against cancellation
    for sample in chosen:
        total += advantages[sample] - near
        squares += (advantages[sample] - near) ** 2
    variance = max(squares - total**2 / len(chosen), 0.0) / (len(chosen) - 1)
    return near + total / len(chosen), 1 / (math.sqrt(variance) + 1e-8)
