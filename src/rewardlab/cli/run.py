"""`rewardlab run`"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rewardlab.cli.options import prints_aside
from rewardlab.cli.status import UNFINISHED

if TYPE_CHECKING:
    from rewardlab.report.shown import Results


def run(
    study: Annotated[
        str, typer.Argument(help="A TOML file, an experiment CSV, or a name from `rewardlab list`.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The results folder.", show_default="results/STUDY")
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(help="A count N or a range A-B, in place of the study's.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Runs at a time.", show_default="one per core")
    ] = None,
    device: Annotated[str, typer.Option(help="Where updates run: auto, cpu or gpu.")] = "auto",
    wandb: Annotated[bool, typer.Option("--wandb", help="Send training curves to W&B.")] = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write training curves for TensorBoard.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the summary as one JSON object.")
    ] = False,
) -> None:
    """Audit and train every design of a study on every seed, and write a report."""
    with stoppable():
        from rewardlab import pipeline

        results = pipeline.run(
            study,
            out=out,
            seeds=seeds,
            workers=workers,
            device=device,
            wandb=wandb,
            tensorboard=tensorboard,
        )
    show(results, as_json)


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        with prints_aside():
            yield
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished runs are kept; the same command trains the rest.", err=True)
        raise typer.Exit(UNFINISHED) from None


def show(results: "Results", as_json: bool, agent: Path | None = None) -> None:
    from rich.console import Console

    from rewardlab.report.final import terminal_table

    paths = {"report": str(results.report)} | ({"agent": str(agent)} if agent else {})
    if as_json:
        print(json.dumps(results.to_json() | paths))
    else:
        for task, outcomes in results.by_task().items():
            Console().print(terminal_table(task, outcomes))
        print(*(f"{name.title()}: {path}" for name, path in paths.items()), sep="\n")
    for label, cause in results.unfinished.items():
        typer.echo(f"unfinished: {label}: {cause}", err=True)
    if results.unfinished:
        raise typer.Exit(UNFINISHED)
