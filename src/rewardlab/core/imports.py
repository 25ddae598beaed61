"""Finds the files of a user's own Python that a file imports, without running any of them."""

import ast
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

LIBRARIES = {"rewardlab", "gymnasium", "minigrid", "numpy", "importlib", "contextlib"}
MODULE_PREFIX = "_rewardlab_"  # of the module that a file becomes when it is run by its path
_IMPORTERS = {"import_module", "__import__", "run_module"}
_FILE_RUNNERS = {"spec_from_file_location", "SourceFileLoader", "run_path", "exec"}
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")
_NOT_USERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])


class _Imports(NamedTuple):
    modules: list[tuple[int, str]]  # each with its number of leading dots
    files: list[str]
    is_computed: bool  # whether it also loads code by a name that only running it would show


def is_users_file(path: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (is_installed or any(map(path.is_relative_to, _NOT_USERS)))


def files_of_module(name: str, folders: Sequence[Path] = ()) -> list[Path]:
    """Return the files that importing it runs: those of its packages, and then its own."""
    top, _, rest = name.partition(".")
    spec = PathFinder.find_spec(top, [*sys.path, *map(str, folders)])
    with suppress(ImportError, ValueError):  # an editable install has a finder of its own
        spec = spec if spec and spec.origin else find_spec(top) or spec
    return [*_location(spec), *_files_within(_folders(spec), rest)]


def imported_files(roots: Iterable[Path]) -> list[Path]:
    """Return these files, and all of the user's that they import, even within a function.

    A root's own package counts as the user's, wherever it is installed.
    """
    found = list(dict.fromkeys(root.resolve() for root in roots))
    folders = [root.parent for root in found]
    packages = [package for root in found if (package := package_of(root))]
    for path in found:  # which grows
        for other in map(Path.resolve, _direct_imports(path, folders)):
            if other not in found and (
                is_users_file(other) or any(map(other.is_relative_to, packages))
            ):
                found.append(other)
    return found


def _direct_imports(path: Path, folders: Sequence[Path]) -> Iterator[Path]:
    try:
        imports = _imports_in(path.read_bytes() if path.suffix == ".py" else b"")
    except (OSError, SyntaxError, ValueError, RecursionError):  # running it will say what is wrong
        return
    for dots, name in imports.modules:
        if 0 < dots <= len(path.parents):
            yield from path.parents[dots - 1].glob("__init__.py")
            yield from _files_within([str(path.parents[dots - 1])], name)
        elif name and name.partition(".")[0] not in LIBRARIES | sys.stdlib_module_names:
            yield from files_of_module(name, folders)
    for name in imports.files:
        yield from filter(Path.is_file, [path.parent / name, Path(name)])
    if imports.is_computed:
        package = package_of(path)
        yield from sorted(package.rglob("*.py") if package else path.parent.glob("*.py"))


def syntax_tree(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


@lru_cache(maxsize=1024)
def _imports_in(source: bytes) -> _Imports:
    modules: list[tuple[int, str]] = []
    files, is_computed = [], False
    for node in ast.walk(syntax_tree(source)):
        match node:
            case ast.Import(names):
                modules += [(0, each.name) for each in names]
            case ast.ImportFrom(module, names, dots):
                # A name that is taken from a package can be a module too.
                inner = [f"{module or ''}.{each.name}".lstrip(".") for each in names]
                modules += [(dots, name) for name in inner]
            case ast.Constant(str() as text) if match := _ENTRY_POINT.fullmatch(text):
                modules.append((0, match[1]))
                files += [match[1]] if match[1].endswith(".py") else []
            case ast.Constant(str() as text) if re.fullmatch(r"[\w./-]{1,200}\.py", text):
                files.append(text)
            case ast.keyword("entry_point", ast.JoinedStr() | ast.BinOp()):
                is_computed = True
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), arguments):
                match arguments:
                    case [ast.Constant(str() as name)] if called in _IMPORTERS:
                        modules.append((0, name))
                    case _:
                        is_computed |= called in _IMPORTERS | _FILE_RUNNERS
    return _Imports(modules, files, is_computed)


def _files_within(folders: list[str], dotted: str) -> Iterator[Path]:
    for part in dotted.split(".") if dotted else ():
        spec = PathFinder.find_spec(part, folders)
        yield from _location(spec)
        folders = _folders(spec) if spec and spec.origin else [f"{each}/{part}" for each in folders]


def _location(spec: ModuleSpec | None) -> list[Path]:
    return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []


def _folders(spec: ModuleSpec | None) -> list[str]:
    if spec is None:
        return []
    places = spec.submodule_search_locations or ()
    return list(getattr(places, "_path", places))  # a namespace would search sys.path again


def package_of(path: Path) -> Path | None:
    """Return the outermost package that holds the file."""
    package = None
    for folder in path.parents:
        if not (folder / "__init__.py").is_file():
            break
        package = folder
    return package
