"""Training inside a worker process: one run, or one batch of seeds for a GPU."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewardlab.core.bindings import apply_bindings
from rewardlab.core.data_files import (
    DataFiles,
    data_files_of,
    edited_files,
    merged,
    watch_named_files,
)
from rewardlab.core.errors import CannotResume, cause_of
from rewardlab.core.file_watch import FileWatch, watching_files
from rewardlab.core.fingerprints import state_digest
from rewardlab.core.generators import global_states, seed_global_generators, set_global_states
from rewardlab.core.stopping import check_not_stopped
from rewardlab.core.usercode import Sources, UserCodeError, is_reference, resolve, using
from rewardlab.study.execution.devices import Placement
from rewardlab.study.execution.runner import Job
from rewardlab.study.execution.tracking import Tracking
from rewardlab.study.spec.runs import Run, TaskSpec
from rewardlab.study.storage.agents import agent_file
from rewardlab.study.storage.checkpoints import Checkpoint, holding
from rewardlab.study.storage.store import AGENT, DATA_FILES, Store
from rewardlab.study.storage.tables import run_tables
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import Task

if TYPE_CHECKING:
    from rewardlab.learn.ppo.experience import Experience
    from rewardlab.learn.trainer import Trainer

_KEEPS_STATE = "lacks what the task's or the reward's own code remembers"


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker needs besides its run. None of it is stored."""

    sources: Sources = field(default_factory=Sources)
    tracking: Tracking = field(default_factory=Tracking)
    placement: Placement = field(default_factory=Placement)
    # Whether each task was compiled when the study was planned.
    compiled: Mapping[str, bool] = field(default_factory=dict)
    working_folder: Path = field(default_factory=Path.cwd)


def training_jobs(runs: Sequence[Run], store: Store, setup: WorkerSetup) -> list[Job]:
    jobs = []
    for indices in setup.placement.jobs(runs):
        own = [runs[index] for index in indices]
        platform = setup.placement.platform if own[0].condition in setup.placement.batched else None
        lean = replace(setup, tracking=setup.tracking.of(own), placement=Placement())
        shared = store.folder.absolute(), lean, platform
        jobs.append(Job(own, partial(_train, own, *shared)))
    return jobs


def _train(
    runs: Sequence[Run], folder: Path, setup: WorkerSetup, platform: str | None
) -> dict[str, str]:
    store, failures = Store(folder), dict[str, str]()
    # A cluster's job starts elsewhere, and would miss what `wandb offline` has written here.
    with suppress(OSError):
        os.chdir(setup.working_folder)
    with ExitStack() as locks:
        for run in runs:
            locks.enter_context(holding(store, run))
        # A run that cannot resume is left for a second round, with users' files run anew.
        while left := [r for r in runs if not store.is_finished(r) and r.folder not in failures]:
            with using(setup.sources), watching_files() as watch:
                try:
                    apply_bindings(chain(*setup.sources.bindings.values()))
                    if platform:
                        failures |= _together(left, store, setup, watch, platform)
                    else:
                        _alone(left[0], store, setup, watch)
                except CannotResume:
                    _tasks.cache_clear()
                except Exception as error:
                    failures |= {run.folder: cause_of(error) for run in left}
    return failures


def _alone(run: Run, store: Store, setup: WorkerSetup, watch: FileWatch) -> None:
    from rewardlab.learn.trainer import train

    with _training(run, store, setup, watch, "cpu") as (trainer, adam_state, after_update):
        train(trainer, adam_state, after_update)


def _together(
    runs: Sequence[Run], store: Store, setup: WorkerSetup, watch: FileWatch, platform: str
) -> dict[str, str]:
    """Train seeds of one condition, with their updates batched."""
    from rewardlab.learn.ppo.gpu.update import BatchedUpdater

    networks, adam_states, failures = {}, dict[int, Any](), dict[str, str]()

    def course(place: int, run: Run) -> Generator["Experience", None, None]:
        training = _training(run, store, setup, watch, "gpu")
        with training as (trainer, adam_states[place], after_update):
            networks[place] = trainer.network
            for experience in trainer.experiences(
                lambda: after_update(lambda: update.state(place))
            ):
                # The other seeds run meanwhile, and users' code may draw from these in each.
                generators = global_states()
                yield experience
                set_global_states(generators)

    def advance() -> dict[int, "Experience"]:
        experiences = {}
        for place, each in enumerate(courses):
            try:
                if experience := next(each, None):
                    experiences[place] = experience
            except CannotResume:
                continue
            except Exception as error:
                failures[runs[place].folder] = cause_of(error)
        return experiences

    with ExitStack() as stack:
        courses = [stack.enter_context(closing(course(*each))) for each in enumerate(runs)]
        if experiences := advance():
            update = BatchedUpdater(networks, runs[0].learner, platform)
            for place, adam_state in adam_states.items():
                if adam_state:
                    update.restore(place, adam_state)
        while experiences:
            update(experiences)
            experiences = advance()
    return failures


