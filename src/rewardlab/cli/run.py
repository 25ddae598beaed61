"""The options of `rewardlab run`."""

from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli import cluster_options as clusters
from rewardlab.cli import options as shared
from rewardlab.cli.options import option
from rewardlab.cli.results import show, stoppable


def run(
    study: Annotated[
        str,
        typer.Argument(help="A TOML file, an experiment CSV, a results folder or a bundled study."),
    ],
    out: Annotated[Path | None, option(help="The results folder.", default="results/STUDY")] = None,
    seeds: shared.Seeds = None,
    workers: clusters.Workers = None,
    device: Annotated[
        str, typer.Option(help="Where updates run: cpu or gpu. auto is cpu.")
    ] = "auto",
    wandb: Annotated[bool, option("--wandb", help="Send training curves to W&B.")] = False,
    tensorboard: Annotated[
        bool, option("--tensorboard", help="Write training curves for TensorBoard.")
    ] = False,
    as_json: shared.AsJson = False,
    cluster: clusters.Cluster = None,
    queue: clusters.Queue = None,
    memory: clusters.Memory = None,
    walltime: clusters.Walltime = None,
    interface: clusters.Interface = None,
    directives: clusters.Directives = None,
    no_tls: clusters.NoTls = False,
) -> None:
    """Audit and train every design of a study on every seed, and write a report."""
    options = clusters.given(queue, memory, walltime, interface, directives, no_tls)
    with stoppable():
        from rewardlab.api import run as api

        results = api.run(
            study,
            out=out,
            seeds=seeds,
            workers=workers,
            device=device,
            wandb=wandb,
            tensorboard=tensorboard,
            cluster=cluster,
            cluster_options=options,
        )
    show(results, as_json)
