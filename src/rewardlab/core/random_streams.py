"""One random stream per environment, so that the order of simulation cannot change a result."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


# Only users' code draws from Python's and NumPy's global generators.


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def global_generators() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()  # noqa: NPY002


def set_global_generators(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002


@contextmanager
def keeping_global_generators(seed: int = 0) -> Iterator[None]:
    """Seed the global generators for this block, and restore the caller's states after it."""
    states = global_generators()
    seed_global_generators(seed)
    try:
        yield
    finally:
        set_global_generators(states)
