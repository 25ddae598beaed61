"""Scores as CSV tables: `curves.csv` and `evaluations.csv`, of one run or of a whole study."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from rewardlab.learn.episodes import Score
from rewardlab.study.runs import Run

CURVES, EVALUATIONS = "curves.csv", "evaluations.csv"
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


def _cell(value: Any) -> Any:
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
