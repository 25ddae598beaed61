"""What happens inside a worker process: one run at a time, on one thread."""

import os
import random
import signal
import threading
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rewardlab.compiling import cache_folder
from rewardlab.learn.episodes import Score
from rewardlab.study.runs import Run, TaskSpec
from rewardlab.study.store import Store
from rewardlab.study.tracking import Tracking
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.loading import load_task, read_task_file
from rewardlab.tasks.task import Task
from rewardlab.usercode import Sources, using

_SECONDS_BETWEEN_NEWS = 0.2
_news: Any = None


@dataclass(frozen=True)
class Setup:
    """What a worker needs besides its run. None of it is stored."""

    sources: Sources
    tracking: Tracking
    gpu: bool = False  # whether JAX may use one, if it finds one


def worker_environment(gpu: bool = False) -> dict[str, str]:
    """Must be in force before NumPy and JAX load. The number of threads changes float results."""
    threads = ("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*threads, "VECLIB_MAXIMUM_THREADS"), "1") | {
        "JAX_PLATFORMS": "" if gpu else "cpu",
        "JAX_ENABLE_X64": "0",
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # JAX locks its cache against other workers only if it has a size limit.
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(500_000_000),
    }


def start(news: Any, parent: int) -> None:
    global _news
    _news = news
    os.dup2(2, 1)  # what users' code prints must not end up in the parent's JSON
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
    text = (
        read_task_file(Store(folder).table_path(spec.table_sha256)) if spec.table_sha256 else None
    )
    return load_task(spec.id, spec.options, text)


def execute(index: int, run: Run, folder: Path, setup: Setup) -> None:
    """Train and save one run, sending (index, steps so far) to the parent now and then."""
    # Imported here because the parent imports this module too, and has no use for JAX.
    from rewardlab.learn.ppo import train

    started = last_news = time.perf_counter()

    def on_update(step: int, score: Score, batch: Batch) -> None:
        nonlocal last_news
        track(step, score, batch)
        if time.perf_counter() - last_news > _SECONDS_BETWEEN_NEWS:
            last_news = time.perf_counter()
            _news.put((index, step))

    with using(setup.sources):
        run.check_code()
        task = _task(run.task.model_dump_json(), folder)
        if not task.compiled:
            _task.cache_clear()  # its environments could carry something into the next run
        # Only users' code can draw from these, and then it should repeat too.
        random.seed(run.seed)
        np.random.seed(run.seed)  # noqa: NPY002
        with setup.tracking.following(run, task, folder) as track:
            training = train(run.problem(task), run.learner, run.evaluations, run.seed, on_update)
    seconds = time.perf_counter() - started
    Store(folder).save(run, training.curve, training.evaluations, training.weights, seconds)
