"""Runs on all cores, with a progress display."""

import os
from collections.abc import Sequence
from concurrent.futures import wait

import loky
from loky.backend import get_context
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from rewardlab.errors import InputError
from rewardlab.study import worker
from rewardlab.study.runs import Run
from rewardlab.study.store import Store
from rewardlab.usercode import UserCodeError


def train_runs(
    runs: Sequence[Run], store: Store, setup: worker.Setup, workers: int | None, console: Console
) -> dict[str, str]:
    """Train the runs that are not yet stored. Returns the cause of each failure, by run folder.

    Even a single worker is a process of its own, whose threads can be fixed before JAX starts.
    """
    pending = [run for run in runs if not store.is_finished(run)]
    if not pending:
        return {}
    workers = min(workers or loky.cpu_count(), len(pending))
    stored = f"; {len(runs) - len(pending)} are already stored" if len(pending) < len(runs) else ""
    console.print(f"Training {len(pending)} runs, {workers} at a time{stored}")
    news = get_context().SimpleQueue()
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=worker.start,
        initargs=(news, os.getpid()),
        env=worker.worker_environment(setup.gpu),
    )
    failures = {}
    try:
        futures = {
            pool.submit(worker.execute, index, run, store.folder.absolute(), setup): index
            for index, run in enumerate(pending)
        }
        with _Display(pending, console) as display:
            while futures:
                ended, _ = wait(futures, timeout=0.2, return_when="FIRST_COMPLETED")
                while not news.empty():
                    display.trained(*news.get())
                for future in ended:
                    index, error = futures.pop(future), future.exception()
                    run = pending[index]
                    if isinstance(error, UserCodeError):
                        failures[run.folder] = str(error)
                    elif isinstance(error, InputError):
                        raise InputError(f"design {run.label}: {error}")
                    elif error:
                        failures[run.folder] = " ".join(f"{type(error).__name__}: {error}".split())
                    display.ended(index, failed=error is not None)
    finally:
        pool.shutdown(kill_workers=True)
    return failures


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
