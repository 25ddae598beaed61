"""Notices, through Python's audit hooks, which files a user's code opens."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from rewardlab.core.cache import cache_folder
from rewardlab.core.imports import MODULE_PREFIX, is_users_file

_LAUNCHES = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"}
_LISTINGS = {"os.listdir", "os.scandir"}
_EVENTS = {"open", "sqlite3.connect", "os.rename", "os.mkdir", *_LISTINGS, *_LAUNCHES}
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/")
_ENV_METHODS = ("__init__", "reset", "step")
_CLOCK_TICK_NS = 20_000_000  # by which a file's time can lag behind the clock


class Stamp(NamedTuple):
    """What changes whenever a file does."""

    modified_ns: int
    size: int
    inode: int


def stamp_of(path: Path) -> Stamp | None:
    """Return None for anything but a regular file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return Stamp(status.st_mtime_ns, status.st_size, status.st_ino)
    return None


class Reading(NamedTuple):
    stamp: Stamp | None  # when it was first opened
    is_relative: bool  # to the working folder
    may_write: bool  # as through a database connection, or a memory map


@dataclass
class FileWatch:
    """What a user's code has done to files. Every path is absolute."""

    read: dict[Path, Reading] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)  # with the folders that it has made
    listed: set[Path] = field(default_factory=set)
    has_subprocess: bool = False
    began_ns: int = field(default_factory=time.time_ns)

    def note_reading(self, path: Path, may_write: bool) -> None:
        absolute = _absolute(path)
        first = self.read.get(absolute) or Reading(stamp_of(path), not path.is_absolute(), False)
        self.read[absolute] = first._replace(may_write=first.may_write or may_write)

    def is_output(self, path: Path) -> bool:
        """Tell whether the code has itself written a file that it read."""
        reading, now = self.read[path], stamp_of(path)
        if not self.written.isdisjoint([path, *path.parents]):
            return True
        # No hook sees what a subprocess writes, or what goes through a file that is already open.
        is_new = now is not None and now.modified_ns > self.began_ns - _CLOCK_TICK_NS
        has_changed = now != reading.stamp
        return (self.has_subprocess and (is_new or has_changed)) or (
            reading.may_write and has_changed
        )

    def edited(self) -> list[Path]:
        """Return the files that something else has changed since the code read them."""
        return [
            path
            for path, reading in list(self.read.items())
            if stamp_of(path) != reading.stamp and not self.is_output(path)
        ]


_active: list[FileWatch] = []
# An imported module outlasts any one watch, and may keep what it has read. These are by its file.
module_watches: dict[Path, FileWatch] = {}


@contextmanager
def watching_files() -> Iterator[FileWatch]:
    """Watch the user's code in every thread during this block."""
    install_hook()
    _active.append(watch := FileWatch())
    try:
        yield watch
    finally:
        _active[:] = [other for other in _active if other is not watch]


@cache
def install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        # An error here would be raised in the user's call, which will report a bad path itself.
        with suppress(OSError, TypeError, ValueError):
            _note(event, arguments, sys._getframe(1))


def _note(event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
    path, flags = _target(event, arguments)
    if event not in _LAUNCHES and not _can_be_data(path.absolute()):
        return
    for watch in _watches_of(frame, event):
        if event in _LAUNCHES:
            watch.has_subprocess = True
        elif event in _LISTINGS:
            watch.listed.add(_absolute(path))
        elif flags & _WRITING:
            if event != "os.mkdir" or not path.exists():
                watch.written.add(_absolute(path))
        else:
            watch.note_reading(path, may_write=bool(flags & os.O_RDWR))


def _target(event: str, arguments: tuple[Any, ...]) -> tuple[Path, int]:
    """Return an event's path, and the flags of `os.open` that amount to it."""
    if event in _LAUNCHES:
        return Path(), 0
    name = os.fsdecode(arguments[1 if event == "os.rename" else 0] or ".")
    if event == "sqlite3.connect":
        return Path(unquote(urlsplit(name).path) if name.startswith("file:") else name), os.O_RDWR
    return Path(name), arguments[2] if event == "open" else os.O_WRONLY


def _absolute(path: Path) -> Path:
    """Leave links unresolved, as pointing one elsewhere is an edit too."""
    return path.absolute().resolve() if ".." in path.parts else path.absolute()


@lru_cache(maxsize=4096)  # as an environment may open its log on every step
def _can_be_data(path: Path) -> bool:
    if ".py" in path.suffixes or "__pycache__" in path.parts or path.name == ":memory:":
        return False
    is_of_the_system = str(path).startswith(_SYSTEM_FOLDERS) and "shm" not in path.parts
    is_ours = path.parent.parent == cache_folder()
    return is_users_file(path) and not (is_of_the_system or is_ours)


def _watches_of(innermost: FrameType, event: str) -> list[FileWatch]:
    """Return the watches that an event concerns, which are none unless a user's code caused it."""
    callers: list[FrameType] = []  # the user's, without the script that called rewardlab
    unconfirmed: list[FrameType] = []
    frame: FrameType | None = innermost
    is_in_our_call = False
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "rewardlab":
            callers, unconfirmed, is_in_our_call = callers + unconfirmed, [], True
        elif _is_users_frame(frame):
            unconfirmed.append(frame)
        elif not (callers or unconfirmed):
            is_searching = event in _LISTINGS and package.lstrip("_").endswith("importlib")
            if is_searching or frame.f_code.co_name == "<module>":
                return []  # a library is loading itself
        frame = frame.f_back
    if _active and not is_in_our_call:  # but in a thread that the user's code has started
        callers = unconfirmed
    if not callers:
        return []
    imported = {
        _resolved(file)
        for caller in callers
        if (file := caller.f_globals.get("__file__"))
        and not str(caller.f_globals.get("__name__")).startswith((MODULE_PREFIX, "__main__"))
    }
    return [*_active, *(module_watches.setdefault(file, FileWatch()) for file in imported)]


def _is_users_frame(frame: FrameType) -> bool:
    """An installed environment counts too, as it may be given the path of a user's file."""
    code = frame.f_code
    if code.co_filename.startswith("<"):
        return frame.f_globals.get("__name__") == "__main__"
    if _is_users_source(code.co_filename):
        return True
    return code.co_name in _ENV_METHODS and hasattr(type(frame.f_locals.get("self")), "unwrapped")


@cache
def _resolved(filename: str) -> Path:
    return Path(filename).resolve()


@cache
def _is_users_source(filename: str) -> bool:
    return is_users_file(Path(filename))
