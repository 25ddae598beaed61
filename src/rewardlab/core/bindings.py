"""Carries a script's changes to its imported modules into workers, which import those afresh."""

import pickle
import random
import sys
from collections.abc import Iterable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from rewardlab.core.imports import MODULE_PREFIX

# A copy of a generator would give every seed the same draws.
_LEFT_ALONE = (np.random.Generator, np.random.RandomState, random.Random, property)
_MOST_BYTES = 10**7  # a larger value is taken to be data, which a worker reads for itself


class Binding(NamedTuple):
    """A global or a class attribute, with the value that it had when the study was planned."""

    owner: str  # `module:` or `module:Class`
    name: str
    pickled: bytes


def binding_of(module: str, qualname: str, name: str, value: Any) -> Binding | None:
    """Return None for what a worker does not import, or is better left to make for itself."""
    is_imported = module in sys.modules and not module.startswith((MODULE_PREFIX, "__main__"))
    if not is_imported or "<" in qualname or name.startswith(("__", "_abc_")):
        return None
    pickled = None if isinstance(value, _LEFT_ALONE) else _pickled(value)
    is_small = pickled is not None and len(pickled) <= _MOST_BYTES
    return Binding(f"{module}:{qualname}", name, pickled) if pickled and is_small else None


def apply_bindings(bindings: Iterable[Binding]) -> None:
    """Change only the values that differ, so that the others keep their identity."""
    for place, name, pickled in bindings:
        owner = resolve_name(place)
        current = vars(owner).get(name)
        if _pickled(current) == pickled:
            continue
        value = pickle.loads(pickled)
        if type(current) is type(value) is dict:  # in place, as other names may refer to it
            current.clear()
            current.update(value)
        else:
            setattr(owner, name, value)


def _pickled(value: Any) -> bytes | None:
    with suppress(Exception):  # whatever a user's object raises
        return cloudpickle.dumps(value)
    return None
