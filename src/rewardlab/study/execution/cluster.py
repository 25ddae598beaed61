"""Jobs on a Dask cluster: one that exists, or one that Grid Engine or Slurm starts."""

import ipaddress
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from rewardlab.core.errors import InputError, at, cause_of
from rewardlab.core.settings import Settings
from rewardlab.study.execution.dask_jobs import submitter
from rewardlab.study.execution.job_options import JobOptions, JobRequest
from rewardlab.study.execution.processes import Submit
from rewardlab.study.storage.store import Store

SUBMITTERS = {"sge": "qsub", "slurm": "sbatch"}
_SECONDS_TO_CONNECT = 10


class _AddressOptions(Settings):
    tls: bool = True


@dataclass(frozen=True)
class JobQueue(JobRequest):
    waits_for = (
        "the jobs may still be queued; check qstat or squeue, and cluster-logs in the results "
        "folder"
    )

    def describe(self, num_jobs: int) -> str:
        return f"in {min(num_jobs, self.options.jobs)} {self.system} jobs, once they start"

    def start(self, num_jobs: int, store: Store) -> AbstractContextManager[Submit]:
        from rewardlab.study.execution.job_queue import queued_workers

        return queued_workers(self, num_jobs, store)


@dataclass(frozen=True)
class DaskScheduler:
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
) -> JobQueue | DaskScheduler | None:
    if cluster is None:
        if options:
            raise InputError(
                f"{min(options)} is an option of a cluster; give --cluster too, or leave it out"
            )
        return None
    with at(f"cluster {cluster}"):
        if not all(map(find_spec, ("distributed", "dask_jobqueue", "cryptography"))):
            raise InputError("clusters need an extra: pip install '.[cluster]'")
        if (system := cluster.lower()) not in SUBMITTERS:
            return _address(cluster, options, workers)
        if "tls" in options:
            raise InputError(
                "these jobs always connect over TLS; leave out --no-tls, which is only for an "
                "address"
            )
        checked = JobOptions.checked({**options, **({"jobs": workers} if workers else {})})
        if not shutil.which(SUBMITTERS[system]):
            raise InputError(f"{SUBMITTERS[system]} was not found; run this on a login node")
        return JobQueue(system, checked, wants_gpu)


def _address(text: str, options: Mapping[str, Any], workers: int | None) -> DaskScheduler:
    if not re.fullmatch(r"((tcp|tls)://)?(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}", text):
        raise InputError("a cluster must be sge, slurm or an address such as tls://host:8786")
    if name := min(
        options.keys() & JobOptions.model_fields, default="workers" if workers else None
    ):
        raise InputError(
            f"{name} is for sge and slurm; leave it out, as this cluster has its workers already"
        )
    parts = urlsplit(text if "://" in text else f"tcp://{text}")
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(parts.hostname or "").is_loopback
    if parts.scheme != "tls" and not is_local and _AddressOptions.checked(options).tls:
        raise InputError("others could read or alter this connection; use tls://, or give --no-tls")
    return DaskScheduler(parts.geturl())
