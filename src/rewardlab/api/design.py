"""`rewardlab.design`: search for a reward, and confirm it on fresh seeds beside the baseline."""

import os
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from rich.console import Console

from rewardlab.analysis.explain.wording import counted
from rewardlab.api.compile_ahead import learner_compiled_ahead
from rewardlab.api.rebuild import rebuild
from rewardlab.api.run import handed_over, run, with_references
from rewardlab.core.errors import InputError
from rewardlab.core.settings import with_keywords
from rewardlab.core.terminal import say
from rewardlab.core.usercode import Sources, using
from rewardlab.report.display import Results
from rewardlab.search.designing.brief import Brief, brief_of_a_study, brief_of_a_task
from rewardlab.search.designing.confirmation import (
    BASELINE,
    DESIGNED,
    FRESH_SEEDS,
    conclusion,
)
from rewardlab.search.designing.designer import Designer
from rewardlab.search.designing.folder import STUDY_FILE, DesignFolder
from rewardlab.search.designing.options import DesignOptions
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.result import Design
from rewardlab.study.execution.cluster import choose_cluster
from rewardlab.study.execution.runner import Cores
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.spec.runs import slug
from rewardlab.study.spec.study_file import checked_study, names_a_study, open_study
from rewardlab.study.storage.store import CONFIRMATION, SEARCH, Store
from rewardlab.tasks.loading import known_spelling, task_name


def design(
    task: str | os.PathLike[str] | Callable[..., Any] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
    cluster: str | None = None,
    cluster_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Design:
    """Search for a reward that teaches the intent well, and confirm it on fresh seeds.

    `task` is a task, or a study as a file or a dict. The other keywords are the options of
    `rewardlab design`, such as `intent`, and the task's own options, such as `max_steps`.

    The result's `reward` is the chosen formula, or None if no reward passed the audit.
    """
    own = {key: options.pop(key, None) for key in DesignOptions.model_fields}
    checked = DesignOptions.checked({key: each for key, each in own.items() if each is not None})
    chosen = choose_cluster(cluster, cluster_options or {}, workers, False) or Cores(workers)
    objects: dict[str, Any] = {}
    brief, name = _brief(task, options, checked, objects)
    objects |= handed_over(brief.content["task"][0]["id"])
    sources, console = (
        Sources(brief.path.parent.absolute(), objects),
        Console(stderr=True, quiet=not progress),
    )
    with using(sources), learner_compiled_ahead(workers != 1):
        designer = Designer(brief, checked, console)
        usual = Path("results", f"design-{slug(name)}") if out is None else Path(out)
        choose = DesignFolder.for_question if out is None else DesignFolder
        folder = choose(usual, designer.question(usual), designer.version)
        folder.check()
        if (audit := designer.baseline_audit).verdict == "unsolvable":
            message = f"No reward can teach this task: {audit.message}."
            return Design(
                reward=None, verdict="unsolvable", message=message, baseline=str(designer.baseline)
            )
        finalists = designer.search(Store(folder.path / SEARCH), WorkerSetup(sources), chosen)
    if earlier := folder.set_aside():
        say(console, f"The folder's earlier answer is now in {earlier}")

    def confirm(recipe: Recipe) -> tuple[Results, Path | None]:
        say(console, f"Confirming on {FRESH_SEEDS} fresh seeds: {recipe}")
        store = Store(folder.path / CONFIRMATION)
        stored = {*store.folder.glob("runs/*/seed-*")}
        study, file = _study_of(designer, recipe, folder, objects)
        where: dict[str, Any] = {
            "workers": workers,
            "cluster": cluster,
            "cluster_options": cluster_options,
        }
        results = run(
            file or study,
            out=store.folder,
            progress=progress and console.is_terminal,
            **where,
        )
        if results.unfinished:
            raise InputError(f"the confirmation did not finish: {min(results.unfinished.values())}")
        reused = sum(
            store.folder / outcome.run.model_copy(update={"seed": seed}).folder in stored
            for outcome in results.outcomes
            for seed in outcome.seeds
        )
        if reused and not console.is_terminal:  # where the study itself has said nothing
            say(console, f"The confirmation reused {counted(reused, 'stored run')}")
        return results, file

    found = conclusion(designer, finalists, confirm, sources)
    folder.write_answer(found.to_json())
    if found.report:
        rebuild(folder.path, progress=False)  # so that the page opens with the reward to pay
    return found


_OPTIONS = signature(DesignOptions).parameters.values()
design.__signature__ = with_keywords(signature(design), _OPTIONS)  # type: ignore[attr-defined]


def _brief(
    task: Any, task_options: Mapping[str, Any], options: DesignOptions, objects: dict[str, Any]
) -> tuple[Brief, str]:
    """Return the brief, and a name for its folder."""
    name = "study" if isinstance(task, Mapping) else known_spelling(task_name(task, objects))
    if not (isinstance(task, Mapping) or names_a_study(name)):
        return brief_of_a_task(name, task_options, options), name
    if task_options:
        raise InputError(f"a study has its own {min(task_options)}, so leave that out")
    if isinstance(task, Mapping):
        study = checked_study(Path(name), with_references(task, objects), needs_designs=False)
    else:
        study = open_study(name, needs_designs=False)
    return brief_of_a_study(study, options), "-".join(
        filter(None, [study.path.stem, options.task_name])
    )


def _study_of(
    designer: Designer, recipe: Recipe, folder: DesignFolder, objects: Mapping[str, Any]
) -> tuple[dict[str, Any], Path | None]:
    """Return the study of this reward and the baseline, and its file if one can name its task."""
    designs = {DESIGNED: str(recipe)} if recipe != designer.baseline else {}
    head = {"description": "Does the designed reward teach better than the intent itself does?"}
    tail = {"seeds": FRESH_SEEDS, "designs": designs | {BASELINE: str(designer.baseline)}}
    if any(map(callable, objects.values())):
        content = _with_objects(designer.brief.content, objects)
        folder.write_study(None)
        return head | content | tail, None
    study = head | designer.brief.seen_from(folder.path) | tail
    folder.write_study(study)
    return study, folder.path / STUDY_FILE


def _with_objects(value: Any, objects: Mapping[str, Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_objects(each, objects) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_objects(each, objects) for each in value]
    return objects[value] if isinstance(value, str) and callable(objects.get(value)) else value
