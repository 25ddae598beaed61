"""`rewardlab.run`: check a study, audit it, train it and write its report."""

import os
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
from rich.console import Console

from rewardlab.analysis.results import Audit
from rewardlab.api.compile_ahead import learner_compiled_ahead
from rewardlab.core.data_files import DataFiles, data_files_of, edited_files, merged
from rewardlab.core.errors import at
from rewardlab.core.file_watch import watching_files
from rewardlab.core.files import check_can_hold_results
from rewardlab.core.terminal import say
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.dissertation.experiment_files import DEFAULT_SEEDS, plan_experiments
from rewardlab.dissertation.meals import training_meals
from rewardlab.report.display import Results
from rewardlab.study.execution.cluster import choose_cluster
from rewardlab.study.execution.devices import place
from rewardlab.study.execution.runner import Cores, Workers
from rewardlab.study.execution.tracking import Tracking
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.results.audits import audit_designs
from rewardlab.study.results.references import references_of
from rewardlab.study.spec.curricula import stage_ids
from rewardlab.study.spec.plan import Plan, plan_study
from rewardlab.study.spec.runs import conditions
from rewardlab.study.spec.study_file import (
    Study,
    checked_study,
    is_built_in,
    open_study,
    parse_seeds,
    read_study,
)
from rewardlab.study.storage.evidence import Evidence, References, read_evidence, save_evidence
from rewardlab.study.storage.fitting import fitted_to
from rewardlab.study.storage.kept_file import KeptFile, Rerun, find_rerun, kept_file_of
from rewardlab.study.storage.store import DATA_FILES, Store
from rewardlab.study.storage.versions import claim
from rewardlab.study.training import train
from rewardlab.tasks.loading import check_not_built, is_csv, task_names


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
    cluster: str | None = None,
    cluster_options: Mapping[str, Any] | None = None,
) -> Results:
    """Run a study, as `rewardlab run` does.

    `study` is a file, a bundled study's name, a results folder, or a dict with a study file's keys.
    There, a function can stand for a formula, and an environment's class for a task. `wandb` may
    name the project. `cluster_options` are the command's options for a cluster, by name.
    """
    cores = Cores(workers)
    remote = choose_cluster(cluster, cluster_options or {}, workers, device.lower() == "gpu")
    with at("seeds"):
        chosen_seeds = None if seeds is None else parse_seeds(seeds)
    if out is not None:
        check_can_hold_results(Path(out))
    rerun = None if isinstance(study, Mapping) or is_built_in(study) else find_rerun(Path(study))
    with learner_compiled_ahead(workers != 1 and not remote):
        if rerun:
            chosen_seeds, out = chosen_seeds or rerun.seeds, out or rerun.folder
            plan, sources = _prepare_again(rerun, chosen_seeds)
        else:
            plan, sources = prepare(study, chosen_seeds)
        folder = Path("results", plan.name) if out is None else Path(out)
        with using(sources):
            plan = fitted_to(plan, Store(folder))
        placement = place(plan.runs, device, is_here=remote is None)
        setup = WorkerSetup(sources, tracking_of(plan, wandb, tensorboard), placement)
        kept = kept_file_of(plan, folder, chosen_seeds)
        return train_and_report(plan, folder, setup, remote or cores, progress, kept)


def prepare(
    study: str | os.PathLike[str] | Mapping[str, Any], seeds: list[int] | None
) -> tuple[Plan, Sources]:
    objects: dict[str, Any] = {}
    if isinstance(study, Mapping):
        content = checked_study(Path("study"), with_references(study, objects))
        return _planned(content, seeds, objects)
    name = os.fspath(study)
    if is_csv(name):
        with at(name):
            return _planned_experiments(Path(name), Path(name), seeds)
    content = open_study(name)
    with at(name):
        return _planned(content, seeds, objects)


def _prepare_again(rerun: Rerun, seeds: list[int] | None) -> tuple[Plan, Sources]:
    with at(str(rerun.file)):
        if is_csv(rerun.file.name):
            return _planned_experiments(rerun.file, rerun.as_if_at, seeds)
        study = replace(read_study(rerun.file), path=rerun.as_if_at, task_files=rerun.task_files)
        return _planned(study, seeds, {})


