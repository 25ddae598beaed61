"""`rewardlab audit`"""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from rewardlab.cli.status import NOT_ALIGNED, UNDECIDED
from rewardlab.errors import InputError


def _option(*names: str, help: str, default: str | bool = False, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, show_default=default, metavar=metavar)


def audit(
    task: Annotated[
        str, typer.Argument(help="A task from `rewardlab list`, an id or a CSV table.")
    ],
    formula: Annotated[
        str | None, typer.Argument(help="The reward. A task of the gallery has a faulty one.")
    ] = None,
    intent: Annotated[
        str | None, _option(help="The formula for what you want.", default="the task's")
    ] = None,
    gamma: Annotated[float | None, _option(help="The discount.", default="0.99")] = None,
    max_steps: Annotated[
        int | None, _option(help="The length of an episode.", default="the task's")
    ] = None,
    time_limit: Annotated[
        str | None,
        _option(help="bootstrap, deadline or none.", default="as in training", metavar="RULE"),
    ] = None,
    criterion: Annotated[
        str, _option(help="discounted, or average for the reward per step.", default=True)
    ] = "discounted",
    level_seed: Annotated[
        int | None, _option(help="Audit this level.", default="a sample of levels")
    ] = None,
    levels: Annotated[int | None, _option(help="Audit this many level seeds.")] = None,
    parameters: Annotated[
        list[str] | None, _option("--set", help="A parameter's value.", metavar="NAME=VALUE")
    ] = None,
    options: Annotated[
        list[str] | None, _option("--option", help="An option of the task.", metavar="NAME=VALUE")
    ] = None,
    scan: Annotated[
        list[str] | None,
        _option(help="Find where a parameter, or gamma, is aligned.", metavar="NAME=LOW:HIGH"),
    ] = None,
    compare: Annotated[
        str | None, _option(help="Compare with another reward.", metavar="FORMULA")
    ] = None,
    tolerance: Annotated[
        float, _option(help="The share of the possible intent that may be lost.", default=True)
    ] = 0.02,
    mended: Annotated[bool, _option("--mended", help="Take the gallery's mended reward.")] = False,
    repair: Annotated[bool, _option(help="Try the standard mends on a misaligned reward.")] = True,
    effort: Annotated[float, _option(help="Multiplies the limits on work.", default=True)] = 1.0,
    gif: Annotated[Path | None, _option(help="Save an animation of a grid's witness.")] = None,
    as_json: Annotated[bool, _option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what the best policy under a reward does, and whether that is what you want."""
    if formula and formula.startswith("--"):
        raise InputError(f"no such option: {formula}")
    task_options = {name: _typed(text) for name, text in _pairs("--option", options).items()}
    if max_steps is not None:
        task_options["max_steps"] = max_steps
    spans = {name: text.split(":") for name, text in _pairs("--scan", scan).items()}
    for name, ends in spans.items():
        if len(ends) != 2:
            raise InputError(f"--scan {name}: write the range as LOW:HIGH")

    from rewardlab.auditing import Asked, answer
    from rewardlab.report.verdict import audit_text

    asked = Asked.checked(
        {
            "reward": formula,
            "intent": intent,
            "gamma": gamma,
            "time_limit": time_limit,
            "criterion": criterion,
            "parameters": _pairs("--set", parameters),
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
    result = answer(task, task_options, asked)
    print(json.dumps(result.to_json()) if as_json else audit_text(result, asked.scan))
    if result.verdict in ("misaligned", "unsolvable"):
        raise typer.Exit(NOT_ALIGNED)
    if result.verdict == "undecided":
        raise typer.Exit(UNDECIDED)


def _pairs(option: str, items: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise InputError(f"{option} {item!r}: write it as NAME=VALUE")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option}: {name!r} is given twice")
    return pairs


def _typed(text: str) -> Any:
    """A value as a study file would read it. Text needs no quotes, and True is true."""
    try:
        return tomllib.loads(f"value = {text.lower() if text.isalpha() else text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
