"""Jobs run in a process of their own, on this machine and on a cluster alike.

Only there can the number of threads be fixed before NumPy loads, and a crash takes nothing with it.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import loky

from rewardlab.core.file_watch import install_hook
from rewardlab.core.stopping import is_forced, stopping_cleanly, uninterrupted

# Takes a pickled function of no arguments, and the environment to run it in.
Submit = Callable[[bytes, Mapping[str, str]], Future]

ATTEMPTS = 5
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_CLOSE = 30  # for a stopped job's environments, after which its process is killed
_MOST_IDLE_SECONDS = 60  # a cluster's worker outlasts the study
_own = threading.local()


class WorkerDied(Exception):
    pass


class _Process:
    """A worker process. It keeps the code that it has loaded and the levels that it has built."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        _hold_back_ctrl_c()
        # loky replaces a worker that has grown by 300 MB, between jobs, which loses nothing.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        heeded, self._stop_requests = multiprocessing.Pipe(duplex=False)
        self._pool = loky.ProcessPoolExecutor(
            1,
            timeout=_MOST_IDLE_SECONDS,
            initializer=_start,
            initargs=(watched, heeded),
            env=environment,
        )
        self._job: Future | None = None

    def submit(self, job: bytes) -> Future:
        self._job = future = self._pool.submit(_call, job)
        return future

    def stop(self) -> None:
        """Let a running job close its environments. Then kill the process and its descendants."""
        if self._job and not self._job.done():
            self._stop_requests.send_bytes(b"")
            deadline = time.monotonic() + _SECONDS_TO_CLOSE
            while not (self._job.done() or is_forced()) and time.monotonic() < deadline:
                wait([self._job], _SECONDS_BETWEEN_LOOKS)
        self._pool.shutdown(kill_workers=True)
        self._lifeline.close()
        self._stop_requests.close()


def _hold_back_ctrl_c() -> None:
    """A child inherits this thread's mask, which protects it until `_start` has run."""
    if hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # starting it later would lift the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _start(lifeline: Any, stop_requests: Any) -> None:
    os.dup2(2, 1)  # what users' code prints must not end up in the parent's JSON
    # The parent handles Ctrl-C. An environment's subprocess would inherit SIG_IGN or a mask.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_stop_on_request, args=(stop_requests,), daemon=True).start()
    # If the parent is killed, nobody is left to want the results.
    if sys.platform == "linux":
        import fcntl

        # The kernel kills it when the pipe closes, as no thread runs while C code holds the GIL.
        with suppress(OSError):  # a sandbox may lack this, and then the thread must do
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=_exit_with, args=(lifeline,), daemon=True).start()


def _stop_on_request(stop_requests: Any) -> None:
    with suppress(EOFError, OSError):
        stop_requests.recv_bytes()
        if hasattr(signal, "pthread_kill"):  # which also wakes the job from a blocking call
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            signal.raise_signal(signal.SIGTERM)


def _exit_with(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _call(job: bytes) -> Any:
    install_hook()  # as unpickling imports the user's modules, which may read data
    with stopping_cleanly():
        return pickle.loads(job)()


def perform(job: bytes, environment: Mapping[str, str], check: Callable[[], None]) -> Any:
    """Run a job in this thread's process, which is replaced if it dies.

    `check` raises to stop it.
    """
    if getattr(_own, "process", None) and _own.process.environment != environment:
        _stop_own()
    for _ in range(ATTEMPTS):
        check()
        _own.process = getattr(_own, "process", None) or _Process(environment)
        try:
            future = _own.process.submit(job)
            while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
                check()
            return future.result()
        except (BrokenProcessPool, KeyboardInterrupt):  # the second, if it was sent SIGTERM
            _stop_own()
        except BaseException:
            _stop_own()
            raise
    raise WorkerDied(
        f"its process died {ATTEMPTS} times; look for a crash in the task's code, or a lack of "
        "memory"
    )


def _stop_own() -> None:
    _own.process.stop()
    _own.process = None


@contextmanager
def local_workers(count: int) -> Iterator[Submit]:
    is_over, processes = threading.Event(), {}

    def check() -> None:
        if is_over.is_set():
            raise CancelledError

    def work(job: bytes, environment: Mapping[str, str]) -> Any:
        try:
            return perform(job, environment, check)
        finally:
            processes[threading.get_ident()] = getattr(_own, "process", None)

    threads = ThreadPoolExecutor(count)
    try:
        yield lambda job, environment: threads.submit(work, job, environment)
    finally:
        with uninterrupted():
            is_over.set()
            threads.shutdown(cancel_futures=True)
            for process in filter(None, processes.values()):
                process.stop()