def with_references(value: Any, objects: dict[str, Any]) -> Any:
    check_not_built(value)
    if isinstance(value, Mapping):
        return {key: with_references(each, objects) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [with_references(each, objects) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else referring(value, objects)


def handed_over(*ids: str) -> dict[str, Any]:
    """Return the specs of those that the user's script may have registered, for the workers."""
    own = ({*ids} & gymnasium.registry.keys()) - {*task_names()}
    return {name: gymnasium.registry[name] for name in own}


def _planned(
    study: Study, seeds: list[int] | None, objects: dict[str, Any]
) -> tuple[Plan, Sources]:
    ids = {entry.id for entry in study.tasks.values()} | stage_ids(study.designs.values())
    objects |= handed_over(*ids)
    sources = Sources(study.path.parent.absolute(), objects)
    with using(sources):
        return plan_study(study, seeds or study.seeds), sources


def _planned_experiments(
    file: Path, as_if_at: Path, seeds: list[int] | None
) -> tuple[Plan, Sources]:
    sources = Sources(as_if_at.parent.absolute())
    with using(sources):
        return plan_experiments(file, seeds or DEFAULT_SEEDS, as_if_at), sources


def tracking_of(plan: Plan, wandb: bool | str, tensorboard: bool) -> Tracking:
    projects = {
        run.folder: wandb if isinstance(wandb, str) else plan.projects.get(run.folder, plan.name)
        for run in (plan.runs if wandb else ())
    }
    tracking = Tracking(tensorboard, projects, training_meals)
    tracking.check_installed()
    return tracking


def train_and_report(
    plan: Plan,
    folder: Path,
    setup: WorkerSetup,
    workers: Workers,
    progress: bool,
    kept: KeptFile | None = None,
) -> Results:
    store, console = Store(folder), Console(stderr=True, quiet=not progress)
    paths = {name: task.path for name, task in plan.tasks.items()}
    about = {
        "name": plan.name,
        "description": plan.description,
        "baseline": plan.baseline,
        "file": kept and kept.model_dump(),
        "paths": paths,
        "default_intents": sorted(plan.default_intents),
    }
    setup = replace(setup, compiled={name: task.compiled for name, task in plan.tasks.items()})
    with using(setup.sources), watching_files() as watch:
        references = references_of(plan)
        read_before = data_files_of(watch)
    with (
        claim(store, plan.runs, about, plan.edited_files) as change,
        using(setup.sources),
        watching_files() as watch,
    ):
        store.keep_tables(plan.tables)
        for line in filter(None, [change, *_notices(plan, setup, references)]):
            say(console, line)
        known, audits = _current_evidence(plan, store, references), dict[Hashable, Audit]()

        def audit_and_load_the_report() -> None:
            unaudited = [run for run, *_ in conditions(plan.runs) if run.condition not in known]
            audits.update(audit_designs(plan, unaudited, console))
            import_module("rewardlab.report.conclusion")

        scores = train(plan.runs, store, setup, workers, console, audit_and_load_the_report)
        # Only now, as loading Matplotlib would have held the workers up.
        from rewardlab.dissertation.meal_report import MEALS
        from rewardlab.report.conclusion import conclude

        if any(each.lacks_model for each in audits.values()):
            from rewardlab.search.trained import searched

            with console.status("Searching the agents for exploits"):
                audits |= searched(plan, scores.designs, audits, store)
        with console.status("Writing the report"):
            results = conclude(plan, store, known, audits, scores, paths, [MEALS], references)
        for task in plan.tasks.values():
            task.close()  # which may write a log that the environment has read
        _note_data_files(plan, store, known, merged(read_before, data_files_of(watch)))
        for name in _edited_during(plan, store):
            say(console, f"warning: {name} was changed while the study ran; run the study again")
        return results


def _note_data_files(
    plan: Plan, store: Store, known: Mapping[str, Evidence], read: DataFiles
) -> None:
    """Add to the new evidence what was read for it, as an audit can reach files that no run did."""
    for run, *_ in conditions(plan.runs) if read else ():
        if run.condition not in known and (evidence := read_evidence(store, run)):
            save_evidence(store, run, evidence.model_copy(update={"data_files": read}))


def _edited_during(plan: Plan, store: Store) -> list[str]:
    finished = (run for run in plan.runs if store.is_finished(run))
    return edited_files(merged(*(store.facts(run).get(DATA_FILES, {}) for run in finished)))


def _notices(plan: Plan, setup: WorkerSetup, references: Mapping[str, References]) -> Iterator[str]:
    cautions = {
        run.task.name: references[run.condition].caution for run, *_ in conditions(plan.runs)
    }
    for name, task in plan.tasks.items():
        yield f"{name} runs on {task.path}"
        if cautions[name]:
            yield f"warning: {name}: {cautions[name]}"
    if plan.projects and not setup.tracking.wandb_projects:
        yield "Nothing is sent to W&B, as --wandb was not given"


def _current_evidence(
    plan: Plan, store: Store, references: Mapping[str, References]
) -> dict[str, Evidence]:
    """Return the evidence, by condition, of the designs that are finished and need no new audit."""
    known = {}
    for runs in conditions(plan.runs):
        evidence = all(map(store.is_finished, runs)) and read_evidence(store, runs[0])
        is_default = runs[0].task.name in plan.default_intents
        # A search tries the user's policies, so its verdict lasts only while they play alike.
        if (
            evidence
            and evidence.audit.candidates
            and evidence.references != references[runs[0].condition]
        ):
            continue
        if evidence and evidence.is_current([run.seed for run in runs], is_default):
            known[runs[0].condition] = evidence
    return known
