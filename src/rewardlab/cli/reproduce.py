"""The options of `rewardlab reproduce`, and its tables of claims."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.results import stop_if_unfinished, stoppable


def reproduce(
    out: Annotated[
        Path, typer.Option(help="The results folder. Each study gets a folder inside it.")
    ] = Path("results/dissertation"),
    seeds: shared.Seeds = None,
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Run the dissertation's studies, and set each published claim beside the result."""
    with stoppable():
        from rich.console import Console

        from rewardlab.api.reproduce import claim_row, judge, run_studies
        from rewardlab.report.tables import rich_table
        from rewardlab.study.results.answers import with_interval

        studies = run_studies(out, seeds=seeds, workers=workers)
        stop_if_unfinished({k: v for each in studies.values() for k, v in each.unfinished.items()})
        claims = judge(studies, out)
    if as_json:
        print(json.dumps({"claims": [claim_row(each) for each in claims], "folder": str(out)}))
        return
    for study in dict.fromkeys(each.study for each in claims):
        rows = [
            {"Claim": claim, "Measure": measure, "Ours": with_interval(found.ours, brief=True)}
            | {"Verdict": found.verdict or ""}
            for name, claim, measure, found in claims
            if name == study
        ]
        Console().print(rich_table(study, rows, []))
    print(f"Figures, tables and each study's report: {out}")
