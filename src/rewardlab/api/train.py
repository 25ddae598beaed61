"""`rewardlab train`: a study of one run, whose agent is filed where the original kept its own."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from rewardlab.api.compile_ahead import learner_compiled_ahead
from rewardlab.api.run import prepare, tracking_of, train_and_report
from rewardlab.core.errors import InputError
from rewardlab.core.files import check_can_hold_results, replacing
from rewardlab.core.settings import Settings
from rewardlab.core.usercode import Sources, using
from rewardlab.dissertation.flags import REWARD_FLAGS, TASK_OPTIONS, Flags
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.report.display import Results
from rewardlab.report.frames import OUTPUTS
from rewardlab.study.execution.devices import place
from rewardlab.study.execution.runner import Cores
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.agents import agent_path, folder_name
from rewardlab.study.storage.fitting import fitted_to
from rewardlab.study.storage.store import AGENT, FIGURES, Store
from rewardlab.tasks.loading import known_spelling

_PROJECT = "experiments-test"


class _TrainOptions(Settings):
    """The options that are neither the original study's flags nor settings of the learner."""

    env_id: Annotated[str, AfterValidator(known_spelling)]
    fully_obs: bool = False
    exp_name: str | None = None
    seed: int
    reward: str | None = None
    parameters: dict[str, Any]
    intent: str | None = None
    max_steps: int | None = None
    options: dict[str, Any]
    out: Path | None = None
    plot: bool
    capture_video: bool
    verbose: bool
    cuda: bool | None = None
    device: str | None = None
    wandb: bool
    wandb_project: str | None = None
    tensorboard: bool


def train_one(given: Mapping[str, Any]) -> tuple[Results, Path | None]:
    """Train the run that the options describe. Return its agent's path too, if it finished."""
    learner, job = (
        {key: value for key, value in given.items() if key in kind.model_fields}
        for kind in (PPOConfig, _TrainOptions)
    )
    flags = {key: value for key, value in given.items() if key not in learner | job}
    checked = _TrainOptions.checked(job)
    return _train(_study(checked, learner, flags), checked)


@learner_compiled_ahead()
def _train(study: dict[str, Any], job: _TrainOptions) -> tuple[Results, Path | None]:
    if job.exp_name is not None and job.exp_name != folder_name(job.exp_name):
        raise InputError(f"--exp-name names a file, so write it as {folder_name(job.exp_name)!r}")
    parent = Path("results", folder_name(job.env_id))
    check_can_hold_results(job.out or parent)
    plan, sources = prepare(study, None)
    name = (
        job.exp_name or _stopped_earlier(plan, parent) or f"{datetime.now():%Y%m%d-%H%M%S.%f}"[:-3]
    )
    folder = job.out or parent / name
    with using(sources):
        plan = fitted_to(plan, Store(folder))
        (run,), (task,) = plan.runs, plan.tasks.values()
        if job.capture_video and task.episode(np.random.default_rng(0), 0).picture() is None:
            raise InputError(f"--capture-video: {job.env_id} cannot be drawn")
    trained, agent = folder / run.folder / AGENT, agent_path(job.env_id, name)
    if agent.exists() and not (trained.exists() and trained.read_bytes() == agent.read_bytes()):
        raise InputError(f"{agent} exists already; choose another --exp-name")

    projects = {run.folder: job.wandb_project} if job.wandb_project else {}
    plan = replace(plan, path=Path(f"{name}.toml"), projects=projects)
    tracking = tracking_of(plan, job.wandb and (job.wandb_project or _PROJECT), job.tensorboard)
    setup = WorkerSetup(sources, tracking, place(plan.runs, _device(job)))
    results = train_and_report(plan, folder, setup, Cores(1), job.verbose)
    if results.unfinished:
        return results, None
    agent.parent.mkdir(parents=True, exist_ok=True)
    with replacing(agent, binary=True) as file:
        file.write(trained.read_bytes())
    if job.plot:
        OUTPUTS.mkdir(exist_ok=True)
        figure = folder / FIGURES / f"{run.condition}_curves.svg"
        (OUTPUTS / f"curves-{name}.svg").write_bytes(figure.read_bytes())
    if job.capture_video:
        # Only now, as playing needs the network in this process.
        from rewardlab.api.agent_loading import AgentOptions
        from rewardlab.api.play import MOST_GIF_STEPS, play

        play(
            AgentOptions(checkpoint=agent, run_code=True),
            job.seed,
            MOST_GIF_STEPS,
            gif=True,
        )
    return results, agent


def _stopped_earlier(plan: Plan, parent: Path) -> str | None:
    """Return the name of an idle folder in which this same run was begun and never finished."""
    for folder in sorted(parent.glob("[0-9]*-[0-9]*.[0-9][0-9][0-9]"), reverse=True):
        store = Store(folder)
        with suppress(InputError):
            is_same = [run["folder"] for run in store.study()["runs"]] == [plan.runs[0].folder]
            if is_same and not agent_path(parent.name, folder.name).exists():
                with store.locked():
                    return folder.name
    return None


def _device(job: _TrainOptions) -> str:
    if job.device and job.cuda is not None:
        raise InputError("--device replaces --cuda; give one or the other")
    return job.device or ("cpu" if job.cuda is False else "auto")


def _study(job: _TrainOptions, learner: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Describe the study. `flags` are the original's flags that the user gave, usually none."""
    if job.reward is not None and flags.keys() & REWARD_FLAGS:
        raise InputError("--reward replaces the flags that make a reward; give one or the other")
    entry: dict[str, Any] = {"id": job.env_id, **TASK_OPTIONS.get(job.env_id, {})}
    if job.fully_obs:
        entry["fully_obs"] = True
    if flags:
        entry |= Flags.checked(flags | {"env_id": job.env_id}).task()
    entry |= job.options
    if job.max_steps is not None:
        entry["max_steps"] = job.max_steps
    name, design = "reward", {"reward": job.reward}
    if job.reward is None:
        with using(Sources()):
            name, design = Flags.checked(flags | {"env_id": job.env_id}).design_for(entry)
    return {
        "task": entry | {"parameters": job.parameters},
        "intent": job.intent,
        "seeds": [job.seed],
        "designs": {name: design},
        "learner": learner,
    }
