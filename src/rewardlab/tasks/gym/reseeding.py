"""Finds the random generators that an environment holds, so that they can be seeded anew."""

import gc
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from rewardlab.core.imports import is_users_file

# NumPy's `BitGenerator` or `RandomState`, Python's `Random`, or PyTorch's `Generator`.
Generator = Any
_MOST_OBJECTS = 20_000
_LEAVES = (int, float, str, bytes, np.generic, np.ndarray, ModuleType, random.SystemRandom)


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
    package = type(env.unwrapped).__module__.partition(".")[0]
    generators, queue = [], deque([env])
    visited = {id(value): value for value in (env, *process_generators())}
    while queue and len(visited) < _MOST_OBJECTS:
        for value in _referents(queue.popleft(), package):
            if not (isinstance(value, _LEAVES) or id(value) in visited):
                visited[id(value)] = value
                if isinstance(value, kinds):
                    generators.append(value)
                else:
                    queue.append(value)
    return generators


def _referents(value: Any, package: str) -> Iterable[Any]:
    """Of code, follow only the user's and that of the environment's own package."""
    if isinstance(value, np.random.Generator):
        return [value.bit_generator]
    if not isinstance(value, type | FunctionType):
        return gc.get_referents(value)
    module = str(value.__module__)
    is_own = module.partition(".")[0] == package and package not in ("gymnasium", "minigrid")
    if not (is_own or _is_users_module(module)):
        return ()
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__]
    names = value.__code__.co_names
    read = [value.__globals__[name] for name in names if name in value.__globals__]
    modules = [vars(module) for module in read if isinstance(module, ModuleType)]
    read += [members[name] for members in modules for name in names if name in members]
    return [*read, value.__closure__, value.__defaults__, value.__kwdefaults__]


@cache
def _is_users_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return is_users_file(Path(file)) if file else name not in sys.stdlib_module_names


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
