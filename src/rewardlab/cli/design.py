"""The options of `rewardlab design`, and its exit status."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rewardlab.cli import cluster_options as clusters
from rewardlab.cli import options as shared
from rewardlab.cli.options import option
from rewardlab.cli.results import stoppable
from rewardlab.cli.settings_options import options_of
from rewardlab.cli.status import NOT_ALIGNED
from rewardlab.search.designing.options import DesignOptions


@options_of(DesignOptions)
def design(
    task: Annotated[
        str,
        typer.Argument(
            help="A built-in task, a Gymnasium id, a CSV table, file.py:Class or a study."
        ),
    ],
    ranges: Annotated[
        list[str] | None,
        option(
            "--range",
            help="The range in which to tune a parameter of --reward.",
            metavar="NAME=LOW:HIGH",
        ),
    ] = None,
    out: Annotated[
        Path | None, option(help="The results folder.", default="results/design-TASK")
    ] = None,
    workers: clusters.Workers = None,
    max_steps: shared.MaxSteps = None,
    parameters: shared.Parameters = None,
    options: shared.TaskOptions = None,
    facts: shared.Facts = None,
    machines: shared.Machines = None,
    constraints: shared.Constraints = None,
    as_json: shared.AsJson = False,
    cluster: clusters.Cluster = None,
    queue: clusters.Queue = None,
    memory: clusters.Memory = None,
    walltime: clusters.Walltime = None,
    interface: clusters.Interface = None,
    directives: clusters.Directives = None,
    no_tls: clusters.NoTls = False,
    **others: Any,
) -> None:
    """Find a reward that passes the audit and teaches best, and confirm it on fresh seeds."""
    given = shared.task_options(options, max_steps, facts, machines) | others
    given |= {"ranges": shared.spans("--range", ranges), "constraints": constraints}
    given["parameters"] = shared.pairs("--set", parameters)
    on_cluster = clusters.given(queue, memory, walltime, interface, directives, no_tls)
    with stoppable():
        from rewardlab.api import design as api

        found = api.design(
            task, out=out, workers=workers, cluster=cluster, cluster_options=on_cluster, **given
        )
    print(json.dumps(found.to_json()) if as_json else found)
    if found.reward is None:
        raise typer.Exit(NOT_ALIGNED)
