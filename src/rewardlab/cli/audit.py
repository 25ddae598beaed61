"""The options of `rewardlab audit`, and its exit status."""

import json
from contextlib import suppress
from typing import Annotated, Any

import typer

from rewardlab.analysis.options import AuditOptions
from rewardlab.cli.options import (
    AsJson,
    Constraints,
    Facts,
    Machines,
    MaxSteps,
    Parameters,
    TaskOptions,
    option,
    pairs,
    spans,
    task_options,
)
from rewardlab.cli.settings_options import options_of
from rewardlab.cli.status import NOT_ALIGNED, UNDECIDED
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import InputError, printable


@options_of(AuditOptions)
def audit(
    task: Annotated[
        str,
        typer.Argument(
            help="A built-in task, a Gymnasium id, a CSV table, file.py:Class or a study."
        ),
    ],
    formula: Annotated[
        str | None,
        typer.Argument(
            help="The reward formula. On a task of the gallery, the default is its faulty reward."
        ),
    ] = None,
    max_steps: MaxSteps = None,
    parameters: Parameters = None,
    options: TaskOptions = None,
    facts: Facts = None,
    machines: Machines = None,
    constraints: Constraints = None,
    scan: Annotated[
        list[str] | None,
        option(
            help="Find the values of a parameter, or of gamma, at which the reward is aligned.",
            metavar="NAME=LOW:HIGH",
        ),
    ] = None,
    policies: Annotated[
        list[str] | None,
        option(
            "--policy", help="A policy of your own for the search to try.", metavar="FILE.py:NAME"
        ),
    ] = None,
    as_json: AsJson = False,
    **others: Any,
) -> None:
    """Say what the best policy under a reward does, and whether that is what you want."""
    if formula and formula.startswith("--"):
        raise InputError(f"no such option: {formula}")
    of_the_task = task_options(options, max_steps, facts, machines)
    given = {name: value for name, value in others.items() if value is not None}
    checked = AuditOptions.checked(
        given
        | {
            "parameters": pairs("--set", parameters),
            "scan": spans("--scan", scan),
            "constraints": constraints or [],
        }
    )
    from rewardlab.api.audit import audit_study, audit_task
    from rewardlab.study.spec.study_file import names_a_study

    is_study, own = names_a_study(task), policies or []
    if is_study and (formula or of_the_task):
        raise InputError("a study has its own rewards, facts and options, so leave those out")
    with prints_aside():
        if is_study:
            audits = audit_study(task, checked, own)
        else:
            audits = {"": audit_task(task, of_the_task, formula, checked, {}, own)}
    if as_json:
        data = {label: each.to_json() for label, each in audits.items()}
        text = json.dumps({"designs": data} if is_study else data[""])
    else:
        text = "\n\n".join(
            f"{printable(k)} is {each}" if k else str(each) for k, each in audits.items()
        )
    with suppress(BrokenPipeError):  # as under `| head -1`, which must not change the status
        print(text, flush=True)
    verdicts = {each.verdict for each in audits.values()}
    if verdicts & {"misaligned", "suspect", "unsolvable"}:
        raise typer.Exit(NOT_ALIGNED)
    if "undecided" in verdicts:
        raise typer.Exit(UNDECIDED)
