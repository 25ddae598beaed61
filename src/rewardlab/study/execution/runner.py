"""Hands jobs to local cores or to a cluster, and shows their progress."""

import os
import queue
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Protocol

import cloudpickle
import loky
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from rewardlab.core.cache import cache_folder
from rewardlab.core.errors import InputError, cause_of
from rewardlab.core.terminal import say
from rewardlab.study.execution.devices import GPU_ENVIRONMENT
from rewardlab.study.execution.processes import Submit, local_workers
from rewardlab.study.storage.checkpoints import steps_so_far
from rewardlab.study.storage.store import Store, StoredRun, checkpoint_name

_SECONDS_BETWEEN_NEWS = 0.3
_SECONDS_OF_SILENCE = 60


@dataclass(frozen=True)
class Job:
    """Runs that one worker takes together. `work` returns why any failed, by run folder."""

    runs: Sequence[StoredRun]
    work: Callable[[], Mapping[str, str]]


class Workers(Protocol):
    @property
    def waits_for(self) -> str:
        """What to look at if no run makes progress."""

    def describe(self, num_jobs: int) -> str: ...

    def start(self, num_jobs: int, store: Store) -> AbstractContextManager[Submit]: ...


@dataclass(frozen=True)
class Cores:
    count: int | None = None
    waits_for = (
        "the first run compiles for about 20 seconds; if the wait goes on, check whether the "
        "task's own code hangs"
    )

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"workers = {self.count}: input should be at least 1")

    def _used(self, num_jobs: int) -> int:
        return min(self.count or loky.cpu_count(), num_jobs)

    def describe(self, num_jobs: int) -> str:
        return f"{self._used(num_jobs)} at a time"

    def start(self, num_jobs: int, store: Store) -> AbstractContextManager[Submit]:
        return local_workers(self._used(num_jobs))


def worker_environment() -> dict[str, str]:
    """Return the variables that a worker needs before NumPy and JAX load.

    The number of threads changes float results.
    """
    threads = ("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*threads, "VECLIB_MAXIMUM_THREADS"), "1") | {
        "PYTHONHASHSEED": "0",  # or users' code that walks a set would not repeat
        # Otherwise glibc hands each rollout's arrays back, and faults their pages in again.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**27),
        # A cluster's workers do not inherit WANDB_MODE=offline, and would upload.
        **{k: v for k, v in os.environ.items() if k.startswith("WANDB_") and k != "WANDB_API_KEY"},
        **GPU_ENVIRONMENT,
        "JAX_ENABLE_X64": "0",
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # JAX locks its cache against other workers only if it has a size limit.
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(500_000_000),
    }


def run_jobs(
    jobs: Sequence[Job],
    store: Store,
    workers: Workers,
    console: Console,
    remark: str = "",
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, str]:
    """Run the jobs, and return why any run failed, by its folder.

    `meanwhile` is called once the workers have started, so that it does not hold them up.
    """
    if not jobs:
        meanwhile()
        return {}
    runs, failures = [run for job in jobs for run in job.runs], {}
    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
    with workers.start(len(jobs), store) as submit:
        # A process that has served another command may hold users' modules as they were then.
        environment = worker_environment() | {"REWARDLAB_COMMAND": uuid.uuid4().hex}
        futures = {submit(cloudpickle.dumps(job.work), environment): job for job in jobs}
        for future in futures:
            future.add_done_callback(ended.put)
        meanwhile()
        how_many = "1 run" if len(runs) == 1 else f"{len(runs)} runs"
        say(console, f"Training {how_many}, {workers.describe(len(jobs))}{remark}")
        with _Display(runs, console) as display:
            while futures:
                with suppress(queue.Empty):
                    future = ended.get(timeout=_SECONDS_BETWEEN_NEWS)
                    for run in futures.pop(future).runs:
                        if not store.is_finished(run):
                            failures[run.folder] = _cause(future, run)
                        display.ended(run, failed=run.folder in failures)
                if ended.empty():
                    display.reached(steps_so_far(store))
                    display.explain_silence(workers.waits_for)
    return failures


def already_stored(count: int) -> str:
    return f"; {count} {'is' if count == 1 else 'are'} already stored" if count else ""


def say_reuse(console: Console, runs: Sequence[StoredRun], store: Store) -> str:
    """Say so if every run is reused. Otherwise return the remark on how many are."""
    count = sum(map(store.is_finished, runs))
    if count == len(runs):
        say(console, f"Nothing to train{already_stored(count)}")
    return already_stored(count) or ("; 0 stored runs are reused" if store.has_runs() else "")


def _cause(future: Future, run: StoredRun) -> str:
    if future.cancelled():
        return "the cluster cancelled it, or its scheduler was lost"
    if error := future.exception():
        return cause_of(error)
    return future.result().get(
        run.folder,
        "the worker stored the run where this machine cannot see it; put the results folder on a "
        "shared disk",
    )


class _Display(Progress):
    """One bar of steps on a terminal; a line per run anywhere else."""

    def __init__(self, runs: Sequence[StoredRun], console: Console) -> None:
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._steps = {checkpoint_name(run): 0 for run in runs}
        self._num_ended = 0
        self._last_news, self._patience = time.monotonic(), _SECONDS_OF_SILENCE
        self._bar = self.add_task("Starting", total=sum(run.steps for run in runs))

    def reached(self, steps_by_name: Mapping[str, int]) -> None:
        for name, steps in steps_by_name.items():
            if steps > self._steps.get(name, steps):
                description = f"{self._num_ended}/{len(self._steps)} runs"
                self.update(self._bar, advance=steps - self._steps[name], description=description)
                self._steps[name] = steps
                self._last_news, self._patience = time.monotonic(), _SECONDS_OF_SILENCE

    def explain_silence(self, advice: str) -> None:
        if time.monotonic() - self._last_news > self._patience:
            say(self.console, f"No run has made progress for {self._patience:g} s: {advice}")
            self._patience *= 4

    def ended(self, run: StoredRun, failed: bool) -> None:
        self._num_ended += 1
        self.reached({checkpoint_name(run): run.steps})
        if not self.console.is_terminal:
            outcome = "failed" if failed else "done"
            line = f"{self._num_ended}/{len(self._steps)} {outcome}: {run.label}"
            say(self.console, line)
