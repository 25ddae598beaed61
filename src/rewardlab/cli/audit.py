"""The options of `rewardlab audit`, and its exit status."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli.options import (
    AsJson,
    Intent,
    MaxSteps,
    Parameters,
    TaskOptions,
    option,
    pairs,
    typed_pairs,
)
from rewardlab.cli.status import NOT_ALIGNED, UNDECIDED
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import InputError


def audit(
    task: Annotated[
        str, typer.Argument(help="A task from `rewardlab list`, an id or a CSV table.")
    ],
    formula: Annotated[
        str | None, typer.Argument(help="The reward. A task of the gallery has a faulty one.")
    ] = None,
    intent: Intent = None,
    gamma: Annotated[float | None, option(help="The discount.", default="0.99")] = None,
    max_steps: MaxSteps = None,
    time_limit: Annotated[
        str | None,
        option(help="bootstrap, deadline or none.", default="as in training", metavar="RULE"),
    ] = None,
    criterion: Annotated[
        str, option(help="discounted, or average for the reward per step.", default=True)
    ] = "discounted",
    level_seed: Annotated[
        int | None, option(help="Audit this level.", default="a sample of levels")
    ] = None,
    levels: Annotated[int | None, option(help="Audit this many level seeds.")] = None,
    parameters: Parameters = None,
    options: TaskOptions = None,
    scan: Annotated[
        list[str] | None,
        option(help="Find where a parameter, or gamma, is aligned.", metavar="NAME=LOW:HIGH"),
    ] = None,
    compare: Annotated[
        str | None, option(help="Compare with another reward.", metavar="FORMULA")
    ] = None,
    tolerance: Annotated[
        float, option(help="The share of the intent at stake that may be lost.", default=True)
    ] = 0.02,
    mended: Annotated[bool, option("--mended", help="Take the gallery's mended reward.")] = False,
    repair: Annotated[bool, option(help="Try the standard mends on a misaligned reward.")] = True,
    effort: Annotated[float, option(help="Multiplies the limits on work.", default=True)] = 1.0,
    gif: Annotated[Path | None, option(help="Save an animation of a grid's witness.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say what the best policy under a reward does, and whether that is what you want."""
    if formula and formula.startswith("--"):
        raise InputError(f"no such option: {formula}")
    task_options = typed_pairs("--option", options)
    if max_steps is not None:
        task_options["max_steps"] = max_steps
    spans = {name: text.split(":") for name, text in pairs("--scan", scan).items()}
    for name, ends in spans.items():
        if len(ends) != 2:
            raise InputError(f"--scan {name}: write the range as LOW:HIGH")

    from rewardlab.api.audit import AuditOptions, answer

    asked = AuditOptions.checked(
        {
            "reward": formula,
            "intent": intent,
            "gamma": gamma,
            "time_limit": time_limit,
            "criterion": criterion,
            "parameters": pairs("--set", parameters),
            "tolerance": tolerance,
            "level_seed": level_seed,
            "levels": levels,
            "scan": spans,
            "compare": compare,
            "mended": mended,
            "repair": repair,
            "effort": effort,
            "gif": gif,
        }
    )
    with prints_aside():
        result = answer(task, task_options, asked, {})
    with suppress(BrokenPipeError):  # as under `| head -1`, which must not change the status
        print(json.dumps(result.to_json()) if as_json else result, flush=True)
    if result.verdict in ("misaligned", "unsolvable"):
        raise typer.Exit(NOT_ALIGNED)
    if result.verdict == "undecided":
        raise typer.Exit(UNDECIDED)
