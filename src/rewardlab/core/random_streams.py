"""One random stream per environment, so that the order of simulation cannot change a result."""

import numpy as np

from rewardlab.core.kernels import kernel


def new_streams(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**64, size=count, dtype=np.uint64)


@kernel
def uniform(streams: np.ndarray, env: int) -> float:
    """Return the next number in [0, 1), by SplitMix64."""
    streams[env] += np.uint64(0x9E3779B97F4A7C15)
    return (scrambled(streams[env]) >> np.uint64(11)) * 2.0**-53


@kernel
def scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
