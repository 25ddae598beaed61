"""Runs on all cores, with a progress display."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import loky
from loky.backend import get_context
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from rewardlab.errors import InputError
from rewardlab.study import worker
from rewardlab.study.runs import Run
from rewardlab.study.store import Store
from rewardlab.usercode import UserCodeError


@contextmanager
def training(
    runs: Sequence[Run], store: Store, setup: worker.Setup, workers: int | None
) -> Iterator[Callable[[Console], dict[str, str]]]:
    """Start the runs that are not yet stored.

    Gives a function that waits for them, and returns the cause of each failure by run folder.
    Even a single worker is a process of its own, whose threads can be fixed before NumPy loads.
    """
    pending = [run for run in runs if not store.is_finished(run)]
    if not pending:
        yield lambda console: {}
        return
    jobs, batched = setup.placement.jobs(pending), setup.placement.batched
    workers = min(workers or loky.cpu_count(), len(jobs))
    news = get_context().Queue()  # which never blocks, though nobody reads it during the audit
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=worker.start,
        initargs=(news, os.getpid()),
        env=worker.worker_environment(),
    )

    def submit(job: list[int]) -> Future:
        shared = store.folder.absolute(), setup
        if pending[job[0]].condition in batched:
            return pool.submit(worker.execute_together, {at: pending[at] for at in job}, *shared)
        return pool.submit(worker.execute, job[0], pending[job[0]], *shared)

    def finish(console: Console) -> dict[str, str]:
        on_gpu, stored = sum(run.condition in batched for run in pending), len(runs) - len(pending)
        how = f"{on_gpu} of them in batches on the GPU" if on_gpu else f"{workers} at a time"
        console.print(
            f"Training {len(pending)} runs, {how}" + f"; {stored} are already stored" * bool(stored)
        )
        with _Display(pending, console) as display:
            return _follow(futures, pending, news, display)

    try:
        futures = {submit(job): job for job in jobs}
        yield finish
    finally:
        pool.shutdown(kill_workers=True)


def _follow(
    futures: dict[Future, list[int]], runs: Sequence[Run], news: Any, display: "_Display"
) -> dict[str, str]:
    failures = {}
    while futures:
        ended, _ = wait(futures, timeout=0.2, return_when="FIRST_COMPLETED")
        while not news.empty():
            display.trained(*news.get())
        for future in sorted(ended, key=futures.__getitem__):
            for index in futures.pop(future):
                error = future.exception() or (future.result() or {}).get(index)
                if error:
                    failures[runs[index].folder] = _cause(runs[index], error)
                display.ended(index, failed=error is not None)
    return failures


def _cause(run: Run, error: BaseException) -> str:
    """Bad input would stop the other runs too, so it stops the study."""
    if isinstance(error, UserCodeError):
        return str(error)
    if isinstance(error, InputError):
        raise InputError(f"design {run.label}: {error}")
    return " ".join(f"{type(error).__name__}: {error}".split())


class _Display(Progress):
    """One bar of steps on a terminal; a line per run anywhere else."""

    def __init__(self, runs: Sequence[Run], console: Console) -> None:
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._runs = runs
        self._steps = [0] * len(runs)
        self._num_ended = 0
        self._bar = self.add_task("Compiling", total=sum(run.learner.steps for run in runs))

    def trained(self, index: int, steps: int) -> None:
        steps = max(steps, self._steps[index])  # news can come after the run's end
        description = f"{self._num_ended}/{len(self._runs)} runs"
        self.update(self._bar, advance=steps - self._steps[index], description=description)
        self._steps[index] = steps

    def ended(self, index: int, failed: bool) -> None:
        run = self._runs[index]
        self._num_ended += 1
        self.trained(index, run.learner.steps)
        if not self.console.is_terminal:
            outcome = "failed" if failed else "done"
            line = f"{self._num_ended}/{len(self._runs)} {outcome}: {run.label}"
            self.console.print(line, markup=False, emoji=False, soft_wrap=True)
