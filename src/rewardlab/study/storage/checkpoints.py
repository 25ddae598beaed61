"""What an unfinished run leaves for the next attempt, and for the progress display."""

import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from rewardlab.core.cache import digest_of
from rewardlab.core.errors import InputError, printable
from rewardlab.core.files import read_sealed, write_sealed
from rewardlab.core.saved_state import from_bytes, to_bytes
from rewardlab.study.storage.hardware import describe_hardware
from rewardlab.study.storage.store import (
    CHECKPOINTS,
    FORMAT_VERSION,
    Store,
    StoredRun,
    checkpoint_name,
)

SECONDS_BETWEEN = 2.0
SECONDS_FOR_A_LOCK = 30.0
_SECONDS_BETWEEN_TRIES = 2.0
_MOST_SHARE = 0.02  # of a run's time that may go on checkpoints
_SECONDS_BETWEEN_NEWS = 0.5
_LIBRARIES = ("rewardlab", "numba", "llvmlite", "numpy", "gymnasium", "minigrid")
_GPU_LIBRARIES = ("jax", "jaxlib", "optax")


def steps_so_far(store: Store) -> dict[str, int]:
    """Read each unfinished run's steps from its file, which reaches the parent from any machine."""
    found = {}
    for path in store.folder.glob(f"{CHECKPOINTS}/*.steps"):
        with suppress(OSError, ValueError):  # it may be gone, or half written
            found[path.stem] = int(path.read_text())
    return found


@contextmanager
def holding(store: Store, run: StoredRun) -> Iterator[None]:
    """Lock a run, since a worker that was given up for lost may still be at work on it."""
    store.check_is_visible()
    path = store.folder / CHECKPOINTS / f"{checkpoint_name(run)}.lock"
    lock, steps, waited = filelock.FileLock(path), None, 0.0
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_SECONDS_BETWEEN_TRIES)
        except filelock.Timeout:
            if not waited:
                _tell(f"{run.label} waits for another process to release {path}")
            earlier, steps = steps, steps_so_far(store).get(checkpoint_name(run))
            waited = _SECONDS_BETWEEN_TRIES + (waited if steps == earlier else 0)
            if waited >= SECONDS_FOR_A_LOCK:
                raise InputError(
                    f"{path} is held by a process that makes no progress; "
                    "end that process, or if there is none, delete the file"
                ) from None
    try:
        yield
    finally:
        lock.release()


class Checkpoint:
    def __init__(self, store: Store, run: StoredRun, package: str, device: str = "cpu") -> None:
        """Only the code and device that began a run carry it on, or it would end otherwise."""
        self._store, self._run = store, run
        self._path = store.folder / CHECKPOINTS / f"{checkpoint_name(run)}.checkpoint"
        libraries = _LIBRARIES + _GPU_LIBRARIES if device == "gpu" else _LIBRARIES
        versions = {"python": platform.python_version(), **_versions(libraries)}
        self._how = {"versions": versions, "device": device}
        self._origin = [FORMAT_VERSION, run.folder, _source_digest(package), self._how]
        self._hardware = [describe_hardware(device)]  # with that of earlier attempts, if it resumes
        self._began = self._last_news = time.perf_counter()
        self._due = self._began + SECONDS_BETWEEN

    def load(self) -> Any:
        """Return the saved state, or None if there is none that can be used."""
        if not self._path.exists():
            return None
        content = read_sealed(self._path)
        with suppress(KeyError, TypeError):  # it holds a kind of state that this code lacks
            saved = from_bytes(content) if content else {}
            if saved["origin"] == self._origin:
                self._began -= saved["seconds"]
                self._how = self._how | {"resumed_at": [*saved["resumed_at"], saved["steps"]]}
                self._hardware = [*dict.fromkeys([*saved.get("hardware", ()), *self._hardware])]
                return saved["state"]
        self.give_up("is damaged" if content is None else "is from other code or another device")
        return None

    def give_up(self, reason: str) -> None:
        _tell(f"{self._run.label} starts again, as its checkpoint {reason}")
        self._path.unlink(missing_ok=True)

    def reached(self, steps: int, state: Callable[[], Any]) -> None:
        now = time.perf_counter()
        if now > self._last_news + _SECONDS_BETWEEN_NEWS:
            self._last_news = now
            self._path.with_suffix(".steps").write_text(str(steps))
        if now > self._due and steps < self._run.steps:
            saved = {"origin": self._origin, "steps": steps, "seconds": now - self._began}
            saved |= {"resumed_at": self._how.get("resumed_at", []), "state": state()}
            write_sealed(self._path, to_bytes(saved | {"hardware": self._hardware}))
            self._due = now + max(SECONDS_BETWEEN, (time.perf_counter() - now) / _MOST_SHARE)

    def finish(self, facts: dict[str, Any], files: dict[str, bytes]) -> None:
        """Store the run. `facts` join its settings in `run.json`."""
        seconds = time.perf_counter() - self._began
        how = self._how | {"hardware": self._hardware, "seconds": seconds}
        self._store.save(self._run, facts | how, files)
        for suffix in (".checkpoint", ".steps"):
            self._path.with_suffix(suffix).unlink(missing_ok=True)


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


@cache
def _versions(libraries: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in libraries}


@cache
def _source_digest(package: str) -> str:
    """Hash all the source that a run of this package could use."""
    root, packages = Path(__file__).parents[2], {"core", "tasks", "rewards", package}
    sources = sorted(path for name in packages for path in (root / name).rglob("*.py"))
    return digest_of([path.read_bytes() for path in sources])
