"""Hashes of the data files that a user's code has read, so that stale results are never reused."""

import ast
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rewardlab.core.file_watch import FileWatch, Stamp, module_watches, stamp_of
from rewardlab.core.imports import syntax_tree
from rewardlab.core.usercode import current_sources

# By name, each file's SHA-256 or one of the words below. A name starts from the study's folder,
# or from `$PWD`. One such as `levels/*.txt` stands for the list of such files, and one such as
# `${PRIZE}` for an environment variable.
DataFiles = dict[str, str]
ABSENT = "absent"
OUTPUT = "written by the code"
_EDITED = "edited while in use"
_WORKING_FOLDER = "$PWD/"
_VARIABLE_NAME = re.compile(r"\$\{(\w+)\}")
_VARIABLE_READ = re.compile(
    rb"(?:environ\.get\(|environ\[|getenv\()\s*[\"'](\w+)[\"']\s*[,)\]](?! *=[^=])"
)
# These say where a worker runs, and so differ from the command's own.
_OF_THE_PROCESS = re.compile(
    r"(REWARDLAB|SLURM|PBS|LSB|SGE|CUDA|XLA|JAX|SDL|PYTHON)\w*|\w+_THREADS|DISPLAY|HOSTNAME|TMPDIR"
)
# Libraries open these formats from C, where no audit hook sees it.
_OPENED_FROM_C = re.compile(
    r"[\w ./-]{1,200}\.(xml|mjb|urdf|sdf|h5|hdf5|nc|parquet|feather|arrow|duckdb|onnx|safetensors)"
)


def watch_named_files(watch: FileWatch, code: Iterable[Path], options: Iterable[Any]) -> None:
    """Count as read the files that a task's options name, and some that the code names."""
    named = [Path(option) for option in options if isinstance(option, str)]
    for source in code:
        for name in _names_opened_from_c(source):
            named += [Path(name), source.parent / name]
            named += source.parent.glob(f"*/{name}") if "/" not in name else ()
    for path in filter(stamp_of, named):
        watch.note_reading(path, may_write=True)


def _names_opened_from_c(source: Path) -> set[str]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        constants = (
            node.value
            for node in ast.walk(syntax_tree(source.read_bytes()))
            if isinstance(node, ast.Constant)
        )
        return {
            text for text in constants if isinstance(text, str) and _OPENED_FROM_C.fullmatch(text)
        }
    return set()


def data_files_of(watch: FileWatch, code: Collection[Path] = ()) -> DataFiles:
    """Hash what was read during `watch`, and earlier by the imported modules among `code`."""
    earlier = (module_watches[source] for source in code if source in module_watches)
    variables = {name: _present_digest(name) for source in code for name in _variables_in(source)}
    return merged(variables, *(dict(_entries(one)) for one in (watch, *earlier)))


def _variables_in(source: Path) -> list[str]:
    """Name the environment variables that a file reads, since no audit hook sees that."""
    with suppress(OSError):
        names = map(bytes.decode, _VARIABLE_READ.findall(source.read_bytes()))
        return [f"${{{name}}}" for name in names if not _OF_THE_PROCESS.fullmatch(name)]
    return []


def _present_digest(name: str) -> str:
    if not (variable := _VARIABLE_NAME.fullmatch(name)):
        return _digest(path_of(name))
    value = os.environ.get(variable[1])
    return ABSENT if value is None else hashlib.sha256(os.fsencode(value)).hexdigest()


def _entries(watch: FileWatch) -> Iterator[tuple[str, str]]:
    edited, patterns = set(watch.edited()), set()
    for path, reading in list(watch.read.items()):
        name = _name(path, reading.is_relative)
        if path.is_dir():
            continue
        if watch.is_output(path):
            yield name, OUTPUT
            continue
        yield name, _EDITED if path in edited else _digest(path)
        if path.parent in watch.listed:
            patterns.add((path.with_name(f"*{path.suffix}"), reading.is_relative))
    for pattern, is_relative in patterns:
        has_output = any(_matches(path, pattern) for path in list(watch.written))
        yield _name(pattern, is_relative), OUTPUT if has_output else _digest(pattern)


def merged(*records: Mapping[str, str]) -> DataFiles:
    joint: DataFiles = {}
    for record in records:
        for name, digest in record.items():
            if (other := joint.setdefault(name, digest)) != digest:
                joint[name] = OUTPUT if OUTPUT in (digest, other) else _EDITED
    return dict(sorted(joint.items()))


def edited_files(record: Mapping[str, str]) -> list[str]:
    """Return the names of the recorded files that are different now."""
    return [
        shown(name)
        for name, digest in record.items()
        if digest != OUTPUT and digest != _present_digest(name)
    ]


def shown(name: str) -> str:
    return name.removeprefix(_WORKING_FOLDER)


def path_of(name: str) -> Path:
    if name.startswith(_WORKING_FOLDER):
        return Path(shown(name)).absolute()
    return current_sources().folder.resolve() / name


def _name(path: Path, is_relative: bool) -> str:
    """Name a file so that it is found again after its project has moved."""
    with suppress(ValueError):  # it is on another drive
        if is_relative:
            return _WORKING_FOLDER + Path(os.path.relpath(path)).as_posix()
        folder = current_sources().folder.resolve()
        if not Path.home().is_relative_to(os.path.commonpath([path, folder])):
            return Path(os.path.relpath(path, folder)).as_posix()
    return path.as_posix()


def _matches(path: Path, pattern: Path) -> bool:
    return path.parent == pattern.parent and path.suffix == pattern.suffix


def _digest(path: Path) -> str:
    with suppress(OSError):
        if path.stem == "*":
            names = sorted(file.name for file in path.parent.iterdir() if _matches(file, path))
            return hashlib.sha256(repr(names).encode()).hexdigest()
        if stamp := stamp_of(path):
            return _content_digest(path, stamp)
    return ABSENT


@lru_cache(maxsize=100_000)
def _content_digest(path: Path, stamp: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
