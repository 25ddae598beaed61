"""The options of `rewardlab explore`."""

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.options import option
from rewardlab.cli.results import show, stoppable
from rewardlab.core.errors import InputError


def explore(
    experiment: Annotated[str, typer.Argument(help="1, 2a, 2b or key-door.")],
    steps: Annotated[
        str | None,
        option(
            help="The length of each run, such as 1e8.", default="the experiment's", metavar="N"
        ),
    ] = None,
    seeds: shared.Seeds = None,
    variants: Annotated[
        str | None,
        option(
            help="The learners to compare. The room has curious, plain and random. "
            "key-door has learning, random, basic, q-lambda and written.",
            default="all but the last three",
            metavar="A,B",
        ),
    ] = None,
    out: Annotated[
        Path | None, option(help="The results folder.", default="results/explore-EXPERIMENT-STEPS")
    ] = None,
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Run the self-modifying explorer, or the two agents with keys and doors."""
    chosen = None if variants is None else variants.lower().replace(",", " ").split()
    count = None if steps is None else _count(steps)
    with stoppable():
        from rewardlab.api import explore as api

        results = api.explore(
            experiment, steps=count, seeds=seeds, variants=chosen, out=out, workers=workers
        )
    show(results, as_json)


def _count(text: str) -> int:
    try:
        if (number := Decimal(text.replace(",", "_"))) % 1 == 0:
            return int(number)
    except InvalidOperation:
        pass
    raise InputError(f"--steps {text!r:.40}: write a whole number, such as 1000000 or 1e6")
