"""`rewardlab.rebuild`: a folder's summary and report, made without running a user's code."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError, unknown
from rewardlab.core.usercode import Sources, using
from rewardlab.dissertation.meal_report import MEALS
from rewardlab.explorer.page import conclude_exploration
from rewardlab.explorer.results import ExplorerResults
from rewardlab.explorer.runs import stored_exploration
from rewardlab.report.audit_page import AuditPage, write_audit_page
from rewardlab.report.conclusion import conclude
from rewardlab.report.display import Results
from rewardlab.search.designing.result import Design
from rewardlab.study.execution.worker import stored_task
from rewardlab.study.results.audits import audit_designs, audit_key
from rewardlab.study.results.scores import stored_scores
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import Run, conditions
from rewardlab.study.storage.evidence import Evidence, read_evidence
from rewardlab.study.storage.store import CONFIRMATION, DESIGN, STUDY, Store, read_json, reading

CURVE_STYLES = ("median", "mean")


def rebuild(
    folder: str | os.PathLike[str], *, curves: str = "median", progress: bool = True
) -> Results | ExplorerResults | AuditPage:
    """Rebuild the summary, report and figures from stored results, as `rewardlab report` does.

    `folder` may also be a file that holds what `rewardlab audit --json` printed. Its page is
    written beside it.
    """
    if curves.lower() not in CURVE_STYLES:
        raise unknown("style of curves", curves, CURVE_STYLES)
    path, mean = Path(folder), curves.lower() == "mean"
    if path.is_file():
        if mean:
            raise InputError("curves: an audit's page has no curves, so leave that out")
        return write_audit_page(path)
    store = Store(path / CONFIRMATION if (path / DESIGN).is_file() else path)
    store.study()  # before the lock, which would make the folder
    with store.locked(), using(Sources()):
        study = store.study()
        with reading(store.folder / STUDY):
            is_exploration = "experiment" in study["runs"][0]
            runs: list[Any] = [
                (stored_exploration if is_exploration else Run.stored)(each)
                for each in study["runs"]
            ]
            name, description = str(study["name"]), str(study["description"])
            paths = {} if is_exploration else dict(study["paths"])
            baseline = study.get("baseline") and str(study["baseline"])
        causes = store.last_summary().get("unfinished", {})
        failures = {run.folder: causes[run.label] for run in runs if run.label in causes}
        if is_exploration:
            return conclude_exploration(runs, store, failures, mean)
        plan = Plan(Path(f"{name}.toml"), description, runs, {}, {}, baseline=baseline)
        known, wanted = _stored_evidence(plan, store)
        for digest in {
            spec.table_sha256 for run in runs for spec in run.tasks if spec.table_sha256
        }:
            store.table_text(digest)
        specs = {run.task.name: run.task for run in wanted}
        tasks = {name: stored_task(spec, store) for name, spec in specs.items()}
        defaults = study.get("default_intents", {run.task.name for run in runs})
        plan = replace(plan, tasks=tasks, default_intents=defaults)
        console = Console(stderr=True, quiet=not progress)
        audits = audit_designs(plan, wanted, console)
        known |= _audited_anew(plan, store, known, console)
        paths |= {name: task.path for name, task in plan.tasks.items()}
        return conclude(
            plan,
            store,
            known,
            audits,
            stored_scores(runs, store, failures),
            paths,
            [MEALS],
            {},
            mean,
            _design_confirmed_by(store, runs),
        )


def _design_confirmed_by(store: Store, runs: Sequence[Run]) -> Design | None:
    """Return the result of `rewardlab design`, if this study is still its confirmation."""
    path = store.folder.resolve().parent / DESIGN
    if store.folder.resolve().name != CONFIRMATION or not path.is_file():
        return None
    content = read_json(path)
    with reading(path):
        design = Design.model_validate(content) if content.get("confirmation") else None
    return design if design and design.reward in {run.reward.formula for run in runs} else None


def _stored_evidence(plan: Plan, store: Store) -> tuple[dict[str, Evidence], list[Run]]:
    """Return the stored evidence by condition, and a run of each design that needs new evidence."""
    known, wanted = {}, []
    for runs in conditions([run for run in plan.runs if store.is_finished(run)]):
        run, seeds = runs[0], [each.seed for each in runs]
        evidence = read_evidence(store, run)
        if evidence and evidence.seeds == seeds:
            known[run.condition] = evidence
        elif not run.needs_code:
            wanted.append(run)
        else:
            evidence = evidence or _from_the_summary(run, seeds, store)
            known[run.condition] = evidence.model_copy(update={"behaviour": None})
    return known, wanted


def _audited_anew(
    plan: Plan, store: Store, known: Mapping[str, Evidence], console: Console
) -> dict[str, Evidence]:
    """Give another release's evidence today's verdict, where that needs none of a user's code."""
    outdated = [
        run
        for run, *_ in conditions(plan.runs)
        if run.condition in known and not known[run.condition].is_of_this_release
    ]
    runs, tasks = [run for run in outdated if not run.needs_code], {}
    for name, spec in {run.task.name: run.task for run in runs}.items():
        with suppress(InputError):  # such as an id that only the user's script registers
            tasks[name] = stored_task(spec, store)
    runs = [run for run in runs if run.task.name in tasks]
    audits = audit_designs(replace(plan, tasks=tasks), runs, console)
    found = {}
    for run in outdated:
        evidence = known[run.condition]
        caution = f"; this is the verdict of release {evidence.release}, so repeat `rewardlab run`"
        old = evidence.audit.model_copy(update={"message": evidence.audit.message + caution})
        found[run.condition] = evidence.model_copy(
            update={"audit": audits.get(audit_key(run), old)}
        )
    return found


def _from_the_summary(run: Run, seeds: list[int], store: Store) -> Evidence:
    """Recover a lost audit that could be made again only by running a user's code."""
    for each in store.last_summary().get("results", ()):
        if (each["task"], each["design"], each["swept"]) == (run.task.name, run.design, run.swept):
            release = store.facts(run)["versions"]["rewardlab"]
            return Evidence(release=release, seeds=seeds, audit=Audit.model_validate(each["audit"]))
    message = "no audit is stored; `rewardlab run` makes one"
    return Evidence(seeds=seeds, audit=Audit(verdict="undecided", message=message))
