"""Training curves for Weights & Biases and TensorBoard."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.core.saved_state import fill
from rewardlab.learn.episodes import Score
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.study.spec.runs import Run
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Task

_Log = Callable[[int, Mapping[str, float]], None]


class RolloutMetrics(Protocol):
    """An application's own metrics, which it adds up over a run's rollouts."""

    def add(self, batch: Batch) -> dict[str, float]: ...

    def state(self) -> list[np.ndarray]: ...


@dataclass(frozen=True)
class Tracking:
    tensorboard: bool = False
    wandb_projects: Mapping[str, str] = field(default_factory=dict)  # by run folder
    more_metrics: Callable[[Task, PPOConfig], RolloutMetrics | None] | None = None

    def check_installed(self) -> None:
        wanted = {"tensorboard": self.tensorboard, "wandb": self.wandb_projects}
        for extra, module in (("tensorboard", "tensorboardX"), ("wandb", "wandb")):
            if wanted[extra] and find_spec(module) is None:
                raise InputError(f"--{extra} needs an extra: pip install '.[{extra}]'")

    def of(self, runs: Sequence[Run]) -> "Tracking":
        folders = {run.folder for run in runs if self.wandb_projects} & self.wandb_projects.keys()
        return replace(self, wandb_projects={each: self.wandb_projects[each] for each in folders})

    @contextmanager
    def following(self, run: Run, task: Task, folder: Path, done: int) -> Iterator["Logs"]:
        """Open a run's logs. `done` is the number of steps that an earlier attempt has trained."""
        with ExitStack() as stack:
            logs = []
            if self.tensorboard:
                place = folder / "tensorboard" / run.folder.removeprefix("runs/")
                logs.append(stack.enter_context(_tensorboard(place, done)))
            if project := self.wandb_projects.get(run.folder):
                logs.append(stack.enter_context(_wandb(project, run, folder)))
            more = self.more_metrics(task, run.learner) if logs and self.more_metrics else None
            yield Logs(logs, more)


@dataclass(frozen=True)
class Logs:
    logs: Sequence[_Log]
    more: RolloutMetrics | None

    def __call__(self, step: int, score: Score, batch: Batch) -> None:
        metrics = {
            "average_return": score.return_,
            "average_length": score.length,
            "success_rate": score.success,
            "average_intent": score.intent,
            **{f"average_{name}": mean for name, mean in (score.metrics or {}).items()},
            **(self.more.add(batch) if self.more else {}),
        }
        known = {name: value for name, value in metrics.items() if value is not None}
        for log in self.logs:
            log(step, {"timestep": step, **known})

    def state(self) -> Any:
        return self.more and self.more.state()

    def restore(self, state: Any) -> None:
        if self.more and state:
            fill(self.more.state(), state)


@contextmanager
def _tensorboard(folder: Path, done: int) -> Iterator[_Log]:
    """Log straight to an event file.

    `SummaryWriter` queues its points, and a stop would lose those before the checkpoint.
    """
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.summary import scalar

    def write(step: int, *contents: dict[str, Any]) -> None:
        for content in contents:
            writer.write_event(Event(wall_time=time.time(), step=step, **content))
        writer.flush()

    def log(step: int, metrics: Mapping[str, float]) -> None:
        write(step, *({"summary": scalar(name, value)} for name, value in metrics.items()))

    folder.mkdir(parents=True, exist_ok=True)
    with closing(EventsWriter(str(folder / "events"), f".{time.time_ns()}")) as writer:
        # What an interrupted run logged after its checkpoint must not show twice.
        write(done + 1, {"session_log": SessionLog(status=SessionLog.START)})
        yield log


@contextmanager
def _wandb(project: str, run: Run, folder: Path) -> Iterator[_Log]:
    """Sends the run's settings and metrics, and nothing about the machine or the user's code."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    settings = wandb.Settings(
        host="rewardlab",  # in place of the machine's name
        x_disable_stats=True,
        x_disable_meta=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
        disable_git=True,
        save_code=False,
        console="off",
        silent=True,
        reinit="create_new",  # seeds that share a GPU are followed side by side
    )
    config = run.model_dump()
    with wandb.init(
        project=project, name=run.label, config=config, dir=folder, settings=settings
    ) as sent:
        yield lambda step, metrics: sent.log(dict(metrics), step=step)
