"""Finds where an environment holds values: in its attributes, and in what its code reads."""

import logging
import random
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache, partial
from inspect import unwrap
from pathlib import Path
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.envs.registration import EnvSpec

from rewardlab.core.fingerprints import names_read
from rewardlab.core.generators import Generator, global_generators
from rewardlab.core.imports import is_users_file

Field = tuple[Any, ...]  # the number of a root, and the attributes and keys that lead on from it
ABSENT = object()
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
STATELESS = (type, ModuleType, Enum, EnvSpec, logging.Logger, logging.Handler)
_SEQUENCES = (list, tuple, deque)
_MOST_ITEMS, _MOST_DEPTH = 100, 8  # of a container whose items are fields


@cache
def _is_users_module(name: str | None) -> bool:
    file = getattr(sys.modules.get(name or ""), "__file__", None)
    return is_users_file(Path(file)) if file else name not in sys.stdlib_module_names


def is_users(code: Any) -> bool:
    """Tell whether a class or a function is the user's own, and not that of a library."""
    return _is_users_module(getattr(code, "__module__", None) or "builtins")


def _is_followed(code: Any) -> bool:
    """Tell whether the globals and class attributes of this code may hold state."""
    package = str(code.__module__).partition(".")[0]
    is_environment = isinstance(code, type) and issubclass(code, Env)
    return is_users(code) or (is_environment and package not in ("gymnasium", "minigrid"))


@cache
def _slots(kind: type) -> list[str]:
    own = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for names in own for name in names if type(names[name]) is MemberDescriptorType]


def attributes(value: Any) -> dict[str, Any]:
    named = getattr(value, "__dict__", {})
    kind: Any = type(value)
    if slots := _slots(kind):
        return named | {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return named


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value if len(value) <= _MOST_ITEMS else {}
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value)) if len(value) <= _MOST_ITEMS else {}
    if isinstance(value, FunctionType):
        return {"__closure__": value.__closure__} if is_users(value) else {}
    if isinstance(value, MethodType):
        return {} if isinstance(value.__self__, GENERATORS) else {"__self__": value.__self__}
    if isinstance(value, partial):
        return {"args": value.args, "keywords": value.keywords}
    if isinstance(value, CellType):
        return {"cell_contents": member(value, "cell_contents")}
    is_ours = type(value).__module__.startswith("rewardlab.")
    return {} if is_ours or isinstance(value, STATELESS + GENERATORS) else attributes(value)


def owner_of(value: Any) -> Any:
    """Return the object of a bound method, and any other value itself."""
    return getattr(value, "__self__", value) if callable(value) else value


def member(holder: Any, key: Any) -> Any:
    try:
        if isinstance(holder, dict):
            return holder.get(key, ABSENT)
        return holder[key] if isinstance(holder, _SEQUENCES) else getattr(holder, key)
    except (AttributeError, LookupError, TypeError, ValueError):  # the last is for an empty cell
        return ABSENT


