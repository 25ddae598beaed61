"""Declares and parses the options that several commands share."""

import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rewardlab.core.errors import InputError

_TRUE, _FALSE = ("true", "yes", "on", "t", "y", "1"), ("false", "no", "off", "f", "n", "0")


def option(*names: str, help: str, default: str | bool = False, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, show_default=default, metavar=metavar)


AsJson = Annotated[bool, option("--json", help="Print one JSON object.")]
Seeds = Annotated[
    str | None, option(help="The seeds to run: a count N, or a range A-B.", default="the study's")
]
Workers = Annotated[
    int | None, option(help="How many runs train at a time.", default="one per core")
]
MaxSteps = Annotated[int | None, option(help="The time limit of an episode.", default="the task's")]
Intent = Annotated[str | None, option(help="The formula for what you want.", default="the task's")]
Parameters = Annotated[
    list[str] | None, option("--set", help="Set a parameter of a formula.", metavar="NAME=VALUE")
]
TaskOptions = Annotated[
    list[str] | None, option("--option", help="Set an option of the task.", metavar="NAME=VALUE")
]
Facts = Annotated[
    list[str] | None,
    option("--fact", help="Define a new fact by a formula.", metavar="NAME=FORMULA"),
]
Machines = Annotated[
    list[str] | None,
    option("--machine", help="Load a reward machine from a file.", metavar="NAME=FILE"),
]
Constraints = Annotated[
    list[str] | None,
    option(
        "--constraint",
        help="Bound a formula's expected sum over an episode.",
        metavar="'FORMULA <= NUMBER'",
    ),
]
EnvId = Annotated[str | None, option(help="The task.", default="the agent's own")]
AgentName = Annotated[str | None, option(help="The name of an agent under trained-models/.")]
Checkpoint = Annotated[Path | None, option(help="An agent's file, .safetensors or .pth.")]
Reward = Annotated[str | None, option(help="The reward formula.", default="the agent's own")]
FullyObs = Annotated[bool | None, option(help="Whether the agent sees the whole grid.")]
Random = Annotated[bool, option(help="Act at random.")]
RunCode = Annotated[
    bool,
    option(
        "--run-code", help="Allow running the Python task or reward that the agent's file names."
    ),
]


def pairs(name: str, items: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"{name} {item!r}: write it as NAME=VALUE")
        if found.setdefault(key, value) != value:
            raise InputError(f"{name}: {key!r} is given twice")
    return found


def spans(name: str, items: list[str] | None) -> dict[str, list[str]]:
    found = {key: text.split(":") for key, text in pairs(name, items).items()}
    for key, ends in found.items():
        if len(ends) != 2:
            raise InputError(f"{name} {key}: write the range as LOW:HIGH")
    return found


def typed_pairs(name: str, items: list[str] | None) -> dict[str, Any]:
    """Return values as a study file would read them. Text needs no quotes, and True is true."""

    def typed(text: str) -> Any:
        try:
            return tomllib.loads(f"value = {text.lower() if text.isalpha() else text}")["value"]
        except tomllib.TOMLDecodeError:
            return text

    return {key: typed(text) for key, text in pairs(name, items).items()}


def task_options(
    options: list[str] | None,
    max_steps: int | None,
    facts: list[str] | None,
    machines: list[str] | None,
) -> dict[str, Any]:
    found = typed_pairs("--option", options)
    if facts and "facts" in found:
        raise InputError("give --fact or --option facts, not both; a study file takes both")
    given = {"max_steps": max_steps, "facts": pairs("--fact", facts) or None}
    given["machines"] = pairs("--machine", machines) or None
    return found | {key: value for key, value in given.items() if value is not None}


def with_plain_switches(arguments: list[str], switches: Collection[str]) -> Iterator[str]:
    """Rewrite the original's `--flag true` and `--flag false` as `--flag` and `--no-flag`."""
    waiting = list(reversed(arguments))
    while waiting:
        word = waiting.pop()
        name, _, value = word.partition("=")
        if name in switches and not value and waiting and waiting[-1].lower() in _TRUE + _FALSE:
            value = waiting.pop()
        if name in switches and value.lower() in _TRUE + _FALSE:
            word = name if value.lower() in _TRUE else name.replace("--", "--no-", 1)
        yield word
