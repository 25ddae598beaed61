"""The main job: check a study, audit it, train it, sum it up and write its report."""

import os
from pathlib import Path

from rich.console import Console

from rewardlab.errors import InputError, at
from rewardlab.report.page import write_report
from rewardlab.study.audits import audit_designs
from rewardlab.study.file import open_study, parse_seeds
from rewardlab.study.plan import plan_study
from rewardlab.study.runner import train_runs
from rewardlab.study.store import Store
from rewardlab.study.summary import Results, summarise


def run(
    study: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    seeds: int | str | list[int] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Results:
    """Run a study file or a bundled study, as `rewardlab run` does."""
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: input should be at least 1")
    with at("seeds"):
        chosen_seeds = None if seeds is None else parse_seeds(seeds)
    name = os.fspath(study)
    content = open_study(name)
    with at(name):
        plan = plan_study(content, chosen_seeds or content.seeds)
    store = Store(Path("results", plan.name) if out is None else Path(out))
    with store.claim(plan):
        console = Console(stderr=True, quiet=not progress)
        audits = audit_designs(plan, console)
        with at(name):
            failures = train_runs(plan.runs, store, workers, console)
        results = summarise(plan, store, audits, failures)
        write_report(results)
    return results
