"""Hashes of users' Python, so that results of edited code are never mixed with old ones."""

import dis
import gc
import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from rewardlab.core.bindings import binding_of
from rewardlab.core.imports import LIBRARIES, files_of_module, imported_files, is_users_file
from rewardlab.core.pruning import used_source
from rewardlab.core.usercode import FILE_REFERENCE, current_sources, is_handed_over, read_source


def fingerprint(text: str, whole_file: bool = False) -> str | None:
    """Hash the code that a formula or a task's name refers to, and all that it imports.

    Of the file that it names, only what it can depend on counts, unless `whole_file`.
    """
    sources = current_sources()
    if text in sources.objects:
        reader = _CodeReader()
        code = repr(reader.read(sources.objects[text])).encode()
        others = _files_of(reader.modules)
        if text not in sources.bindings:  # before any step has changed them
            sources.bindings[text] = [*filter(None, starmap(binding_of, reader.bound))]
        sources.files[text] = {path: _digest(path) for path in others + _files_of(reader.entries)}
    elif match := FILE_REFERENCE.fullmatch(text.strip()):
        code, others = read_source(sources.folder / match[1], match[1]), code_files(text)[1:]
        if not whole_file:
            code = used_source(code, match[2], (read_source(each, each.name) for each in others))
    elif files := code_files(text):
        code, others = read_source(files[0], text.partition(":")[0]), files[1:]
    else:
        return None
    # Without their places, so that a project can be moved.
    code += "".join(sorted(f"{path.name} {_digest(path)}" for path in set(others))).encode()
    return hashlib.sha256(code).hexdigest()


def code_files(text: str) -> list[Path]:
    """Return the file that a formula or a task's name refers to, and those that it imports."""
    sources = current_sources()
    if text in sources.objects:
        return list(sources.files.get(text, ()))
    if match := FILE_REFERENCE.fullmatch(text.strip()):
        return imported_files([sources.folder / match[1]])
    if (match := re.fullmatch(r"([\w.]+):(.+)", text)) and (roots := files_of_module(match[1])):
        is_library = match[1].partition(".")[0] in LIBRARIES
        return roots[-1:] if is_library else imported_files([*roots[::-1], *_entry_files(match[2])])
    return []


def has_changed(text: str, digest: str) -> bool:
    """Tell whether the code has been edited since its fingerprint was taken."""
    if is_handed_over(text):  # which was copied, so only the files behind it can change
        files = current_sources().files.get(text, {})
        return any(path.is_file() and _digest(path) != each for path, each in files.items())
    return all(fingerprint(text, whole_file) != digest for whole_file in (False, True))


def _digest(path: Path) -> str:
    return hashlib.sha256(read_source(path, path.name)).hexdigest()


def _files_of(modules: Iterable[str]) -> list[Path]:
    roots = [path for name in sorted(modules) for path in files_of_module(name)]
    return imported_files(filter(is_users_file, roots))


def _entry_files(env_id: str) -> list[Path]:
    entry = getattr(gymnasium.registry.get(env_id), "entry_point", None)
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return list(filter(is_users_file, files_of_module(module))) if module else []


def state_digest(objects: Any, code: Any) -> str | None:
    """Hash what `objects` hold now, and the globals that `code` reads.

    Return None if that fails.
    """
    file = io.BytesIO()
    try:
        _StatePickler(file).dump(objects)
    except Exception:  # whatever a user's object raises
        return None
    return hashlib.sha256(file.getvalue() + repr(_CodeReader().read(code)).encode()).hexdigest()