class Fields:
    """The roots are the layers of one environment, and then the namespaces that its code reads."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers, self._roots = layers, list(layers)
        self.shared: list[Field] = []  # globals, class attributes and the closures of methods
        self._followed = {id(layer): layer for layer in layers}
        for layer in layers:
            self._follow(type(layer))
        for _, value in list(self.items()):
            self._follow_within(value)

    def holder(self, field: Field) -> Any:
        holder = self._roots[field[0]]
        for key in field[1:-1]:
            holder = member(holder, key)
        return holder

    def get(self, field: Field) -> Any:
        return member(self.holder(field), field[-1])

    def put(self, field: Field, value: Any) -> None:
        """Set a field, unless a tuple holds it."""
        holder, key = self.holder(field), field[-1]
        if isinstance(holder, dict | list | deque):
            holder[key] = value
        elif isinstance(holder, type):
            setattr(holder, key, value)
        elif not isinstance(holder, tuple):
            object.__setattr__(holder, key, value)  # which a frozen dataclass allows too

    def items(self) -> Iterator[tuple[Field, Any]]:
        """Yield each field with its value, holders first. An object is entered only once."""
        waiting = deque[tuple[Field, Any]]()
        for root, layer in enumerate(self.layers):
            waiting += (((root, name), value) for name, value in attributes(layer).items())
        waiting += ((field, self.get(field)) for field in self.shared)
        entered = {id(layer): layer for layer in self.layers}
        while waiting:
            yield (item := waiting.popleft())
            field, value = item
            if id(value) not in entered and len(field) <= _MOST_DEPTH:
                entered[id(value)] = value
                waiting += (((*field, key), inner) for key, inner in _members(value).items())

    def generators(self) -> dict[Field, Generator]:
        """Return each random generator that has a state and is not global, under one field."""
        kinds: tuple[type, ...] = np.random.BitGenerator, np.random.RandomState, random.Random
        if torch := sys.modules.get("torch"):
            kinds += (torch.Generator,)
        met, generators = {*map(id, global_generators())}, {}
        for field, value in self.items():
            held = owner_of(value)
            held = held.bit_generator if type(held) is np.random.Generator else held
            has_state = isinstance(held, kinds) and not isinstance(held, random.SystemRandom)
            if has_state and id(held) not in met:
                met.add(id(held))
                generators[field] = held
        return generators

    def name(self, field: Field) -> str:
        """Return a field as the user's code would spell it."""
        root = self._roots[field[0]]
        text = "self" if field[0] == 0 else getattr(root, "__name__", type(root).__name__)
        if isinstance(root, dict):
            text, field = field[1], field[1:]
        for length, key in enumerate(field[1:], 2):
            is_item = not isinstance(key, str) or (
                not isinstance(root, dict) and isinstance(self.holder(field[:length]), dict)
            )
            text += f"[{key!r}]" if is_item else f".{key}"
        return f"`{text}`"

    def _follow_within(self, value: Any) -> None:
        self._follow(getattr(value, "__func__", None) or getattr(value, "func", None) or value)
        self._follow(type(value))

    def _follow(self, code: Any) -> None:
        """Add the fields that a class or a function reads, and follow the code that it calls."""
        if id(code) in self._followed or not isinstance(code, type | FunctionType):
            return
        self._followed[id(code)] = code
        if isinstance(code, type):
            for base in filter(_is_followed, code.__mro__[1:]):
                self._follow(base)
            if _is_followed(code) and not issubclass(code, Enum):
                for name, value in list(vars(code).items()):
                    self._add(code, name, getattr(value, "fget", value))
        elif is_users(code):
            names = sorted(names_read(code.__code__))
            spaces = [code.__globals__]
            for space in spaces:  # which grows
                for name in filter(space.__contains__, names):
                    if not isinstance(value := space[name], ModuleType):
                        self._add(space, name, value)
                    elif _is_users_module(value.__name__) and vars(value) not in spaces:
                        spaces.append(vars(value))
            for name in ("__closure__", "__defaults__"):
                if getattr(code, name) and code.__code__.co_freevars != ("__class__",):
                    self._share(code, name)

    def _add(self, namespace: Any, name: str, value: Any) -> None:
        code = unwrap(value) if hasattr(type(value), "__get__") else value
        if isinstance(code, type | FunctionType):
            self._follow(code)
        elif not (name.startswith(("__", "_abc_")) or isinstance(value, MemberDescriptorType)):
            self._share(namespace, name)

    def _share(self, namespace: Any, name: str) -> None:
        root = next((n for n, known in enumerate(self._roots) if known is namespace), None)
        if root is None:
            root = len(self._roots)
            self._roots.append(namespace)
        if (root, name) not in self.shared:
            self.shared.append((root, name))
            waiting = [self.get((root, name))]
            for value in waiting:  # which grows
                if id(value) not in self._followed:
                    self._follow_within(value)
                    self._followed[id(value)] = value
                    waiting += _members(value).values()
