"""Scores and accounts as CSV tables, of one run or of a whole study."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from rewardlab.learn.episodes import Score
from rewardlab.study.runs import Run

CURVES, EVALUATIONS, TERMS = "curves.csv", "evaluations.csv", "terms.csv"
Accounts = dict[int, dict[str, float]]  # by step, then by term
# The column for each of a score's means; `return` cannot be the name of a field.
MEASURES = {field.removesuffix("_"): field for field in Score._fields[1:]}
COLUMNS = ("task", "design", "seed", "step", "episodes", *MEASURES)


def write_scores(
    file: TextIO, swept: Sequence[str], scores: Iterable[tuple[Run, Mapping[int, Score]]]
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COLUMNS, *swept])
    for run, by_step in scores:
        names = [_cell(run.task.name), _cell(run.design), run.seed]
        settings = [_cell(run.setting(key)) for key in swept]
        writer.writerows([*names, step, *score, *settings] for step, score in by_step.items())


def read_scores(path: Path) -> dict[int, Score]:
    with path.open(encoding="utf-8", newline="") as file:
        return {
            int(row["step"]): Score(
                int(row["episodes"]), *(float(row[key]) if row[key] else None for key in MEASURES)
            )
            for row in csv.DictReader(file)
        }


def write_accounts(
    file: TextIO, swept: Sequence[str], accounts: Iterable[tuple[Run, Accounts]]
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COLUMNS[:4], "term", "paid", *swept])
    for run, by_step in accounts:
        names = [_cell(run.task.name), _cell(run.design), run.seed]
        settings = [_cell(run.setting(key)) for key in swept]
        for step, by_term in by_step.items():
            writer.writerows(
                [*names, step, _cell(term), paid, *settings] for term, paid in by_term.items()
            )


def read_accounts(path: Path) -> Accounts:
    accounts: Accounts = {}
    with path.open(encoding="utf-8", newline="") as file:
        for _, _, _, step, term, paid, *_ in list(csv.reader(file))[1:]:
            accounts.setdefault(int(step), {})[term.removeprefix("'")] = float(paid)
    return accounts


def _cell(value: Any) -> Any:
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
