"""The options that send a command's training to a cluster."""

from typing import Annotated, Any

import typer

from rewardlab.cli.options import option


def _option(*names: str, help: str, default: str | bool = False) -> Any:
    return typer.Option(*names, help=help, show_default=default, rich_help_panel="On a cluster")


Workers = Annotated[
    int | None,
    option(help="How many runs train at a time.", default="one per core, or 20 cluster jobs"),
]
Cluster = Annotated[
    str | None, _option(help="Train on a cluster: sge, slurm, or the address of a Dask scheduler.")
]
Queue = Annotated[str | None, _option(help="The queue or partition.")]
Memory = Annotated[str | None, _option(help="The memory for each job.", default="2GB")]
Walltime = Annotated[
    str | None,
    _option("--walltime", "--wall-time", help="The time limit of each job.", default="04:00:00"),
]
Interface = Annotated[str | None, _option(help="The network interface, such as ib0.")]
Directives = Annotated[
    list[str] | None, _option("--directive", help="Pass this option on to qsub or sbatch.")
]
NoTls = Annotated[
    bool, _option("--no-tls", help="Allow an unencrypted tcp:// address on another machine.")
]


def given(
    queue: str | None,
    memory: str | None,
    walltime: str | None,
    interface: str | None,
    directives: list[str] | None,
    no_tls: bool,
) -> dict[str, Any]:
    """Return those that were given, by their names in Python."""
    named = {"queue": queue, "memory": memory, "walltime": walltime, "interface": interface}
    options = named | {"directives": directives or None, "tls": False if no_tls else None}
    return {name: each for name, each in options.items() if each is not None}