class _StatePickler(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """Stand in for the values whose pickles vary between equal states.

        A space holds an unseeded generator, and equal strings may or may not be one object.
        """
        if isinstance(value, Space):
            return "space"
        return value if type(value) is str else None


class _CodeReader:
    """Reads an object's instructions and all that they read, as a notebook has no file to hash."""

    def __init__(self) -> None:
        self.modules: set[str] = set()  # that the code comes from or uses
        self.entries: set[str] = set()  # the modules of entry points
        # The module, class, name and value of each global and class attribute that it reads.
        self.bound: list[tuple[str, str, str, Any]] = []
        self._seen: set[int] = set()

    def read(self, value: Any) -> Any:
        if inspect.ismodule(value):
            self._note(value.__name__)
            return value.__name__
        if inspect.isfunction(value) or isinstance(value, type):
            if id(value) in self._seen:
                return value.__name__
            self._seen.add(id(value))
            if _is_installed(value):
                held = list(_users_code_in(value)) if inspect.isfunction(value) else []
                return [value.__name__, *map(self.read, held)] if held else value.__name__
            self._note(value.__module__)
        parts = self._parts(value)
        return _data(value) if parts is None else [self.read(part) for part in parts]

    def _note(self, module: str) -> None:
        # A script is no part of a run's identity, or adding a seed to it would be an edit.
        if module != "__main__" and module.partition(".")[0] not in LIBRARIES:
            self.modules.add(module)

    def _parts(self, value: Any) -> Iterable[Any] | None:
        if isinstance(value, type):
            self.bound += [
                (value.__module__, value.__qualname__, *item) for item in vars(value).items()
            ]
            return value.__bases__, [each for each in vars(value).items() if each[0] != "_abc_impl"]
        if inspect.isfunction(value):
            return value.__code__, value.__defaults__, value.__kwdefaults__, self._outside(value)
        if inspect.iscode(value):
            for name in _imported_by(value):
                self._note(name)
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, list | tuple | dict):
            return value.items() if isinstance(value, dict) else value
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
            return value.__func__, getattr(value, "__self__", None)
        if isinstance(value, property):
            return value.fget, *filter(None, [value.fset])
        if isinstance(value, EnvSpec):
            entries = [value.entry_point, *(each.entry_point for each in value.additional_wrappers)]
            self.entries |= {each.partition(":")[0] for each in entries if isinstance(each, str)}
            entry, *wrappers = map(_entry_code, entries)
            arguments = [each.kwargs for each in value.additional_wrappers]
            return entry, value.kwargs, value.max_episode_steps, *wrappers, *arguments
        if id(value) in self._seen:
            return None
        if not _is_installed(type(value)) and hasattr(value, "__dict__"):
            self._seen.add(id(value))
            return type(value), vars(value)
        # Such as np.vectorize, functools.cache or cached_property, without what they have cached.
        if held := list(_users_code_in(value)):
            self._seen.add(id(value))
            settings = [
                (name, each)
                for name, each in getattr(value, "__dict__", {}).items()
                if not name.startswith("_")
                and (not callable(value) or isinstance(each, str | float | int))
            ]
            return type(value).__name__, held, settings
        return None

    def _outside(self, function: FunctionType) -> list[Any]:
        """Return what a function reads from its closure, its globals and the user's own modules."""
        names = names_read(function.__code__)

        def read_from(namespace: dict[str, Any]) -> list[Any]:
            items = [(name, namespace[name]) for name in sorted(names & namespace.keys())]
            self.bound += [(namespace.get("__name__", ""), "", *item) for item in items]
            return [value for _, value in items]

        values = [cell.cell_contents for cell in function.__closure__ or ()]
        values += read_from(function.__globals__)
        modules = [value for value in values if inspect.ismodule(value) and _is_users_module(value)]
        return values + [value for module in modules for value in read_from(vars(module))]


def _imported_by(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and (module := instruction.argval):
            yield module
        elif instruction.opname == "IMPORT_FROM" and module:
            yield f"{module}.{instruction.argval}"


def _entry_code(entry: Any) -> Any:
    is_own = isinstance(entry, str) and entry.partition(".")[0] not in LIBRARIES
    return fingerprint(entry) if is_own else entry


def _users_code_in(value: Any, depth: int = 3) -> Iterator[Any]:
    """Return the user's functions that a library's object holds."""
    inner = value.__closure__ or () if inspect.isfunction(value) else gc.get_referents(value)
    found: dict[int, Any] = {}
    for each in inner:
        if inspect.isfunction(each) and not _is_installed(each):
            found[id(each)] = each
        elif depth > 1 and not (inspect.ismodule(each) or isinstance(each, type)):
            found |= {id(code): code for code in _users_code_in(each, depth - 1)}
    return iter(sorted(found.values(), key=lambda code: code.__qualname__))


def _is_users_module(module: Any) -> bool:
    file = getattr(module, "__file__", None)
    return bool(file) and is_users_file(Path(str(file)))


def _is_installed(kind: Any) -> bool:
    module = sys.modules.get(kind.__module__)
    is_standard = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
    return is_standard or (hasattr(module, "__file__") and not _is_users_module(module))


def names_read(code: CodeType) -> set[str]:
    inner = (names_read(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*inner)


def _data(value: Any) -> str | bytes:
    try:
        return pickle.dumps(
            sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        )
    except (pickle.PicklingError, TypeError, AttributeError):
        return type(value).__name__
