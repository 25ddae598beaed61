"""Jobs on a Dask cluster: one that exists, or one of Grid Engine's or Slurm's made for the study.

A Dask worker only hands each job to a process of its own, just as a local thread does.
"""

import ipaddress
import multiprocessing
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from rewardlab.core.errors import InputError, at, cause_of
from rewardlab.core.validation import Settings, Whole
from rewardlab.study.execution.processes import Submit, perform
from rewardlab.study.storage.store import Store

SUBMITTERS = {"sge": "qsub", "slurm": "sbatch"}
_DEFAULT_JOBS = 20
_SECONDS_TO_CONNECT = 10
_Word = Annotated[str, Field(pattern=r"^[\w.][\w.@,:+-]*$")]


class JobOptions(Settings):
    """What goes into a job script, so that none of it can be a command."""

    queue: _Word | None = None
    memory: str = Field("2GB", pattern=r"^(?i)[1-9]\d{0,5}(\.\d+)? ?[MGT](i?B)?$")
    walltime: str = Field("04:00:00", pattern=r"^\d{1,4}:[0-5]\d:[0-5]\d$")
    interface: _Word | None = None
    directives: list[Annotated[str, Field(pattern=r"^-[ -~]+$")]] = Field(default_factory=list)
    jobs: Whole = Field(_DEFAULT_JOBS, ge=1, le=10_000)


class _AddressOptions(Settings):
    tls: bool = True


@dataclass(frozen=True)
class Batch:
    system: str
    options: JobOptions
    wants_gpu: bool
    waits_for = "the jobs may still be queued; see qstat or squeue, and cluster-logs in the results"

    def describe(self, num_jobs: int) -> str:
        return f"in {min(num_jobs, self.options.jobs)} {self.system} jobs, once they start"

    def start(self, num_jobs: int, store: Store) -> AbstractContextManager[Submit]:
        from rewardlab.study.execution.batch import batch_workers

        return batch_workers(self, num_jobs, store)


@dataclass(frozen=True)
class Address:
    address: str
    waits_for = "check that the scheduler has workers, and that they are free"

    def describe(self, num_jobs: int) -> str:
        return f"on the workers of {self.address}"

    @contextmanager
    def start(self, num_jobs: int, store: Store) -> Iterator[Submit]:
        from distributed import Client

        try:
            client = Client(self.address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"cluster {self.address}: {cause_of(error):.300}") from None
        with client:
            yield submitter(client)


def choose_cluster(
    cluster: str | None, options: Mapping[str, Any], workers: int | None, wants_gpu: bool
) -> Batch | Address | None:
    if cluster is None:
        for name in options:
            raise InputError(f"{name} is an option of a cluster, and none is given")
        return None
    with at(f"cluster {cluster}"):
        if not all(map(find_spec, ("distributed", "dask_jobqueue", "cryptography"))):
            raise InputError("it needs an extra: pip install '.[cluster]'")
        if (system := cluster.lower()) not in SUBMITTERS:
            return _address(cluster, options, workers)
        if "tls" in options:
            raise InputError("its connections are always protected; --no-tls is for an address")
        checked = JobOptions.checked({**options, **({"jobs": workers} if workers else {})})
        if not shutil.which(SUBMITTERS[system]):
            raise InputError(f"{SUBMITTERS[system]} was not found; run this on a login node")
        return Batch(system, checked, wants_gpu)


def _address(text: str, options: Mapping[str, Any], workers: int | None) -> Address:
    if not re.fullmatch(r"((tcp|tls)://)?(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}", text):
        raise InputError("it is neither sge, slurm nor an address such as tls://host:8786")
    for name in [*options.keys() & JobOptions.model_fields, *["workers"] * bool(workers)]:
        raise InputError(f"{name} is for sge and slurm; this cluster has its workers already")
    parts = urlsplit(text if "://" in text else f"tcp://{text}")
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(parts.hostname or "").is_loopback
    if parts.scheme != "tls" and not is_local and _AddressOptions.checked(options).tls:
        raise InputError("others could read or alter this connection; use tls://, or give --no-tls")
    return Address(parts.geturl())


def submitter(client: Any) -> Submit:
    executor, release = client.get_executor(pure=False), version("rewardlab")
    return lambda job, environment: executor.submit(_perform_on_worker, job, environment, release)


def _perform_on_worker(job: bytes, environment: Mapping[str, str], release: str) -> Any:
    from distributed import Reschedule, get_worker

    if (own := version("rewardlab")) != release:
        raise InputError(f"the worker has rewardlab {own}, and this command {release}")
    # Dask's workers are daemons, which may not have children. Ours ends with its parent anyway.
    multiprocessing.current_process().daemon = False
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def check_is_wanted() -> None:
        """Dask cannot stop a task, but marks it when its client or the scheduler has gone."""
        if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
            raise Reschedule

    return perform(job, environment, check_is_wanted)
