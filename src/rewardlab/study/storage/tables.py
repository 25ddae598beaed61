"""Writes and reads scores and term returns as CSV tables, for one run or a whole study."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from rewardlab.learn.episodes import Score
from rewardlab.learn.history import History
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.store import CURVES, EVALUATIONS, TERMS, reading

TermReturns = dict[int, dict[str, float]]  # by step, then by term
# The column for each of a score's means; `return` cannot be the name of a field.
MEASURES = {field.removesuffix("_"): field for field in Score._fields[1:-1]}
COLUMNS = ("task", "design", "seed", "step", "episodes", *MEASURES)
_FORMULA_START = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+@-])")


def run_tables(run: Run, history: History) -> dict[str, bytes]:
    files = {name: io.StringIO() for name in (CURVES, EVALUATIONS, TERMS)}
    columns = list(run.swept), list(run.measures)
    write_scores(files[CURVES], *columns, [(run, history.curve)])
    write_scores(files[EVALUATIONS], *columns, [(run, history.evaluations)])
    write_term_returns(files[TERMS], list(run.swept), [(run, history.term_returns)])
    return {name: file.getvalue().encode() for name, file in files.items()}


def write_scores(
    file: IO[str],
    swept: Sequence[str],
    metrics: Sequence[str],
    scores: Iterable[tuple[Run, Mapping[int, Score]]],
) -> None:
    def rows(by_step: Mapping[int, Score]) -> Iterator[tuple[Any, ...]]:
        for step, score in by_step.items():
            yield step, *score[:-1], *map((score.metrics or {}).get, metrics)

    columns = (*COLUMNS, *map(_cell, metrics))
    _write(file, columns, swept, ((run, rows(each)) for run, each in scores))


def write_term_returns(
    file: IO[str], swept: Sequence[str], term_returns: Iterable[tuple[Run, TermReturns]]
) -> None:
    def rows(by_step: TermReturns) -> Iterator[tuple[Any, ...]]:
        for step, by_term in by_step.items():
            yield from ((step, _cell(term), paid) for term, paid in by_term.items())

    columns = (*COLUMNS[:4], "term", "paid")
    _write(file, columns, swept, ((run, rows(each)) for run, each in term_returns))


def _write(
    file: IO[str],
    columns: Sequence[str],
    swept: Sequence[str],
    rows: Iterable[tuple[Run, Iterable[Sequence[Any]]]],
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*columns, *map(_cell, swept)])
    for run, own in rows:
        names = [_cell(run.task.name), _cell(run.design), run.seed]
        settings = [_cell(run.setting(key)) for key in swept]
        writer.writerows([*names, *row, *settings] for row in own)


def read_scores(path: Path, metrics: Collection[str] = ()) -> dict[int, Score]:
    def score(row: Mapping[str, str]) -> Score:
        means: list[Any] = [float(row[key]) if row[key] else None for key in MEASURES]
        others = {name: float(cell) for name in metrics if (cell := row[_cell(name)])}
        return Score(int(row["episodes"]), *means)._replace(metrics=others or None)

    with reading(path), path.open(encoding="utf-8", newline="") as file:
        return {int(row["step"]): score(row) for row in csv.DictReader(file)}


def read_term_returns(path: Path) -> TermReturns:
    term_returns: TermReturns = {}
    with reading(path), path.open(encoding="utf-8", newline="") as file:
        for _, _, _, step, term, paid, *_ in list(csv.reader(file))[1:]:
            term_returns.setdefault(int(step), {})[term.removeprefix("'")] = float(paid)
    return term_returns


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # The writer leaves a carriage return unquoted, and a spreadsheet that splits at semicolons or
    # tabs ignores quotes in mid-line. What could then start a cell must not look like a formula.
    return _FORMULA_START.sub(r"\1'", value.replace("\r", " "))
