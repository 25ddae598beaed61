"""Seeds, saves and restores the random generators from which users' code draws."""

import pickle
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

# NumPy's `BitGenerator` or `RandomState`, Python's `Random`, or PyTorch's `Generator`.
Generator = Any


def global_generators() -> list[Generator]:
    """Return the generators behind `random`, `np.random` and, if it is loaded, `torch`."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    methods: list[Any] = [random.seed, np.random.random_sample]
    return [*(method.__self__ for method in methods), *([torch] if torch else [])]


def _state(generator: Generator) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    state = generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
    return state if isinstance(state, tuple | dict) else state.numpy()


def _set_state(generator: Generator, state: Any) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        is_torchs = isinstance(state, np.ndarray)
        generator.set_state(sys.modules["torch"].from_numpy(state) if is_torchs else state)


def state_key(generator: Generator) -> bytes:
    """Return bytes that are equal if the generators' states are."""
    return pickle.dumps(_state(generator))


def global_states() -> list[Any]:
    return [*map(_state, global_generators())]


def set_global_states(states: Sequence[Any]) -> None:
    # PyTorch may have been loaded since the states were saved.
    for generator, state in zip(global_generators(), states, strict=False):
        _set_state(generator, state)


def _seed(generator: Generator, seed: int) -> None:
    (getattr(generator, "manual_seed", None) or generator.seed)(seed)


def seed_global_generators(seed: int) -> None:
    for generator in global_generators():
        _seed(generator, seed)


def reseed(generators: Iterable[Generator], seed: int) -> None:
    """Give each generator a stream of its own. It changes in place, as others may refer to it."""
    for number, generator in enumerate(generators):
        sequence = np.random.SeedSequence([seed, number])
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(sequence).state
        elif isinstance(generator, np.random.RandomState):
            kind = type(generator._bit_generator)
            generator.set_state(np.random.RandomState(kind(sequence)).get_state(legacy=False))
        else:
            _seed(generator, int(sequence.generate_state(1, np.uint64)[0]))


@contextmanager
def keeping_states(generators: Sequence[Generator]) -> Iterator[None]:
    """Restore the generators' states after this block."""
    states = [*map(_state, generators)]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            _set_state(generator, state)


@contextmanager
def keeping_global_generators(seed: int = 0) -> Iterator[None]:
    """Seed the global generators for this block, and restore the caller's states after it."""
    with keeping_states(global_generators()):
        seed_global_generators(seed)
        yield
