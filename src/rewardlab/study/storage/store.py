"""The results folder. Nothing in it is ever half written, and no finished run is replaced."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import filelock
from safetensors import SafetensorError

from rewardlab.core.errors import InputError, at
from rewardlab.core.files import PARTIAL, replacing

FORMAT_VERSION = 1
AGENT, REPORT, SUMMARY = "agent.safetensors", "report.html", "summary.json"
CURVES, EVALUATIONS, TERMS = "curves.csv", "evaluations.csv", "terms.csv"
CHECKPOINTS, FIGURES, EARLIER = "checkpoints", "figures", "earlier"
TABLES, CLUSTER_LOGS = "tables", "cluster-logs"
# In the folder of `rewardlab design`.
DESIGN, SEARCH, CONFIRMATION = "design.json", "search", "confirmation"

STUDY, RUN, _LOCK = "study.json", "run.json", ".lock"
DATA_FILES = "data_files"  # a key of `run.json`


class NamedRun(Protocol):
    """What it takes to find a run in the folder."""

    @property
    def folder(self) -> str: ...

    @property
    def label(self) -> str: ...


class StoredRun(NamedRun, Protocol):
    """A run of any kind."""

    @property
    def steps(self) -> int: ...

    def model_dump(self, *, mode: str = ...) -> dict[str, Any]: ...


AnyRun = TypeVar("AnyRun", bound=NamedRun)


def checkpoint_name(run: StoredRun) -> str:
    return run.folder.removeprefix("runs/").replace("/", "_")


def write_json(path: Path, content: Mapping[str, Any], indent: int | None = 1) -> None:
    whole = {"format_version": FORMAT_VERSION, **content}
    with replacing(path) as file:
        file.write(json.dumps(whole, indent=indent, allow_nan=False))


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) != FORMAT_VERSION:
            raise InputError(f"it is in the unknown format {version!r:.20}")
    return content


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the stored file in any error that reading it raises."""
    with at(str(path)):
        try:
            yield
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from None
        except (LookupError, TypeError, ValueError, SafetensorError):
            raise InputError("it is damaged") from None


def damaged(path: Path) -> InputError:
    return InputError(f"{path}: it is damaged; remove its folder to train that run anew")


class Store:
    """`folder` holds one version of a study and its report. `root` holds every version's runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = self.root = folder
        above = folder.resolve().parent
        if above.name == EARLIER and (above.parent / STUDY).is_file():
            self.root = above.parent

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.root / _LOCK, blocking=False)
        with at(str(self.folder)):
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"another rewardlab command is using this folder; if not, delete its {_LOCK}"
                ) from None
            except OSError as error:
                raise InputError(f"cannot hold results: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def study(self) -> dict[str, Any]:
        if not (self.folder / STUDY).is_file():
            raise InputError(f"{self.folder}: it holds no study's results, as it has no {STUDY}")
        return read_json(self.folder / STUDY)

    def last_summary(self) -> dict[str, Any]:
        """Return the summary that was last written, or nothing if it is missing or damaged."""
        try:
            return read_json(self.folder / SUMMARY)
        except InputError:
            return {}

    def check_is_visible(self) -> None:
        if not (self.folder / STUDY).is_file():
            raise InputError(f"the worker cannot see {self.folder}; it must be on a shared disk")

    def table_path(self, digest: str) -> Path:
        return self.root / TABLES / f"{digest}.csv"

    def table_text(self, digest: str) -> str:
        path = self.table_path(digest)
        with reading(path):
            text = path.read_text(encoding="utf-8")
            if hashlib.sha256(text.encode()).hexdigest() != digest:
                raise InputError("it is damaged; run the study again to restore it")
        return text

    def keep_tables(self, texts: Mapping[str, str]) -> None:
        for digest, text in texts.items():
            self.table_path(digest).parent.mkdir(exist_ok=True)
            with replacing(self.table_path(digest)) as file:
                file.write(text)

    def is_finished(self, run: NamedRun) -> bool:
        return (self.root / run.folder).is_dir()

    def has_runs(self) -> bool:
        return any(self.root.glob(f"runs/*/seed-*[0-9]/{RUN}"))

    def sort_out(
        self, runs: Sequence[AnyRun], failures: Mapping[str, str]
    ) -> tuple[list[AnyRun], dict[str, str]]:
        """Return the finished runs, and by label why each other is not.

        `failures` are by folder.
        """
        finished, unfinished = [], {}
        for run in runs:
            if self.is_finished(run):
                finished.append(run)
            else:
                unfinished[run.label] = failures.get(run.folder, "it has not ended yet")
        return finished, unfinished

    def path(self, run: NamedRun, name: str) -> Path:
        return self.root / run.folder / name

    def facts(self, run: NamedRun) -> dict[str, Any]:
        return read_json(self.path(run, RUN))

    def check_whole(self, run: NamedRun, only: str | None = None) -> None:
        """Compare a finished run's files with their hashes, which runs have had since 0.5."""
        for name, digest in self.facts(run).get("sha256", {}).items():
            if only not in (None, name):
                continue
            path = self.path(run, Path(name).name)
            with reading(path):
                is_whole = hashlib.sha256(path.read_bytes()).hexdigest() == digest
            if not is_whole:
                raise damaged(path)

    def save(self, run: StoredRun, facts: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        finished = self.root / run.folder
        partial = finished.with_name(finished.name + PARTIAL)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for name, content in files.items():
            with replacing(partial / name, binary=True) as file:
                file.write(content)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        write_json(partial / RUN, run.model_dump() | dict(facts) | {"sha256": digests})
        partial.rename(finished)
