"""What happens inside a worker process: one run or one batch of seeds at a time."""

import math
import os
import random
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardlab.compiling import cache_folder
from rewardlab.learn.episodes import Score
from rewardlab.study.devices import GPU_ENVIRONMENT, Placement
from rewardlab.study.runs import Run, TaskSpec
from rewardlab.study.store import Store
from rewardlab.study.tracking import Tracking
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.loading import load_task, read_task_file
from rewardlab.tasks.task import Task
from rewardlab.usercode import Sources, using

if TYPE_CHECKING:
    from rewardlab.learn.experience import Experience
    from rewardlab.learn.ppo import Trainer

_SECONDS_BETWEEN_NEWS = 0.2
_news: Any = None


@dataclass(frozen=True)
class Setup:
    """What a worker needs besides its run. None of it is stored."""

    sources: Sources
    tracking: Tracking
    placement: Placement = field(default_factory=Placement)


def worker_environment() -> dict[str, str]:
    """Must be in force before NumPy and JAX load. The number of threads changes float results."""
    threads = ("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*threads, "VECLIB_MAXIMUM_THREADS"), "1") | {
        # Otherwise glibc hands each rollout's arrays back, and faults their pages in again.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**27),
        **GPU_ENVIRONMENT,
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
def _tasks(specs_json: tuple[str, ...], folder: Path) -> list[Task]:
    """Kept between runs, so that they share the levels built so far."""
    return [_task(TaskSpec.model_validate_json(each), folder) for each in specs_json]


def _task(spec: TaskSpec, folder: Path) -> Task:
    text = (
        read_task_file(Store(folder).table_path(spec.table_sha256)) if spec.table_sha256 else None
    )
    return load_task(spec.id, spec.options, text)


def execute(index: int, run: Run, folder: Path, setup: Setup) -> None:
    """Train and save one run on the CPU."""
    from rewardlab.learn.ppo import train

    with using(setup.sources), _training(index, run, folder, setup, "cpu") as trainer:
        train(trainer)


def execute_together(runs: dict[int, Run], folder: Path, setup: Setup) -> dict[int, Exception]:
    """Train and save seeds of one condition, with their updates batched. Returns what failed."""
    from rewardlab.learn.gpu.update import BatchedUpdater

    indices, networks = list(runs), {}
    failures: dict[int, Exception] = {}

    def course(place: int, run: Run) -> Generator["Experience", None, None]:
        with _training(indices[place], run, folder, setup, "gpu") as trainer:
            networks[place] = trainer.network
            for experience in trainer.experiences():
                # The other seeds run meanwhile, and users' code may draw from these in each.
                generators = random.getstate(), np.random.get_state()  # noqa: NPY002
                yield experience
                random.setstate(generators[0])
                np.random.set_state(generators[1])  # noqa: NPY002

    def advance() -> dict[int, "Experience"]:
        experiences = {}
        for place, each in enumerate(courses):
            try:
                if experience := next(each, None):
                    experiences[place] = experience
            except Exception as error:
                failures[indices[place]] = error
        return experiences

    with using(setup.sources), ExitStack() as stack:
        courses = [stack.enter_context(closing(course(*each))) for each in enumerate(runs.values())]
        if experiences := advance():
            update = BatchedUpdater(networks, runs[indices[0]].learner, setup.placement.platform)
        while experiences:
            update(experiences)
            experiences = advance()
    return failures


@contextmanager
def _training(index: int, run: Run, folder: Path, setup: Setup, device: str) -> Iterator["Trainer"]:
    """Sends (index, steps so far) to the parent now and then, and saves the run at the end."""
    # Imported here because the parent imports this module too, and has no use for the learner.
    from rewardlab.learn.ppo import Trainer

    started, last_news = time.perf_counter(), -math.inf

    def on_update(step: int, score: Score, batch: Batch) -> None:
        nonlocal last_news
        track(step, score, batch)
        if time.perf_counter() - last_news > _SECONDS_BETWEEN_NEWS:
            last_news = time.perf_counter()
            _news.put((index, step))

    run.check_code()
    tasks = _tasks(tuple(spec.model_dump_json() for spec in run.tasks), folder)
    if not all(task.compiled for task in tasks):
        _tasks.cache_clear()  # their environments could carry something into the next run
    # Only users' code can draw from these, and then it should repeat too.
    random.seed(run.seed)
    np.random.seed(run.seed)  # noqa: NPY002
    with setup.tracking.following(run, tasks[-1], folder) as track:
        trainer = Trainer(run.problem(tasks), run.learner, run.evaluations, run.seed, on_update)
        yield trainer
    Store(folder).save(run, trainer.result(), time.perf_counter() - started, device)
