"""`rewardlab explore`: an experiment with the self-modifying learners, on many seeds."""

import os
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from rich.console import Console

from rewardlab.core.errors import at
from rewardlab.core.terminal import say
from rewardlab.explorer.lives import EXPERIMENTS
from rewardlab.explorer.results import ExplorerResults
from rewardlab.explorer.runs import exploring_jobs, plan_exploration
from rewardlab.study.execution.runner import Cores, run_jobs, say_reuse
from rewardlab.study.spec.study_file import parse_seeds
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.versions import claim


def explore(
    experiment: str,
    *,
    steps: int | None = None,
    seeds: int | str | list[int] | None = None,
    variants: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> ExplorerResults:
    """Run the experiment `1`, `2a`, `2b` or `key-door`, as `rewardlab explore` does."""
    name, cores = str(experiment).lower(), Cores(workers)
    with at("seeds"):
        chosen_seeds = None if seeds is None else parse_seeds(seeds)
    runs = plan_exploration(name, steps, chosen_seeds, variants)
    store = Store(Path("results", f"explore-{name}-{runs[0].steps}") if out is None else Path(out))
    about = {"name": f"explore-{name}", "description": EXPERIMENTS[name].description}
    with claim(store, runs, about) as change:
        jobs = exploring_jobs([run for run in runs if not store.is_finished(run)], store)
        console = Console(stderr=True, quiet=not progress)
        if change:
            say(console, change)
        stored = say_reuse(console, runs, store)
        load_the_report = partial(import_module, "rewardlab.explorer.page")
        failures = run_jobs(jobs, store, cores, console, stored, load_the_report)
        # Only now, as loading Matplotlib would have held the workers up.
        from rewardlab.explorer.page import conclude_exploration

        return conclude_exploration(runs, store, failures)
