"""Ends a command that fills a results folder: it shows the results, or says why it stopped."""

import errno
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from rewardlab.cli.status import UNFINISHED
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import printable

if TYPE_CHECKING:
    from rewardlab.explorer.results import ExplorerResults
    from rewardlab.report.audit_page import AuditPage
    from rewardlab.report.display import Results

_MOST_NAMED = 20
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        with prints_aside():
            yield
    except (KeyboardInterrupt, OSError) as stop:
        if isinstance(stop, OSError) and stop.errno not in _OUT_OF_SPACE:
            raise  # the same command would only meet it again
        cause = f": {stop}" if isinstance(stop, OSError) else ""
        typer.echo(f"Stopped{cause}. Nothing is lost; the same command carries on.", err=True)
        raise typer.Exit(UNFINISHED) from None


def show(
    results: "Results | ExplorerResults | AuditPage", as_json: bool, agent: Path | None = None
) -> None:
    from rich.console import Console

    paths = {"report": str(results.report)} | ({"agent": str(agent)} if agent else {})
    if as_json:
        print(json.dumps(results.to_json() | paths))
    else:
        for block in results.blocks():
            Console().print(block)
        print(*(printable(f"{name.title()}: {path}") for name, path in paths.items()), sep="\n")
    stop_if_unfinished(results.unfinished)


def stop_if_unfinished(causes: Mapping[str, str]) -> None:
    for label, cause in list(causes.items())[:_MOST_NAMED]:
        typer.echo(printable(f"unfinished: {label}: {cause}"), err=True)
    if (more := len(causes) - _MOST_NAMED) > 0:
        typer.echo(f"unfinished: {more} more, which the report names", err=True)
    if causes:
        raise typer.Exit(UNFINISHED)
