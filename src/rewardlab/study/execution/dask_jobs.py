"""Submits jobs to Dask, whose worker hands each to a process of its own, as a thread does."""

import multiprocessing
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from rewardlab.core.errors import InputError
from rewardlab.study.execution.processes import Submit, perform


def submitter(client: Any) -> Submit:
    executor, release = client.get_executor(pure=False), version("rewardlab")
    return lambda job, environment: executor.submit(_perform_on_worker, job, environment, release)


def _perform_on_worker(job: bytes, environment: Mapping[str, str], release: str) -> Any:
    from distributed import Reschedule, get_worker

    if (own := version("rewardlab")) != release:
        raise InputError(
            f"the worker has rewardlab {own}, but this command has {release}; install the same "
            "release on both"
        )
    # Dask's workers are daemons, which may not have children. Ours ends with its parent anyway.
    multiprocessing.current_process().daemon = False
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def check_is_wanted() -> None:
        """Dask cannot stop a task, but marks it when its client or the scheduler has gone."""
        if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
            raise Reschedule

    return perform(job, environment, check_is_wanted)
