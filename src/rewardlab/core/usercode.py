"""Users' own Python: finding it, and saying where it failed."""

import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from rewardlab.core.bindings import Binding
from rewardlab.core.errors import InputError, unknown
from rewardlab.core.file_watch import install_hook, module_watches
from rewardlab.core.imports import (
    LIBRARIES,
    MODULE_PREFIX,
    files_of_module,
    imported_files,
    is_users_file,
    package_of,
)
from rewardlab.core.stopping import stopping_cleanly

FILE_REFERENCE = re.compile(r"(.+\.py) ?: ?([\w./-]+)", re.IGNORECASE)
_OBJECT_PREFIX = "python:"
# A call of sys.exit() in a user's file must not become our exit status.
FAULTS = (Exception, SystemExit)


class UserCodeError(InputError):
    """An exception in a user's environment or function. It ends that run and no other."""


@dataclass(frozen=True)
class Sources:
    """Where to find the code that references name. It is sent to workers, and never stored."""

    folder: Path = field(default_factory=Path.cwd)
    objects: Mapping[str, Any] = field(default_factory=dict)  # handed over in Python, by reference
    # For each of those, the hash of every file of the user's that it comes from or imports.
    files: dict[str, dict[Path, str]] = field(default_factory=dict)
    bindings: dict[str, list[Binding]] = field(default_factory=dict)  # that each of those reads


@dataclass(frozen=True)
class _Scope:
    sources: Sources = field(default_factory=Sources)
    modules: dict[Path, ModuleType] = field(default_factory=dict)
    cleanup: ExitStack = field(default_factory=ExitStack)


_scope: ContextVar[_Scope | None] = ContextVar("_scope", default=None)
# The user's modules that were imported on our behalf, each with its file and that file's content.
_imported: dict[str, tuple[Path, bytes | None]] = {}


@contextmanager
def using(sources: Sources) -> Iterator[None]:
    """Resolve references against `sources` within this block.

    Files are run anew in each such block, so that their globals do not pass between runs.

    Environments that are built in it are closed at its end, even after Ctrl-C or SIGTERM.
    """
    token = _scope.set(scope := _Scope(sources))
    try:
        with stopping_cleanly(then_exits=True), _importing_from(sources.folder), scope.cleanup:
            yield
    finally:
        _scope.reset(token)


def current_sources() -> Sources:
    return (_scope.get() or _Scope()).sources


def when_done(callback: Callable[[], None]) -> bool:
    """Register a callback for the end of the current `using` block. Tell whether there is one."""
    if scope := _scope.get():
        scope.cleanup.callback(callback)
    return scope is not None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    entry = str(folder.absolute())
    if is_added := entry not in sys.path:
        sys.path.append(entry)
    _forget_outdated_modules()
    before = set(sys.modules)
    try:
        yield
    finally:
        if is_added and entry in sys.path:
            del sys.path[-1 - sys.path[::-1].index(entry)]
        for name in sys.modules.keys() - before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if file and not name.startswith(MODULE_PREFIX) and is_users_file(Path(file)):
                _imported[name] = Path(file), _content(Path(file))


def _forget_outdated_modules() -> None:
    """In a notebook, the audit must not run the helpers of an earlier edit or of another folder.

    Nor may it run a helper that has read a data file before that was edited.
    """
    if any(
        _content(path) != content
        or files_of_module(name)[-1:] not in ([], [path])
        or ((watch := module_watches.get(path.resolve())) and watch.edited())
        for name, (path, content) in _imported.items()
    ):
        for name, (path, _) in _imported.items():
            sys.modules.pop(name, None)
            module_watches.pop(path.resolve(), None)
        _imported.clear()


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def is_reference(text: str) -> bool:
    return text.startswith(_OBJECT_PREFIX) or bool(FILE_REFERENCE.fullmatch(text.strip()))


def is_handed_over(name: str) -> bool:
    return name in current_sources().objects


def referring(value: Any, objects: dict[str, Any]) -> Any:
    """Add a function or class to `objects`, and return a reference to it. Other values stay."""
    if not is_code(value):
        return value
    reference = _OBJECT_PREFIX + getattr(value, "__name__", type(value).__name__).strip("<>")
    while objects.setdefault(reference, value) is not value:
        reference += "_"
    return reference


def resolve(reference: str) -> Any:
    """Return the object that `file.py:name` names, or the Gymnasium id that the file registers."""
    scope = _scope.get() or _Scope()
    sources, modules = scope.sources, scope.modules
    if reference in sources.objects:
        return sources.objects[reference]
    if not (match := FILE_REFERENCE.fullmatch(reference.strip())):
        raise InputError(
            f"{reference} was passed as a Python object, which this process does not have; call "
            "rewardlab from Python with it, or name it as file.py:name"
        )
    path, name = (sources.folder / match[1]).resolve(), match[2]
    if path not in modules:
        source, module = read_source(path, match[1]), ModuleType(MODULE_PREFIX + path.stem)
        module.__file__, sys.modules[module.__name__] = str(path), module
        _watch_imports(imported_files([path])[1:])
        # As for a script, the files beside it can be imported.
        with blaming(match[1]), _importing_from(path.parent), _in_its_package(module, path, source):
            exec(compile(source, path, "exec"), vars(module))
        modules[path] = module
    return member_of(modules[path], name, match[1]) if name.isidentifier() else name


def import_named(name: str) -> ModuleType:
    """Import the module that a task's name starts with."""
    _watch_imports(files_of_module(name))
    return import_module(name)


def _watch_imports(files: Iterable[Path]) -> None:
    """Install the hook only if a module could keep stale data, as it slows `id` and `deepcopy`."""
    if any(map(is_users_file, files)):
        install_hook()


def member_of(module: ModuleType, name: str, place: str) -> Any:
    """Return a module's function or class, or a model that has a `predict` method."""
    if not is_code(found := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if is_code(value)]
        raise InputError(f"{place}: {unknown('function or class', name, own)}")
    return found


def is_code(value: Any) -> bool:
    return callable(value) or callable(getattr(value, "predict", None))


@contextmanager
def _in_its_package(module: ModuleType, path: Path, source: bytes) -> Iterator[None]:
    """Let a file import from the package around it, as it could under `python -m`."""
    package = package_of(path) or (path.parent if re.search(rb"(?m)^\s*from \.", source) else None)
    if package is None:
        yield
        return
    module.__package__ = ".".join(path.parent.relative_to(package.parent).parts)
    with _importing_from(package.parent):
        yield


def pickled_by_value(code: Any) -> bytes:
    """Pickle a user's function, with what it needs of a file that was run by its path."""
    name = getattr(code, "__module__", None) or ""
    with ExitStack() as stack:
        if name.startswith(MODULE_PREFIX) and (module := sys.modules.get(name)):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(code)


def read_source(path: Path, name: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None


def blame(name: str, error: BaseException) -> UserCodeError:
    """Make an error that names the last line of users' code that the exception came through."""
    if isinstance(error, SyntaxError):
        return UserCodeError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}")
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [
        f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
        for frame, line in frames
        if frame.f_globals.get("__name__", "").partition(".")[0]
        not in {*LIBRARIES, "_sitebuiltins", "argparse"}
    ]
    cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    if isinstance(error, SystemExit):
        cause = f"it calls sys.exit({'' if error.code is None else repr(error.code)})"
    return UserCodeError(f"{own[-1] if own else name}: {cause}")


@contextmanager
def blaming(name: str, passing: type[Exception] = InputError) -> Iterator[None]:
    try:
        yield
    except (InputError, passing):
        raise
    except FAULTS as error:
        raise blame(name, error) from error
