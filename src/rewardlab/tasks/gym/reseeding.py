"""Finds the random generators that an environment holds, so that they can be seeded anew."""

import pickle
import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from rewardlab.tasks.fields import Fields, owner_of
from rewardlab.tasks.gym.wrappers import wrappers_of

# NumPy's `BitGenerator` or `RandomState`, Python's `Random`, or PyTorch's `Generator`.
Generator = Any


def process_generators() -> list[Generator]:
    """Return the generators behind `random`, `np.random` and, if it is loaded, `torch`."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    methods: list[Any] = [random.seed, np.random.random_sample]
    return [*(method.__self__ for method in methods), *([torch] if torch else [])]


def generators_in(env: Any) -> list[Generator]:
    """Return the other generators that an environment's attributes and code can reach."""
    kinds: tuple[type, ...] = np.random.BitGenerator, np.random.RandomState, random.Random
    if torch := sys.modules.get("torch"):
        kinds += (torch.Generator,)
    held = (owner_of(value) for _, value in Fields([env.unwrapped, *wrappers_of(env)]).items())
    found = (value.bit_generator if type(value) is np.random.Generator else value for value in held)
    generators = {id(value): value for value in found if isinstance(value, kinds)}
    others = generators.keys() - {*map(id, process_generators())}
    return [
        generator
        for number, generator in generators.items()
        if number in others and not isinstance(generator, random.SystemRandom)
    ]


def state_of(generator: Generator) -> bytes:
    if isinstance(generator, np.random.BitGenerator):
        return pickle.dumps(generator.state)
    is_pythons = isinstance(generator, random.Random)
    state = generator.getstate() if is_pythons else generator.get_state()
    return pickle.dumps(state if isinstance(state, tuple | dict) else state.numpy())


def set_state(generator: Generator, pickled: bytes) -> None:
    state = pickle.loads(pickled)
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        is_torchs = isinstance(state, np.ndarray)
        generator.set_state(sys.modules["torch"].from_numpy(state) if is_torchs else state)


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
            method = (
                generator.seed if isinstance(generator, random.Random) else generator.manual_seed
            )
            method(int(sequence.generate_state(1, np.uint64)[0]))
