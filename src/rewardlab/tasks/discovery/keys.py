"""Recognises an environment's state by a hash of all that it holds. Nothing is copied."""

import hashlib
import io
import marshal
import math
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from threading import Lock, RLock
from types import BuiltinFunctionType, CellType, FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np
from gymnasium import Env, Space

from rewardlab.tasks.discovery.forks import Interruption
from rewardlab.tasks.discovery.generators import GeneratorStandIn
from rewardlab.tasks.discovery.stand_ins import FieldIsState, Timed, Unread
from rewardlab.tasks.discovery.uniform import Uniform
from rewardlab.tasks.fields import (
    ABSENT,
    GENERATORS,
    STATELESS,
    Field,
    Fields,
    attributes,
    is_users,
    member,
)

_SCALARS = {int, float, bool, str, bytes, complex, type(None)}
_CONTAINERS = (list, tuple, deque, frozenset)
_NO_STATE = (weakref.finalize, type(RLock()), GeneratorStandIn, Unread)
# Work is counted in objects. These many items of a flat list or bytes of an array count as one.
_ITEMS, _BYTES = 20, 1000
_LARGE = 40  # a value that takes more work is not read on every step while it stays the same
_CHECKED_PER_STEP = 10


class Unreadable(Interruption):
    """The state holds a value that no key can describe."""

    def __init__(self, value: Any) -> None:
        self.value = value


