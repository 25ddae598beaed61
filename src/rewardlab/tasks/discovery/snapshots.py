"""Saves and restores the attributes of an environment and of the wrappers around it."""

import io
import pickle
import random
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from operator import is_
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from rewardlab.core.fingerprints import state_digest
from rewardlab.core.random_streams import global_generators
from rewardlab.tasks.discovery.forks import Forks, NotFinite
from rewardlab.tasks.discovery.generators import NumpyGenerator, PythonGenerator, forking_globals
from rewardlab.tasks.discovery.symbols import Field, Needed
from rewardlab.tasks.gym.adapted import AdaptedEnv
from rewardlab.tasks.gym.wrappers import wrappers_of

_CODE = (FunctionType, BuiltinFunctionType, MethodType, partial, type, ModuleType)
_SHARED = (*_CODE, Space, EnvSpec, NumpyGenerator, PythonGenerator)
_IMMUTABLE = (int, float, str, bytes, type(None), np.generic, *_SHARED)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_STAND_INS = (NumpyGenerator, PythonGenerator)
_SEEDING = ("_np_random", "_np_random_seed")
_LARGE_BYTES = 2000
_ABSENT = object()
_shared: dict[int, Any] = {}  # objects that a snapshot refers to, and does not copy


def _shared_object(number: int) -> Any:
    return _shared[number]


class _Pickler(pickle.Pickler):
    own: Collection[int] = ()
    has_instances = False

    def reducer_override(self, value: Any) -> Any:
        if value is _shared_object or isinstance(value, np.ndarray | np.generic | np.dtype):
            return NotImplemented
        if isinstance(value, _SHARED) or id(value) in self.own or value is _ABSENT:
            _shared[id(value)] = value
            return _shared_object, (id(value),)
        if isinstance(value, _GENERATORS):
            raise NotFinite(
                "it keeps a random generator that it seeds itself, or that is inside another object"
            )
        self.has_instances = True
        return NotImplemented


class Snapshots:
    """A snapshot holds each field that can change. The others are watched, in case one does."""

    def __init__(self, adapted: AdaptedEnv) -> None:
        env, self.forks = adapted.env, Forks()
        self._layers = [env.unwrapped, *wrappers_of(env), *filter(None, [adapted.inner])]
        self._dicts = [vars(each) for each in self._layers]
        self._own = {id(each) for each in self._layers}
        if any(
            getattr(kind, "__slots__", ()) for each in self._layers for kind in type(each).__mro__
        ):
            raise NotFinite("it keeps state in __slots__")

    def fields(self) -> dict[Field, Any]:
        return {
            (layer, name): value
            for layer, own in enumerate(self._dicts)
            for name, value in own.items()
            if name not in _SEEDING and not isinstance(value, _GENERATORS + _STAND_INS)
        }

    def generator_states(self) -> dict[Any, bytes]:
        """Return the state of each real generator: the attributes', and the two global ones."""
        generators = {
            (layer, name): value
            for layer, own in enumerate(self._dicts)
            for name, value in own.items()
            if isinstance(value, _GENERATORS)
        }
        every: dict[Any, Any] = {**generators, **dict(enumerate(global_generators()))}
        return {key: pickle.dumps(each) for key, each in every.items()}

    def get(self, field: Field) -> Any:
        return self._dicts[field[0]].get(field[1], _ABSENT)

    def _pickled(self, value: Any) -> tuple[bytes, bool]:
        pickler = _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.own = self._own
        try:
            pickler.dump(value)
        except Exception as error:  # whatever a user's object raises
            raise NotFinite(f"its state cannot be copied ({error})") from None
        return file.getvalue(), pickler.has_instances

    def dumps(self, value: Any) -> bytes:
        return self._pickled(value)[0]

    def hidden_state(self) -> str | None:
        """Hash the globals, closures and class attributes that the user's code can reach."""
        functions = [each for each in self.fields().values() if isinstance(each, FunctionType)]
        return state_digest((), [[type(each) for each in self._layers], functions])

    def choose(self, needed: Collection[Field], left_out: Mapping[Field, Any]) -> None:
        """Decide what snapshots hold. Each field that is left out is restored as its stand-in."""
        self._left_out, self._saved, self._large = left_out, list(needed), {}
        for field, value in self.fields().items():
            if field in needed or field in left_out:
                continue
            if isinstance(value, _IMMUTABLE) or id(value) in self._own:
                continue
            # A table such as `P` would take longer to copy than many steps.
            content, has_instances = self._pickled(value)
            if has_instances or len(content) < _LARGE_BYTES:
                self._saved.append(field)
            else:
                self._large[field] = content
        self._fixed = {
            field: value
            for field, value in self.fields().items()
            if field not in self._saved and field not in left_out
        }
        self._known = [
            {*_SEEDING, *own, *(name for at, name in self._saved if at == layer)}
            for layer, own in enumerate(self._dicts)
        ]

    def save(self) -> bytes:
        self.check_unsaved()
        return self.dumps([*map(self.get, self._saved)])

    def check_unsaved(self) -> None:
        """Raise `Needed` for a field that has been set, and that no snapshot would restore."""
        if not all(map(is_, map(self.get, self._fixed), self._fixed.values())):
            self._check_fixed()
        for layer, (own, known) in enumerate(zip(self._dicts, self._known, strict=True)):
            if not own.keys() <= known:
                raise Needed(*((layer, name) for name in own.keys() - known))

    def _check_fixed(self) -> None:
        for field, value in self._fixed.items():
            now = self.get(field)
            if now is not value and self.dumps(now) != self.dumps(value):
                raise Needed(field)

    def check_large(self) -> None:
        for field, content in self._large.items():
            if self.dumps(self.get(field)) != content:
                raise Needed(field)

    def restore(self, snapshot: bytes, stand_ins: Mapping[Field, Any] | None = None) -> None:
        for (layer, name), value in zip(self._saved, pickle.loads(snapshot), strict=True):
            if value is _ABSENT:
                self._dicts[layer].pop(name, None)
            else:
                self._dicts[layer][name] = value
        for (layer, name), value in (self._left_out if stand_ins is None else stand_ins).items():
            self._dicts[layer][name] = value

    @contextmanager
    def forking(self) -> Iterator[None]:
        """Replace every generator that the environment can draw from."""
        numpy, python = NumpyGenerator(self.forks), PythonGenerator(self.forks)
        spaces = [vars(each) for each in self.fields().values() if isinstance(each, Space)]
        places = [(own, _SEEDING[0]) for own in (self._dicts[0], *spaces)]
        places += [
            (own, name)
            for own in self._dicts
            for name, value in own.items()
            if isinstance(value, _GENERATORS)
        ]
        real = [own.get(name) for own, name in places]
        untouched = pickle.dumps([real, global_generators()])
        for (own, name), value in zip(places, real, strict=True):
            own[name] = python if isinstance(value, random.Random) else numpy
        try:
            with forking_globals(numpy, python):
                yield
            is_bypassed = any(isinstance(own[name], _GENERATORS) for own, name in places)
            if is_bypassed or pickle.dumps([real, global_generators()]) != untouched:
                raise NotFinite("it draws from a generator that cannot be replaced")
        finally:
            for (own, name), value in zip(places, real, strict=True):
                own[name] = value
