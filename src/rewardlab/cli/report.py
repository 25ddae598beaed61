"""The options of `rewardlab report`."""

from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.results import show, stoppable


def report(
    folder: Annotated[Path, typer.Argument(help="The results of `run`, `train` or `explore`.")],
    curves: Annotated[
        str, typer.Option(help="median, in its interval, or mean, in one standard deviation.")
    ] = "median",
    as_json: shared.AsJson = False,
) -> None:
    """Rebuild the report, its figures and the summary from stored results."""
    with stoppable():
        from rewardlab.api.rebuild import rebuild

        results = rebuild(folder, curves=curves)
    show(results, as_json)
