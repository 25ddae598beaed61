"""Files that a reader finds whole or not at all."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rewardlab.core.errors import InputError

PARTIAL = ".partial"
_SEAL_BYTES = hashlib.sha256().digest_size


def check_can_hold_results(folder: Path) -> None:
    """Refuse a folder that could not be made or written in. Nothing is made."""
    fault = None
    for path in (folder, *folder.parents):
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            fault = error.strerror
            break
        subject = "it" if path == folder else str(path)
        if not path.is_dir():
            fault = f"{subject} is {'a file' if path.exists() else 'a broken link'}"
        elif not os.access(path, os.W_OK | os.X_OK):
            fault = f"{subject} is not writable"
        break
    if fault:
        raise InputError(f"{folder}: cannot hold results: {fault}; choose a folder with --out")


@contextmanager
def replacing(path: Path, binary: bool = False, durable: bool = True) -> Iterator[IO[Any]]:
    """Open a file that takes the place of `path` once it is written.

    A reader finds the old file or the whole new one; if `durable`, even after a power cut.
    """
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    text: dict[str, Any] = {} if binary else {"encoding": "utf-8", "newline": ""}
    try:
        with partial.open("wb" if binary else "w", **text) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_sealed(path: Path, content: bytes) -> None:
    """Write the SHA-256 of the content, and then the content. Use it for what can be made again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, binary=True, durable=False) as file:
        file.write(hashlib.sha256(content).digest())
        file.write(content)


def read_sealed(path: Path) -> bytes | None:
    """Return a sealed file's content, or None if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            seal, content = file.read(_SEAL_BYTES), file.read()
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == seal else None
