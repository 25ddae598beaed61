"""Dask workers as jobs of Grid Engine or Slurm, kept up for as long as there are runs."""

import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes
from dask_jobqueue import SGECluster, SLURMCluster
from distributed import Client, Security
from distributed.core import Status

from rewardlab.core.errors import InputError
from rewardlab.study.execution.dask_jobs import submitter
from rewardlab.study.execution.job_options import JobRequest
from rewardlab.study.execution.processes import Submit
from rewardlab.study.storage.store import CLUSTER_LOGS, Store

_SECONDS_BETWEEN_LOOKS = 5
_SECONDS_TO_LIST = 30
_MOST_FALSE_STARTS = 3  # for each job
# Grid Engine passes none.
_PASSED_ON = ("PYTHONPATH", "LD_LIBRARY_PATH", "REWARDLAB_CACHE", "WANDB_MODE")
# With the dashboard off Dask still serves pages, on every interface unless it is told otherwise.
_NO_PAGES = "127.0.0.1:0"
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    # Each job that reaches its wall time counts against the run that it had.
    "distributed.scheduler.allowed-failures": 50,
    "distributed.scheduler.worker-saturation": 1.0,
}
_CLUSTERS = {"sge": SGECluster, "slurm": SLURMCluster}
_LISTINGS = {"sge": ["qstat"], "slurm": ["squeue", "--me", "--all", "--noheader", "--format=%i"]}


def _quoted(text: str | Path) -> str:
    """Quote text for a job script, and refuse a line break.

    Schedulers read directives from any line of a script, quoted or not.
    """
    if not str(text).isprintable():
        raise InputError(
            f"{str(text)!r} cannot be written into a job script, as it has a line break"
        )
    return shlex.quote(str(text))


def job_settings(request: JobRequest, folder: Path, keys: Path) -> dict[str, Any]:
    """Return the settings of a job. dask-jobqueue quotes nothing, so every path is quoted here."""
    options, is_sge = request.options, request.system == "sge"
    size = options.memory.upper().replace("IB", "").removesuffix("B")
    megabytes = parse_bytes(f"{size}iB") >> 20
    directives = ["-o /dev/null", *options.directives]
    if is_sge:
        directives += ["-S /bin/bash", f"-l mem_free={megabytes}M"]
    if request.wants_gpu:
        directives.append("-l gpu=1" if is_sge else "--gres=gpu:1")
    prologue = [
        f'exec >>{_quoted(folder / CLUSTER_LOGS)}/"job-${{JOB_ID:-$SLURM_JOB_ID}}.log" 2>&1',
        "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
        *(
            f"export {name}={_quoted(os.environ[name])}"
            for name in _PASSED_ON
            if name in os.environ
        ),
    ]
    tls = ["--protocol", "tls://"]
    for flag, name in (("ca-file", "certificate"), ("cert", "certificate"), ("key", "key")):
        tls += [f"--tls-{flag}", _quoted(keys / name)]
    return {
        "job_name": "rewardlab",
        "queue": options.queue,
        "memory": f"{megabytes}MiB",
        "walltime": options.walltime,
        "interface": options.interface,
        "cores": 1,
        "processes": 1,
        "nanny": False,  # a job that has lost its worker is replaced whole
        "python": f"exec {_quoted(sys.executable)} -P",
        "job_extra_directives": [*_configured(request, "job-extra-directives"), *directives],
        "job_script_prologue": [*prologue, *_configured(request, "job-script-prologue")],
        "worker_extra_args": [*tls, "--no-dashboard", "--dashboard-address", _NO_PAGES],
    }


def _configured(request: JobRequest, key: str) -> list[str]:
    """Return a site's own lines, from Dask's `jobqueue.yaml`."""
    return dask.config.get(f"jobqueue.{request.system}.{key}", None) or []


def _credentials(keys: Path) -> Security:
    made = Security.temporary()
    (keys / "certificate").write_text(made.tls_ca_file)
    (keys / "key").write_text(made.tls_worker_key)
    roles = ("scheduler", "client", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=str(keys / "certificate"),
        **{f"tls_{role}_cert": str(keys / "certificate") for role in roles},
        **{f"tls_{role}_key": str(keys / "key") for role in roles},
    )