@contextmanager
def _training(
    run: Run, store: Store, setup: WorkerSetup, watch: FileWatch, device: str
) -> Iterator[tuple["Trainer", Any, Callable[[Callable[[], Any]], None]]]:
    """Give a trainer that has resumed if it can, and store the run at the end.

    With it come Adam's saved state, and what to call between updates with a getter of that state.
    """
    # Imported here because the parent imports this module too, and has no use for the learner.
    from rewardlab.learn.trainer import Trainer

    checkpoint = Checkpoint(store, run, "learn", device)
    code, read_before = run.code_files(), DataFiles()
    watch_named_files(watch, code, [value for spec in run.tasks for value in spec.options.values()])

    def data_files() -> DataFiles:
        return merged(read_before, data_files_of(watch, code))

    tasks = _tasks(tuple(spec.model_dump_json() for spec in run.tasks), store.folder)
    if tasks[-1].compiled != setup.compiled.get(run.task.name, tasks[-1].compiled):
        raise UserCodeError(
            f"the task {run.task.name} is different in a worker process, where it runs on "
            f"{tasks[-1].path}; if your script patches a library, move the patch into a file that "
            "the task names"
        )
    if not all(task.compiled for task in tasks):
        _tasks.cache_clear()  # their environments could carry something into the next run
    # Only users' code can draw from these, and then it should repeat too.
    seed_global_generators(run.seed)
    trainer = Trainer(run.problem(tasks), run.learner, run.evaluations, run.seed)
    run.check_code()
    if saved := checkpoint.load():
        if edited := edited_files(read_before := saved[DATA_FILES]):
            checkpoint.give_up(f"is from before an edit to {edited[0]}")
            raise CannotResume
        try:
            trainer.restore(saved["trainer"])
            if saved["functions"] != _function_state(run):
                raise CannotResume
        except (CannotResume, UserCodeError):
            checkpoint.give_up(_KEEPS_STATE)
            raise CannotResume from None
        set_global_states(saved["generators"])

    def after_update(adam_state: Callable[[], Any]) -> None:
        def state() -> dict[str, Any]:
            users = {"functions": _function_state(run), "generators": global_states()}
            return {
                "trainer": trainer.state(),
                "adam": adam_state(),
                "metrics": logs.state(),
                DATA_FILES: data_files(),
                **users,
            }

        check_not_stopped()
        logs(trainer.steps, trainer.history.curve[trainer.steps], trainer.last_batch)
        checkpoint.reached(trainer.steps, state)

    with setup.tracking.following(run, tasks[-1], store.folder, trainer.steps) as logs:
        if saved:
            logs.restore(saved["metrics"])
        yield trainer, saved and saved["adam"], after_update
    if device == "cpu":  # the other seeds of a batch may still use these tasks
        for task in tasks:
            task.close()  # which may write a log that the environment has read
    if read := data_files():
        _tasks.cache_clear()  # the next run must read these files itself, to know of them
    history = trainer.history
    checkpoint.finish(
        {DATA_FILES: read} | ({"stage_starts": history.stage_starts} if run.curriculum else {}),
        run_tables(run, history) | {AGENT: agent_file(run, trainer.network.saved())},
    )


def _function_state(run: Run) -> str | None:
    texts = [spec.formula for spec in run.formulas]
    return state_digest((), [resolve(text) for text in texts if is_reference(text)])


@lru_cache(maxsize=1)
def _tasks(specs_json: tuple[str, ...], folder: Path) -> list[Task]:
    """Load a run's tasks. They are kept between runs, which then share the levels built so far."""
    return [stored_task(TaskSpec.model_validate_json(each), Store(folder)) for each in specs_json]


def stored_task(spec: TaskSpec, store: Store) -> Task:
    text = store.table_text(spec.table_sha256) if spec.table_sha256 else None
    task = load_task(spec.id, spec.options, text)
    task.refused_facts = {}  # a stored run may have been paid with such a fact
    return task
