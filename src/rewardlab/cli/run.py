"""`rewardlab run`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli.status import UNFINISHED


def run(
    study: Annotated[str, typer.Argument(help="A TOML file, or a name from `rewardlab list`.")],
    out: Annotated[
        Path | None, typer.Option(help="The results folder.", show_default="results/STUDY")
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(help="A count N or a range A-B, in place of the study's.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Runs at a time.", show_default="one per core")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the summary as one JSON object.")
    ] = False,
) -> None:
    """Audit and train every design of a study on every seed, and write a report."""
    try:
        from rich.console import Console

        from rewardlab import pipeline
        from rewardlab.report.final import terminal_table

        results = pipeline.run(study, out=out, seeds=seeds, workers=workers)
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished runs are kept; the same command trains the rest.", err=True)
        raise typer.Exit(UNFINISHED) from None
    if as_json:
        print(json.dumps(results.to_json() | {"report": str(results.report)}))
    else:
        for task, outcomes in results.by_task().items():
            Console().print(terminal_table(task, outcomes))
        print(f"Report: {results.report}")
    for label, cause in results.unfinished.items():
        typer.echo(f"unfinished: {label}: {cause}", err=True)
    if results.unfinished:
        raise typer.Exit(UNFINISHED)
