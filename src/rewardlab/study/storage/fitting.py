"""Fits a plan to the runs that its folder holds, where a run's settings alone would mislead."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rewardlab.core.fingerprints import fingerprint
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import FormulaSpec, Run, TaskSpec
from rewardlab.study.storage.data_versions import with_current_data
from rewardlab.study.storage.store import STUDY, Store, reading
from rewardlab.study.storage.versions import Version, stored_versions
from rewardlab.tasks.task import Task

Spec = TypeVar("Spec", TaskSpec, FormulaSpec)


def fitted_to(plan: Plan, store: Store) -> Plan:
    """Change the identity of the plan's runs so that they match the right stored ones.

    Runs that were stored under the hash of a whole file are reused while that file is unchanged.
    Runs whose task was simulated in another way are never reused. Nor are those that read a
    data file which has since been edited.
    """
    versions = stored_versions(store)
    stored = list(_stored_runs(versions, store))
    if not versions:
        return plan
    digests = {each.code_sha256 for run, _ in stored for each in run.tasks}
    digests |= {each.code_sha256 for run, _ in stored for each in (run.reward, run.intent)}
    whole_file = cache(lambda text: fingerprint(text, whole_file=True))

    def hashed_as_stored(spec: Spec) -> Spec:
        text = spec.id if isinstance(spec, TaskSpec) else spec.formula
        if spec.code_sha256 in digests | {None} or whole_file(text) not in digests:
            return spec
        return spec.model_copy(update={"code_sha256": whole_file(text)})

    tasks = {run.task.name: run.task for run in plan.runs}
    for name, spec in tasks.items():
        tasks[name] = spec = hashed_as_stored(spec)
        own = [each for each in stored if each[0].task == spec]
        if any(_was_simulated_otherwise(*each, plan.tasks[name], store) for each in own):
            simulator = "compiled" if plan.tasks[name].compiled else "adapter"
            tasks[name] = spec.model_copy(update={"simulator": simulator})

    def fitted(run: Run) -> Run:
        changes: dict[str, Any] = {"task": tasks[run.task.name]}
        changes |= {"reward": hashed_as_stored(run.reward), "intent": hashed_as_stored(run.intent)}
        if run.curriculum:
            stages = [hashed_as_stored(each) for each in run.curriculum.stages]
            changes["curriculum"] = run.curriculum.model_copy(update={"stages": stages})
        return run.model_copy(update=changes)

    last = {Path(run["folder"]).parent.name for run in versions[store.folder]["runs"]}
    renamed = replace(plan, runs=[fitted(run) for run in plan.runs])
    renamed = with_current_data(renamed, store, [run for run, _ in stored], last)
    pairs = zip(plan.runs, renamed.runs, strict=True) if plan.projects else ()
    projects = {
        new.folder: plan.projects[old.folder] for old, new in pairs if old.folder in plan.projects
    }
    return replace(renamed, projects=projects)


def _stored_runs(versions: Mapping[Path, Version], store: Store) -> Iterator[tuple[Run, str]]:
    """Yield a finished run of each design in each version, with how its task was simulated."""
    for folder, version in versions.items():
        with reading(folder / STUDY):
            listed = [each for each in version["runs"] if "task" in each]
            finished = (each for each in listed if (store.root / each["folder"]).is_dir())
            for each in {Path(each["folder"]).parent: each for each in finished}.values():
                yield Run.stored(each), version.get("paths", {}).get(each["task"]["name"], "")


def _was_simulated_otherwise(run: Run, path: str, task: Task, store: Store) -> bool:
    if path and task.compiled == ("adapter" in path.partition(",")[0]):
        return True
    # Release 0.4, whose runs have no hashes, read an adapted grid's success off its reward.
    return task.layout.num_cells > 0 and not task.compiled and "sha256" not in store.facts(run)
