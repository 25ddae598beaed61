"""Files that only save time. One that is missing, damaged or cannot be written is made again."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from rewardlab.core.files import read_sealed, write_sealed

MOST_IDLE_DAYS = 30
MOST_BYTES = 200_000_000  # of each kind
_MOST_SECONDS_OF_WAITING = 30
_DAY = 86_400
_ENTRY = re.compile(r"\w+-[0-9a-f]{32}(\.lock|\.\w+\.partial)?")
_KERNELS_OF_AN_OLD_RELEASE = re.compile(r"kernels/[0-9a-f]{16}")


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDLAB_CACHE") or platformdirs.user_cache_dir("rewardlab"))


def digest_of(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


@cache
def module_digest(name: str) -> str:
    return digest_of(Path(str(import_module(name).__file__)).read_bytes())


class CacheEntry:
    def __init__(self, kind: str, name: str, identity: Any) -> None:
        """The `repr` of `identity` must hold everything that the content depends on."""
        self._path = cache_folder() / kind / f"{name}-{digest_of(identity)}"

    def read(self) -> bytes | None:
        with suppress(OSError):
            os.utime(self._path)  # which marks it as in use
        return read_sealed(self._path)

    def write(self, content: bytes) -> None:
        with suppress(OSError):
            write_sealed(self._path, content)
            _remove_old_entries(self._path.parent)

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Wait for any other process that is making this entry, and make the others wait."""
        with ExitStack() as held:
            # Without the lock it is only made twice.
            with suppress(OSError):
                if not self._path.exists():
                    held.enter_context(FileLock(f"{self._path}.lock", _MOST_SECONDS_OF_WAITING))
            yield


@cache
def _remove_old_entries(folder: Path) -> None:
    """Remove the entries that are idle or over the total size.

    The user may have chosen a folder with files of their own, so only our names are touched.
    """
    entries, size = [], 0
    for path in folder.iterdir():
        if _ENTRY.fullmatch(path.name):
            with suppress(FileNotFoundError):
                entries.append((path.stat(), path))
        elif _KERNELS_OF_AN_OLD_RELEASE.fullmatch(f"{folder.name}/{path.name}"):
            shutil.rmtree(path, ignore_errors=True)
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        size += status.st_size
        if size > MOST_BYTES or time.time() - status.st_mtime > MOST_IDLE_DAYS * _DAY:
            path.unlink(missing_ok=True)