def _cluster(request: JobRequest, folder: Path, keys: Path) -> Any:
    kind = _CLUSTERS[request.system]

    class Job(kind.job_cls):  # type: ignore[name-defined]
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            """`job_settings` has the flags for TLS already, with their paths quoted."""
            super().__init__(*arguments, **settings | {"security": None, "protocol": None})

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # or closing the cluster fails one of Dask's assertions

    return kind(
        job_cls=Job,
        security=_credentials(keys),
        scheduler_options={"dashboard": False, "dashboard_address": _NO_PAGES},
        silence_logs=logging.CRITICAL,
        **job_settings(request, folder, keys),
    )


@contextmanager
def queued_workers(request: JobRequest, num_jobs: int, store: Store) -> Iterator[Submit]:
    folder = store.folder.absolute()
    (folder / CLUSTER_LOGS).mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        # Workers can reach this folder, and only its owner can read it.
        keys = stack.enter_context(
            tempfile.TemporaryDirectory(prefix=".keys-", dir=folder / CLUSTER_LOGS)
        )
        try:
            cluster = stack.enter_context(_cluster(request, folder, Path(keys)))
        except ValueError as error:
            raise InputError(f"cluster {request.system}: {' '.join(str(error).split())}") from None
        client = stack.enter_context(Client(cluster, set_as_default=False))
        keeper = _Keeper(cluster, request, num_jobs, folder / CLUSTER_LOGS)
        keeper.top_up()
        stack.callback(keeper.stop)
        keeper.start()
        yield keeper.watching(submitter(client))
        if keeper.failure:
            raise keeper.failure


class _Keeper(threading.Thread):
    """Replaces lost jobs and cancels spare ones.

    Dask's own scaling never learns of a job that ends before its worker has connected.
    """

    def __init__(self, cluster: Any, request: JobRequest, num_jobs: int, logs: Path) -> None:
        super().__init__(daemon=True)
        self._cluster, self._request, self._logs = cluster, request, logs
        self._num_jobs = num_jobs
        self._ended: list[Future] = []
        self._futures: list[Future] = []
        self._false_starts = 0
        self.failure: InputError | None = None
        self._is_over = threading.Event()

    def watching(self, submit: Submit) -> Submit:
        def submit_and_note(job: bytes, environment: Mapping[str, str]) -> Future:
            self._futures.append(future := submit(job, environment))
            future.add_done_callback(self._ended.append)
            return future

        return submit_and_note

    @property
    def _wanted(self) -> int:
        return min(self._request.options.jobs, self._num_jobs - len(self._ended))

    def top_up(self) -> None:
        async def submit() -> None:
            self._cluster.scale(jobs=max(self._wanted, len(self._cluster.worker_spec)))
            await self._cluster

        try:
            self._cluster.sync(submit)
        except RuntimeError as error:
            said = " ".join(str(error).rpartition("stderr:")[2].split())
            raise InputError(f"cluster {self._request.system}: a job was refused: {said}") from None

    def run(self) -> None:
        while not self._is_over.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                self._tend()
            except InputError as error:
                if not self._cluster.scheduler.workers:
                    self.failure = error
                    for future in self._futures:
                        future.cancel()
                    return

    def _tend(self) -> None:
        jobs = {name: job.job_id for name, job in list(self._cluster.workers.items())}
        try:
            command = _LISTINGS[self._request.system]
            listing = subprocess.run(
                command, capture_output=True, text=True, timeout=_SECONDS_TO_LIST
            )
        except subprocess.TimeoutExpired:
            return
        if listing.returncode:
            return
        # Grid Engine keeps a job that could not start, in a state with an E.
        listed = re.findall(r"^\s*(\d+)\b(?!.*\sE\w*qw\s)", listing.stdout, re.MULTILINE)
        lost = [name for name, job_id in jobs.items() if job_id not in listed]
        workers = list(self._cluster.scheduler.workers.values())
        busy = {worker.name for worker in workers if worker.processing}
        connected = {worker.name for worker in workers}
        spare = sorted(jobs.keys() - busy - {*lost}, key=connected.__contains__)
        surplus = spare[: max(0, len(jobs) - len(lost) - self._wanted)]
        has_had_worker = self._cluster.scheduler.total_nthreads_history[1:]
        if not has_had_worker:
            self._false_starts += len(lost)
        if lost or surplus:
            self._cluster.sync(self._cluster.scale_down, lost + surplus)
        if self._false_starts >= _MOST_FALSE_STARTS * self._wanted > 0:
            raise InputError(f"every job ended before it connected; see the logs in {self._logs}")
        self.top_up()

    def stop(self) -> None:
        self._is_over.set()
        self.join()
