"""Users' own Python: finding it, and saying where it failed."""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from rewardlab.errors import InputError, unknown

FILE_REFERENCE = re.compile(r"(.+\.py) ?: ?([\w./-]+)", re.IGNORECASE)
_OBJECT_PREFIX = "python:"
LIBRARIES = {"rewardlab", "gymnasium", "minigrid", "numpy", "importlib", "contextlib"}


class UserCodeError(InputError):
    """An exception in a user's environment or function. It ends that run and no other."""


@dataclass(frozen=True)
class Sources:
    """Where references lead. It is sent to workers, and never stored."""

    folder: Path = field(default_factory=Path.cwd)
    objects: Mapping[str, Any] = field(default_factory=dict)  # handed over in Python, by reference


_scope: ContextVar[tuple[Sources, dict[Path, ModuleType]] | None] = ContextVar(
    "_scope", default=None
)


@contextmanager
def using(sources: Sources) -> Iterator[None]:
    """Files are run anew in each such block, so that their globals do not pass between runs."""
    token, entry = _scope.set((sources, {})), str(sources.folder.absolute())
    sys.path.append(entry)
    try:
        yield
    finally:
        sys.path.remove(entry)
        _scope.reset(token)


def scope() -> tuple[Sources, dict[Path, ModuleType]]:
    return _scope.get() or (Sources(), {})


def is_reference(text: str) -> bool:
    return text.startswith(_OBJECT_PREFIX) or bool(FILE_REFERENCE.fullmatch(text.strip()))


def is_handed_over(name: str) -> bool:
    return name in scope()[0].objects


def referring(value: Any, objects: dict[str, Any]) -> Any:
    """A reference in place of a function or class, which is added to `objects`."""
    if not callable(value):
        return value
    reference = _OBJECT_PREFIX + getattr(value, "__name__", type(value).__name__).strip("<>")
    while objects.setdefault(reference, value) is not value:
        reference += "_"
    return reference


def resolve(reference: str) -> Any:
    """The object that `file.py:name` names. If the file registers a Gymnasium id, that id."""
    sources, modules = scope()
    if reference in sources.objects:
        return sources.objects[reference]
    if not (match := FILE_REFERENCE.fullmatch(reference.strip())):
        raise InputError(f"{reference} was handed over in Python, and is not at hand here")
    path, name = (sources.folder / match[1]).resolve(), match[2]
    if path not in modules:
        source, module = read_source(path, match[1]), ModuleType(f"_rewardlab_{path.stem}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        # As for a script, the files beside it can be imported.
        with blaming(match[1]), using(Sources(path.parent)):
            exec(compile(source, path, "exec"), vars(module))
        modules[path] = module
    if not name.isidentifier():
        return name
    if not callable(found := getattr(modules[path], name, None)):
        own = [key for key, value in vars(modules[path]).items() if callable(value)]
        raise InputError(f"{match[1]}: {unknown('function or class', name, own)}")
    return found


def read_source(path: Path, name: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None


def blame(name: str, error: Exception) -> UserCodeError:
    """Names the last line outside the libraries that the exception came through."""
    if isinstance(error, SyntaxError):
        return UserCodeError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}")
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [
        f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
        for frame, line in frames
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES
    ]
    cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return UserCodeError(f"{own[-1] if own else name}: {cause}")


@contextmanager
def blaming(name: str, passing: type[Exception] = InputError) -> Iterator[None]:
    try:
        yield
    except (InputError, passing):
        raise
    except Exception as error:
        raise blame(name, error) from error
