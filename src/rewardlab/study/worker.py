"""What happens inside a worker process: one run at a time, on one thread."""

import os
import signal
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from rewardlab.compiling import cache_folder
from rewardlab.study.runs import Run, TaskSpec
from rewardlab.study.store import Store
from rewardlab.tasks.loading import load_task, read_table
from rewardlab.tasks.task import Task

_SECONDS_BETWEEN_NEWS = 0.2
_news: Any = None


def worker_environment() -> dict[str, str]:
    """Must be in force before NumPy and JAX load. The number of threads changes float results."""
    threads = ("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*threads, "VECLIB_MAXIMUM_THREADS"), "1") | {
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_X64": "0",
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # JAX locks its cache against other workers only if it has a size limit.
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(500_000_000),
    }


def start(news: Any, parent: int) -> None:
    global _news
    _news = news
    # The parent handles Ctrl-C. If it is killed instead, nobody is left to want the results.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@lru_cache(maxsize=1)
def _task(spec_json: str, folder: Path) -> Task:
    """Kept between runs, so that they share the levels built so far."""
    spec = TaskSpec.model_validate_json(spec_json)
    text = read_table(Store(folder).table_path(spec.table_sha256)) if spec.table_sha256 else None
    return load_task(spec.id, spec.options, text)


def execute(index: int, run: Run, folder: Path) -> None:
    """Train and save one run, sending (index, steps so far) to the parent now and then."""
    # Imported here because the parent imports this module too, and has no use for JAX.
    from rewardlab.learn.ppo import train

    started = last_news = time.perf_counter()

    def on_update(step: int) -> None:
        nonlocal last_news
        if time.perf_counter() - last_news > _SECONDS_BETWEEN_NEWS:
            last_news = time.perf_counter()
            _news.put((index, step))

    problem = run.problem(_task(run.task.model_dump_json(), folder))
    training = train(problem, run.learner, run.evaluations, run.seed, on_update)
    seconds = time.perf_counter() - started
    Store(folder).save(run, training.curve, training.evaluations, training.weights, seconds)
