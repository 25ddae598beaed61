"""Trains runs and returns their scores. It makes no audit and no report."""

from collections.abc import Callable, Sequence

from rich.console import Console

from rewardlab.study.execution.runner import Workers, run_jobs, say_reuse
from rewardlab.study.execution.worker import WorkerSetup, training_jobs
from rewardlab.study.results.scores import Scores, stored_scores
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.store import Store


def train(
    runs: Sequence[Run],
    store: Store,
    setup: WorkerSetup,
    workers: Workers,
    console: Console | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Scores:
    """Train those of the runs that `store` lacks. The caller must have claimed that folder."""
    pending = [run for run in runs if not store.is_finished(run)]
    console = console or Console(quiet=True)
    remark = say_reuse(console, runs, store)
    if on_gpu := sum(run.condition in setup.placement.batched for run in pending):
        remark = f", {on_gpu} of them in batches on a GPU{remark}"
    jobs = training_jobs(pending, store, setup)
    return stored_scores(runs, store, run_jobs(jobs, store, workers, console, remark, meanwhile))