class StateKeys:
    """Equal keys mean equal values, which also share objects with each other in the same way."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self.work = fields, 0
        self._describers: dict[type, Callable[[Any], Any]] = {}
        # By id, each object's token, and the object itself so that no other takes its id.
        self._layers: dict[int, tuple[Any, Any]] = {
            id(layer): (("layer", n), layer) for n, layer in enumerate(fields.layers)
        }
        self._spaces: dict[int, tuple[int, Space]] = {}
        self._known, self._met = self._layers, dict[int, tuple[Any, Any]]()
        self._constants: dict[Field, tuple[Any, bytes]] = {}
        self._period = self._countdown = 0.0
        self._set_orders: dict[int, int] = {}  # the hash of each set's first order
        self._sorts_sets = self.has_reordered_set = False

    def sort_sets(self) -> None:
        """Leave the order of sets out of the keys from now on.

        That order rests on a set's past, so equal keys can lead to different ones. It counts at
        first all the same, as an environment may depend on it.
        """
        self._sorts_sets, self.has_reordered_set = True, False

    def key(self) -> bytes:
        self._met = {}
        layers = [attributes(layer) for layer in self._fields.layers]
        held = [*map(self._fields.get, self._fields.shared)]
        for layer in layers:
            held += layer.values()
        self.values = self._items(held)  # the description of each root's fields, in order
        self._met = {}  # as a value that is held here would look shared to the bookkeeping
        return _digest((self.values, *map(tuple, layers)))

    def digest(self, value: Any) -> bytes:
        self._met = {}
        return _digest(self._described(value))

    def find_constants(self, changing: Collection[Field]) -> None:
        """Take each large value to be constant, until `check_constants` shows that it is not."""
        self._constants, self._known, known, total = {}, self._layers, dict(self._layers), 0
        for field, value in self._fields.items():
            if field in changing or (len(field) > 2 and field[:-1] not in changing):
                continue
            before, digest = self.work, self.digest(value)
            if self.work - before > _LARGE:
                self._constants[field], total = (value, digest), total + self.work - before
                known |= {key: (key, held) for key, (_, held) in self._met.items()}
                known[id(value)] = id(value), value
        self._known, self._period = known, total / _CHECKED_PER_STEP

    def check_constants(self, steps: float = math.inf) -> None:
        """Raise `FieldIsState` for one that has changed. Larger ones are checked less often."""
        self._countdown -= steps
        if self._constants and self._countdown <= 0:
            known, self._known, self._countdown = self._known, self._layers, self._period
            try:
                for field, (value, digest) in self._constants.items():
                    if not self._is_unchanged(value, digest):
                        raise FieldIsState(field)
            finally:
                self._known = known

    def _is_unchanged(self, value: Any, digest: bytes) -> bool:
        try:
            return self.digest(value) == digest
        except Unreadable:
            return False

    def _described(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if met := self._known.get(id(value)) or self._met.get(id(value)):
            return met[0]
        self.work += 1
        if kind not in self._describers:
            self._describers[kind] = self._describer(kind)
        return self._describers[kind](value)

    def _describer(self, kind: type) -> Callable[[Any], Any]:
        """Choose how to describe the instances of a class in Python's plain values."""
        if kind in (tuple, frozenset):
            return self._items
        if issubclass(kind, np.generic):
            return np.generic.item if issubclass(kind, np.number | np.bool_) else repr
        if issubclass(kind, (*STATELESS, np.ufunc)):
            return id
        if issubclass(kind, _NO_STATE):
            return lambda value: ...
        if issubclass(kind, Space):
            return self._space
        # The state of a generator would pass for part of a level, whose draws a policy then knew.
        is_generator = kind.__name__ == "Generator" or issubclass(kind, np.random.BitGenerator)
        if is_generator or issubclass(kind, (Timed, Uniform, *GENERATORS)):
            return _unreadable
        if kind is type(Lock()):
            return lambda lock: lock.locked()
        if kind is MethodType or kind is BuiltinFunctionType:
            return lambda call: self._items(
                [getattr(call, "__func__", call.__name__), call.__self__]
            )
        return partial(self._mutable, self._contents(kind))

    def _contents(self, kind: type) -> Callable[[Any], Any]:
        if issubclass(kind, np.ndarray) and not issubclass(kind, np.ma.MaskedArray):
            return self._array
        if hasattr(kind, "untyped_storage"):  # PyTorch's tensor, whose pickle holds an address
            return lambda tensor: self._array(tensor.numpy(force=True))
        if kind is set:
            return self._set
        if kind in _CONTAINERS:
            return self._items
        if kind in (dict, MappingProxyType):
            return self._mapping
        if kind is FunctionType:
            return self._function
        if kind is CellType:
            return lambda cell: self._described(member(cell, "cell_contents"))
        if kind is weakref.ref:
            return lambda reference: self._described(reference())
        if kind is pickle.PickleBuffer or kind is bytearray:
            return self._buffer
        if issubclass(kind, io.IOBase) or kind.__module__ in ("_csv", "tempfile"):
            return self._file
        has_attributes = kind.__dictoffset__ or hasattr(kind, "__slots__")
        is_python = has_attributes and kind.__new__ is object.__new__
        # A library's `__getstate__` omits its caches, but a user's may omit state.
        is_whole = is_users(kind) or kind.__getstate__ is object.__getstate__
        is_plain = issubclass(kind, Env) or (is_python and is_whole)
        return self._attributes if is_plain else self._reduced

    def _mutable(self, contents: Callable[[Any], Any], value: Any) -> Any:
        if value is ABSENT:
            return ...
        if not isinstance(value, tuple):
            self._met[id(value)] = ("same as", len(self._met)), value
        return id(type(value)), contents(value)

    def _items(self, values: Collection[Any]) -> tuple[Any, ...]:
        self.work += len(values) // _ITEMS
        if _SCALARS.issuperset(map(type, values)):
            return tuple(values)
        return tuple([v if type(v) in _SCALARS else self._described(v) for v in values])

    def _set(self, held: set[Any]) -> Any:
        if self._sorts_sets:
            return self._items(sorted(held, key=hash))
        order = hash(tuple(held))
        self.has_reordered_set |= self._set_orders.setdefault(hash(frozenset(held)), order) != order
        return self._items(held)

    def _mapping(self, mapping: Any) -> Any:
        return self._items(mapping), self._items(mapping.values())

    def _attributes(self, value: Any) -> Any:
        return tuple(named := attributes(value)), self._items(named.values())

    def _space(self, space: Space) -> int:
        if id(space) not in self._spaces:
            self._spaces[id(space)] = hash(repr(space).partition(" at 0x")[0]), space
        return self._spaces[id(space)][0]

    def _function(self, function: FunctionType) -> Any:
        held = function.__closure__, function.__defaults__
        return id(function.__code__), self._items(held if is_users(function) else ())

    def _buffer(self, buffer: Any) -> bytes:
        view = memoryview(buffer)
        self.work += view.nbytes // _BYTES
        return hashlib.sha256(view if view.c_contiguous else view.tobytes()).digest()

    def _array(self, array: np.ndarray) -> Any:
        if isinstance(base := array.base, np.ndarray):  # where a view looks matters too
            offset = array.ctypes.data - base.ctypes.data
            return self._described(base), offset, array.strides, array.shape, array.dtype.char
        if array.dtype.hasobject:
            return array.shape, self._items(array.ravel().tolist())
        if array.nbytes < _BYTES:
            return array.shape, array.dtype.char, array.tobytes()
        return array.shape, array.dtype.char, self._buffer(array.ravel("K").view(np.uint8))

    def _file(self, file: Any) -> Any:
        """What is only written holds no state. What is read has its position."""
        is_read = isinstance(file, io.IOBase) and not file.closed and file.readable()
        if type(file).__name__ == "reader" or (is_read and not file.seekable()):
            raise Unreadable(file)
        return file.tell() if is_read else None

    def _reduced(self, value: Any) -> Any:
        """Describe a library's object by the parts that `pickle` would save of it."""
        try:
            parts = value.__reduce_ex__(5)
        except Exception:  # whatever the library raises
            if not hasattr(value, "__dict__") or hasattr(type(value), "__next__"):
                raise Unreadable(value) from None
            return self._attributes(value)
        if isinstance(parts, str):  # the name of a global
            return parts
        return self._items([*parts[1:3], *(list(items or ()) for items in parts[3:5])])


def _unreadable(value: Any) -> Any:
    raise Unreadable(value)


def _digest(description: Any) -> bytes:
    # Version 2 is the last that does not note which equal values are one object.
    return hashlib.sha256(marshal.dumps(description, 2)).digest()[:16]
