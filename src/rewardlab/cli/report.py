"""The options of `rewardlab report`."""

from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.results import show, stoppable


def report(
    folder: Annotated[
        Path, typer.Argument(help="A results folder, or a file with the output of `audit --json`.")
    ],
    curves: Annotated[
        str,
        typer.Option(help="Draw the seeds' median and its interval, or their mean and deviation."),
    ] = "median",
    as_json: shared.AsJson = False,
) -> None:
    """Rebuild the report, its figures and the summary from stored results."""
    with stoppable():
        from rewardlab.api.rebuild import rebuild

        results = rebuild(folder, curves=curves)
    show(results, as_json)
