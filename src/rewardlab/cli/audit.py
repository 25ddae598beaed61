"""The options of `rewardlab audit`, and its exit status."""

import json
from contextlib import suppress
from typing import Annotated, Any

import typer

from rewardlab.analysis.options import AuditOptions
from rewardlab.cli.options import (
    AsJson,
    Facts,
    MaxSteps,
    Parameters,
    TaskOptions,
    option,
    pairs,
    task_options,
)
from rewardlab.cli.settings_options import options_of
from rewardlab.cli.status import NOT_ALIGNED, UNDECIDED
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import InputError


@options_of(AuditOptions)
def audit(
    task: Annotated[
        str, typer.Argument(help="A task from `rewardlab list`, an id or a CSV table.")
    ],
    formula: Annotated[
        str | None, typer.Argument(help="The reward. A task of the gallery has a faulty one.")
    ] = None,
    max_steps: MaxSteps = None,
    parameters: Parameters = None,
    options: TaskOptions = None,
    facts: Facts = None,
    scan: Annotated[
        list[str] | None,
        option(help="Find where a parameter, or gamma, is aligned.", metavar="NAME=LOW:HIGH"),
    ] = None,
    as_json: AsJson = False,
    **others: Any,
) -> None:
    """Say what the best policy under a reward does, and whether that is what you want."""
    if formula and formula.startswith("--"):
        raise InputError(f"no such option: {formula}")
    of_the_task = task_options(options, max_steps, facts)
    spans = {name: text.split(":") for name, text in pairs("--scan", scan).items()}
    for name, ends in spans.items():
        if len(ends) != 2:
            raise InputError(f"--scan {name}: write the range as LOW:HIGH")
    given = {name: value for name, value in others.items() if value is not None}
    checked = AuditOptions.checked(
        given | {"parameters": pairs("--set", parameters), "scan": spans}
    )
    from rewardlab.api.audit import audit_task

    with prints_aside():
        result = audit_task(task, of_the_task, formula, checked, {})
    with suppress(BrokenPipeError):  # as under `| head -1`, which must not change the status
        print(json.dumps(result.to_json()) if as_json else result, flush=True)
    if result.verdict in ("misaligned", "unsolvable"):
        raise typer.Exit(NOT_ALIGNED)
    if result.verdict == "undecided":
        raise typer.Exit(UNDECIDED)
