"""The results folder. Nothing in it is ever half written, and no finished run is replaced."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

import filelock
import safetensors.numpy

from rewardlab.errors import InputError, at
from rewardlab.learn.episodes import Score, Training
from rewardlab.study.plan import Plan
from rewardlab.study.runs import Run
from rewardlab.study.tables import (
    CURVES,
    EVALUATIONS,
    TERMS,
    Accounts,
    read_accounts,
    read_scores,
    write_accounts,
    write_scores,
)

FORMAT_VERSION = 1
AGENT = "agent.safetensors"

_STUDY, _RUN, _LOCK, _PARTIAL = "study.json", "run.json", ".lock", ".partial"
_LIBRARIES = ("rewardlab", "numba", "llvmlite", "numpy", "gymnasium", "minigrid")
_GPU_LIBRARIES = ("jax", "jaxlib", "optax")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a text file so that a reader finds either the old one or the whole new one."""
    partial = path.with_name(path.name + _PARTIAL)
    with partial.open("w", encoding="utf-8", newline="") as file:
        yield file
    partial.replace(path)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        json.dump({"format_version": FORMAT_VERSION, **content}, file, indent=1, allow_nan=False)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def claim(self, plan: Plan) -> Iterator[None]:
        """Hold the folder for this study, if that can lose nothing."""
        lock = filelock.FileLock(self.folder / _LOCK, blocking=False)
        with at(str(self.folder)):
            try:
                self._check_holds_only(plan)
                self.folder.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            except filelock.Timeout:
                raise InputError("another rewardlab command is using this folder") from None
            except OSError as error:
                raise InputError(f"cannot hold results: {error.strerror}") from None
        try:
            with at(str(self.folder)):
                self._check_holds_only(plan)  # again, now that nobody else can add to it
            runs = [{"folder": run.folder, **run.model_dump()} for run in plan.runs]
            study = {"name": plan.name, "description": plan.description, "runs": runs}
            write_json(self.folder / _STUDY, study)
            for digest, text in plan.tables.items():
                self.table_path(digest).parent.mkdir(exist_ok=True)
                with replacing(self.table_path(digest)) as file:
                    file.write(text)
            yield
        finally:
            lock.release()

    def _check_holds_only(self, plan: Plan) -> None:
        advice = "choose another folder with --out"
        if not self.folder.exists():
            return
        if not {path.name for path in self.folder.iterdir()} - {_LOCK, _STUDY + _PARTIAL}:
            return
        try:
            stored = json.loads((self.folder / _STUDY).read_bytes())["format_version"]
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            raise InputError(f"holds files that are not a study's results; {advice}") from None
        if stored != FORMAT_VERSION:
            raise InputError(f"holds results in the unknown format {stored!r}; {advice}")
        for name in self.strangers(plan):
            raise InputError(f"holds a different study (this one has no {name}); {advice}")

    def strangers(self, plan: Plan) -> list[Path]:
        """The finished runs here that are not the plan's."""
        stored = {path.relative_to(self.folder) for path in self.folder.glob("runs/*/seed-*")}
        others = stored - {Path(run.folder) for run in plan.runs}
        return sorted(path for path in others if path.suffix != _PARTIAL)

    def table_path(self, digest: str) -> Path:
        return self.folder / "tables" / f"{digest}.csv"

    def is_finished(self, run: Run) -> bool:
        return (self.folder / run.folder).is_dir()

    def scores(self, run: Run, table: str) -> dict[int, Score]:
        return read_scores(self.folder / run.folder / table)

    def accounts(self, run: Run) -> Accounts:
        """Runs that releases before 0.3 stored have none."""
        path = self.folder / run.folder / TERMS
        return read_accounts(path) if path.exists() else {}

    def stage_starts(self, run: Run) -> list[int]:
        return json.loads((self.folder / run.folder / _RUN).read_bytes())["stage_starts"]

    def save(self, run: Run, training: Training, seconds: float, device: str) -> None:
        finished = self.folder / run.folder
        partial = finished.with_name(finished.name + _PARTIAL)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for name, scores in ((CURVES, training.curve), (EVALUATIONS, training.evaluations)):
            with replacing(partial / name) as file:
                write_scores(file, list(run.swept), [(run, scores)])
        with replacing(partial / TERMS) as file:
            write_accounts(file, list(run.swept), [(run, training.accounts)])
        libraries = _LIBRARIES + _GPU_LIBRARIES * (device == "gpu")
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in libraries
        }
        how = {"versions": versions, "device": device, "seconds": seconds}
        stages = {"stage_starts": training.stage_starts} if run.curriculum else {}
        write_json(partial / _RUN, run.model_dump() | stages | how)
        # One key, because safetensors writes several in an order that varies.
        about = {
            "format_version": FORMAT_VERSION,
            "network": run.learner.network,
            **run.model_dump(),
        }
        metadata = {"rewardlab": json.dumps(about)}
        (partial / AGENT).write_bytes(safetensors.numpy.save(training.weights, metadata))
        partial.rename(finished)
