"""The main job: check a study, audit it, train it, sum it up and write its report."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
from rich.console import Console

from rewardlab.errors import InputError, at
from rewardlab.report.shown import Results
from rewardlab.study.audits import audit_designs
from rewardlab.study.curricula import stage_ids
from rewardlab.study.devices import place
from rewardlab.study.earlier import as_begun
from rewardlab.study.experiments import DEFAULT_SEEDS, plan_experiments
from rewardlab.study.file import Study, checked_study, open_study, parse_seeds
from rewardlab.study.plan import Plan, plan_study
from rewardlab.study.runner import training
from rewardlab.study.store import Store
from rewardlab.study.summary import summarise
from rewardlab.study.tracking import Tracking
from rewardlab.study.worker import Setup
from rewardlab.tasks.loading import is_table, task_names
from rewardlab.usercode import Sources, referring, using


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    seeds: int | str | list[int] | None = None,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = True,
    wandb: bool | str = False,
    tensorboard: bool = False,
) -> Results:
    """Run a study, as `rewardlab run` does.

    `study` is a file, a bundled study's name, or a dict with a study file's keys. There, a function
    can stand for a formula, and an environment's class for a task. `wandb` may name the project.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: input should be at least 1")
    with at("seeds"):
        chosen_seeds = None if seeds is None else parse_seeds(seeds)
    plan, sources = prepare(study, chosen_seeds)
    folder = Path("results", plan.name) if out is None else Path(out)
    plan = as_begun(plan, Store(folder))
    setup = Setup(sources, tracking_of(plan, wandb, tensorboard), place(plan.runs, device))
    return carry_out(plan, folder, setup, workers, progress)


def prepare(
    study: str | os.PathLike[str] | Mapping[str, Any], seeds: list[int] | None
) -> tuple[Plan, Sources]:
    objects: dict[str, Any] = {}
    if isinstance(study, Mapping):
        content = checked_study(Path("study"), _with_references(study, objects))
        return _planned(content, seeds, objects)
    name = os.fspath(study)
    if is_table(name):
        sources = Sources(Path(name).parent.absolute())
        with at(name), using(sources):
            return plan_experiments(Path(name), seeds or DEFAULT_SEEDS), sources
    content = open_study(name)
    with at(name):
        return _planned(content, seeds, objects)


def _with_references(value: Any, objects: dict[str, Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_references(each, objects) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_references(each, objects) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else referring(value, objects)


def _planned(
    study: Study, seeds: list[int] | None, objects: dict[str, Any]
) -> tuple[Plan, Sources]:
    # An id that the user's script has registered would be unknown in a worker.
    ids = {entry.id for entry in study.tasks.values()} | stage_ids(study.designs.values())
    ids &= gymnasium.registry.keys()
    objects |= {name: gymnasium.registry[name] for name in ids - {*task_names()}}
    sources = Sources(study.path.parent.absolute(), objects)
    with using(sources):
        return plan_study(study, seeds or study.seeds), sources


def tracking_of(plan: Plan, wandb: bool | str, tensorboard: bool) -> Tracking:
    projects = {
        run.folder: wandb if isinstance(wandb, str) else plan.projects.get(run.folder, plan.name)
        for run in (plan.runs if wandb else ())
    }
    tracking = Tracking(tensorboard, projects)
    tracking.check_installed()
    return tracking


def carry_out(
    plan: Plan, folder: Path, setup: Setup, workers: int | None, progress: bool
) -> Results:
    store, console = Store(folder), Console(stderr=True, quiet=not progress)
    with store.claim(plan), using(setup.sources):
        for name, task in plan.tasks.items():
            console.print(
                f"{name} runs on {task.path}", markup=False, highlight=False, soft_wrap=True
            )
        if plan.projects and not setup.tracking.wandb_projects:
            console.print("Nothing is sent to W&B, as --wandb was not given")
        if plan.is_earlier:
            console.print(
                "This folder keeps the learner's defaults of 0.2, with which it was begun"
            )
        # Neither the audit nor loading Matplotlib need hold the workers up.
        with training(plan.runs, store, setup, workers) as finish:
            audits = audit_designs(plan, console)
            from rewardlab.report.page import write_report

            with at(plan.path.name):
                failures = finish(console)
        results = Results(**vars(summarise(plan, store, audits, failures)))
        write_report(results)
    return results
