"""Hashes of users' Python, so that results of edited code are never mixed with old ones."""

import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from rewardlab.usercode import FILE_REFERENCE, LIBRARIES, read_source, scope


def fingerprint(text: str) -> str | None:
    """The SHA-256 of the code that a formula or a task's name refers to, if it does."""
    sources, _ = scope()
    if text in sources.objects:
        code = repr(_code_of(sources.objects[text], set())).encode()
    elif match := FILE_REFERENCE.fullmatch(text.strip()):
        code = read_source(sources.folder / match[1], match[1])
    elif (match := re.fullmatch(r"([\w.]+):.+", text)) and (spec := find_spec(match[1])):
        code = read_source(Path(str(spec.origin)), match[1]) if spec.has_location else b""
    else:
        return None
    return hashlib.sha256(code).hexdigest()


def state_digest(objects: Any, code: Any) -> str | None:
    """Of what objects hold now, and of the globals that code reads. None if it cannot be told."""
    file = io.BytesIO()
    try:
        _StatePickler(file).dump(objects)
    except Exception:  # whatever a user's object raises
        return None
    return hashlib.sha256(file.getvalue() + repr(_code_of(code, set())).encode()).hexdigest()


class _StatePickler(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """A space's generator is unseeded, and whether equal things are one object is chance."""
        if isinstance(value, Space):
            return "space"
        return value if type(value) is str else None


def _code_of(value: Any, seen: set[int]) -> Any:
    """Its instructions and all that they read, since a notebook has no file to hash."""
    is_kind = inspect.isfunction(value) or isinstance(value, type)
    if inspect.ismodule(value) or (is_kind and (id(value) in seen or _is_installed(value))):
        return value.__name__
    if is_kind:
        seen.add(id(value))
    parts: Iterable[Any]
    if isinstance(value, type):
        parts = (value.__bases__, [each for each in vars(value).items() if each[0] != "_abc_impl"])
    elif inspect.isfunction(value):
        names = sorted(_names_read(value.__code__) & value.__globals__.keys())
        outside = [cell.cell_contents for cell in value.__closure__ or ()]
        outside += [value.__globals__[name] for name in names]
        parts = (value.__code__, value.__defaults__, value.__kwdefaults__, outside)
    elif inspect.iscode(value):
        parts = (value.co_code, value.co_names, value.co_consts)
    elif isinstance(value, list | tuple | dict):
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, partial):
        parts = (value.func, value.args, value.keywords)
    elif inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        parts = (value.__func__, getattr(value, "__self__", None))
    elif isinstance(value, property):
        parts = (value.fget,)
    elif isinstance(value, EnvSpec):
        entry = value.entry_point
        is_own = isinstance(entry, str) and entry.partition(".")[0] not in LIBRARIES
        parts = (
            fingerprint(str(entry)) if is_own else entry,
            value.kwargs,
            value.max_episode_steps,
        )
    elif not _is_installed(type(value)) and hasattr(value, "__dict__") and id(value) not in seen:
        seen.add(id(value))
        parts = (type(value), vars(value))
    else:
        return _data(value)
    return [_code_of(part, seen) for part in parts]


def _is_installed(kind: Any) -> bool:
    module = sys.modules.get(kind.__module__)
    place = getattr(module, "__file__", None) or ""
    is_standard = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _names_read(code: CodeType) -> set[str]:
    inner = (_names_read(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*inner)


def _data(value: Any) -> str | bytes:
    try:
        return pickle.dumps(
            sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        )
    except (pickle.PicklingError, TypeError, AttributeError):
        return type(value).__name__
