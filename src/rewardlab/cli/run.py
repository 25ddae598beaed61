"""The options of `rewardlab run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.options import option
from rewardlab.cli.results import show, stoppable


def _of_cluster(*names: str, help: str, default: str | bool = False) -> Any:
    return typer.Option(*names, help=help, show_default=default, rich_help_panel="On a cluster")


def run(
    study: Annotated[
        str,
        typer.Argument(help="A TOML file, an experiment CSV, a results folder or a bundled study."),
    ],
    out: Annotated[Path | None, option(help="The results folder.", default="results/STUDY")] = None,
    seeds: shared.Seeds = None,
    workers: Annotated[
        int | None, option(help="Runs at a time.", default="one per core, or 20 cluster jobs")
    ] = None,
    device: Annotated[
        str, typer.Option(help="Where updates run: cpu or gpu. auto is cpu.")
    ] = "auto",
    wandb: Annotated[bool, option("--wandb", help="Send training curves to W&B.")] = False,
    tensorboard: Annotated[
        bool, option("--tensorboard", help="Write training curves for TensorBoard.")
    ] = False,
    as_json: shared.AsJson = False,
    cluster: Annotated[
        str | None, _of_cluster(help="sge, slurm, or the address of a Dask scheduler.")
    ] = None,
    queue: Annotated[str | None, _of_cluster(help="The queue or partition.")] = None,
    memory: Annotated[str | None, _of_cluster(help="For each job.", default="2GB")] = None,
    walltime: Annotated[
        str | None,
        _of_cluster("--walltime", "--wall-time", help="Of each job.", default="04:00:00"),
    ] = None,
    interface: Annotated[
        str | None, _of_cluster(help="The network interface, such as ib0.")
    ] = None,
    directives: Annotated[
        list[str] | None, _of_cluster("--directive", help="A further option of qsub or sbatch.")
    ] = None,
    no_tls: Annotated[
        bool, _of_cluster("--no-tls", help="Allow a tcp:// address on another machine.")
    ] = False,
) -> None:
    """Audit and train every design of a study on every seed, and write a report."""
    given = {"queue": queue, "memory": memory, "walltime": walltime, "interface": interface}
    options = given | {"directives": directives or None, "tls": False if no_tls else None}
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
            cluster_options={name: each for name, each in options.items() if each is not None},
        )
    show(results, as_json)
