"""Writing, finding and reading a trained agent. Nothing in its file is ever run."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from rewardlab.core.errors import InputError, at, unknown
from rewardlab.learn.ppo.config import NetworkName
from rewardlab.learn.ppo.normalisation import MEAN, STATISTICS, InputScale, input_scale
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.store import FORMAT_VERSION
from rewardlab.tasks.task import Task

MODELS = Path("trained-models")
_PREFIX = "actor_"
_SUFFIXES = (".safetensors", ".pth")


@dataclass(frozen=True)
class Agent:
    path: Path
    weights: dict[str, np.ndarray]
    run: Run | None  # the original's agents do not say how they were trained
    statistics: dict[str, np.ndarray] = field(default_factory=dict)  # of its observations

    def input_scale(self, task: Task) -> InputScale | None:
        scale = input_scale(task.scaling, bool(self.statistics))
        if self.statistics:
            shape = scale and scale.statistics()[MEAN].shape
            is_whole = self.statistics.keys() == {*STATISTICS} and all(
                each.shape == shape and np.isfinite(each).all() for each in self.statistics.values()
            )
            if not (scale and is_whole):
                raise InputError(
                    f"{self.path} has statistics of other observations than the task's"
                )
            scale.load(self.statistics)
        return scale

    @property
    def network(self) -> NetworkName:
        return self.run.learner.network if self.run else "dissertation"

    @property
    def name(self) -> str:
        return self.path.stem.removeprefix(_PREFIX)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.+=-]", "-", text).strip(".") or "-"


def agent_path(env_id: str, name: str) -> Path:
    return MODELS / folder_name(env_id) / f"{_PREFIX}{name}{_SUFFIXES[0]}"


def find_agent(env_id: str | None, name: str) -> Path:
    """Find the agent of that name under this task, or else under any."""
    saved = [path for suffix in _SUFFIXES for path in sorted(MODELS.glob(f"*/{_PREFIX}*{suffix}"))]
    named = [path for path in saved if path.stem == _PREFIX + name]
    found = [path for path in named if path.parent.name == folder_name(env_id or "")] or named
    if not saved:
        raise InputError(f"there are no agents under {MODELS}/; name a file with --checkpoint")
    if not found:
        raise unknown("agent", name, (path.stem.removeprefix(_PREFIX) for path in saved))
    if len(found) > 1:
        raise InputError(f"{name!r} is both {found[0]} and {found[1]}; choose with --checkpoint")
    return found[0]


def agent_file(run: Run, weights: dict[str, np.ndarray]) -> bytes:
    about = {"format_version": FORMAT_VERSION, "network": run.learner.network, **run.model_dump()}
    # One key, because safetensors writes several in an order that varies.
    return safetensors.numpy.save(weights, {"rewardlab": json.dumps(about)})


def read_agent(path: Path) -> Agent:
    with at(str(path)):
        if not path.is_file():
            raise InputError("there is no such file")
        try:
            with safe_open(path, "numpy") as file:
                about = json.loads(file.metadata()["rewardlab"])
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            version = about["format_version"]
            run = Run.stored(about) if version == FORMAT_VERSION else None
        except (SafetensorError, OSError, KeyError, TypeError, ValueError):
            raise InputError("it is not an agent that rewardlab saved") from None
        if version != FORMAT_VERSION:
            raise InputError(f"it is in the unknown format {version!r:.20}")
        statistics = {name: weights.pop(name) for name in STATISTICS if name in weights}
        return Agent(path, weights, run, statistics)
