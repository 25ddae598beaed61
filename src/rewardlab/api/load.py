"""`rewardlab.load`: stored results as tables and plots. It writes nothing and runs no user code."""

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rewardlab.core.errors import InputError, printable, unknown
from rewardlab.study.storage.listing import ListedRun, Listing, Row
from rewardlab.study.storage.store import CONFIRMATION, CURVES, EVALUATIONS, STUDY, Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOT_MEASURES = ("task", "design", "variant", "seed", "step", "episodes")
_MOST_SUGGESTED = 3


def load(folder: str | os.PathLike[str]) -> "StoredResults":
    """Open the results folder of `run`, `train`, `design` or `explore`.

    The result has the tables `curves` and `evaluations`, and the methods `plot` and `methods`.
    For a `design`, they cover its confirmation on fresh seeds. If some runs have not finished,
    `load` warns, leaves them out, and lists them in `unfinished`.
    """
    results = StoredResults(Listing(Store(_results_folder(folder))))
    if results.unfinished:
        warnings.warn(
            f"{len(results.unfinished)} of the runs in {os.fspath(folder)} have not finished and "
            "are left out; `.unfinished` lists them, and the command that began them carries on",
            stacklevel=2,
        )
    return results


def _results_folder(given: str | os.PathLike[str]) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"folder = {given!r:.60}: give the path of a results folder")
    path = Path(given).expanduser()
    try:
        for folder in (path, path / CONFIRMATION):
            if (folder / STUDY).is_file():
                return folder.absolute()  # as the tables are read later
        above = (each for each in path.parents if path.exists() and (each / STUDY).is_file())
        nearby = [*above] or sorted(each.parent for each in path.glob(f"*/{STUDY}"))
        fault = "there is no such folder"
        if path.exists():
            fault = (
                f"it holds no results, as it has no {STUDY}" if path.is_dir() else "it is a file"
            )
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    advice = " or ".join(map(str, nearby[:_MOST_SUGGESTED])) or "a folder such as results/farming"
    raise InputError(f"{path}: {fault}; load {advice}")


class StoredResults:
    """The finished runs of a results folder. Each table is read when it is first used."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.name, self.description = listing.name, listing.description
        self.folder = listing.store.folder
        self.unfinished = listing.unfinished  # why each such run is left out, by its label

    def __repr__(self) -> str:
        finished, planned = len(self._listing.finished), len(self._listing.runs)
        return printable(
            f"<results of {self.name}: {finished} of {planned} runs, in {self.folder}>"
        )

    @cached_property
    def evaluations(self) -> list[Row]:
        """One dict for each evaluation of each run, ready for `pandas.DataFrame`.

        The keys are the columns of `evaluations.csv`. An exploration has no evaluations.
        """
        return [] if self._listing.is_exploration else self._table(EVALUATIONS)

    @cached_property
    def curves(self) -> list[Row]:
        """One dict for each training update of each run, ready for `pandas.DataFrame`.

        The keys are the columns of `curves.csv`. A mean is None if no episode ended in that update.
        """
        return self._table(CURVES)

    def _table(self, name: str) -> list[Row]:
        return [row for run in self._listing.finished for row in self._listing.rows(run, name)]

    def methods(self) -> str:
        """Return the report's methods block: the settings, seeds, versions and processor."""
        from rewardlab.study.results.methods import methods_paragraphs

        return "\n\n".join(methods_paragraphs(self._listing))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        measure: str | None = None,
        task: str | None = None,
        designs: str | Sequence[str] | None = None,
        mean: bool = False,
    ) -> "Axes":
        """Draw the learning curves on `ax`, or on a new pyplot figure, and return the axes.

        Each seed is a thin line, and each design's median is a thick one in its 95% interval.
        With `mean`, the thick line is the mean, in a band of one standard deviation.
        `measure` is a column of `evaluations`, and is the intent by default. In an exploration
        it is a column of `curves`, and is the goals so far. `task` and `designs` choose by name
        what is drawn. Fonts, sizes and colours follow your own Matplotlib style.
        """
        listing, runs = self._listing, self._chosen(task, designs)
        table, usual = (CURVES, "goals") if listing.is_exploration else (EVALUATIONS, "intent")
        measure, is_one_task = measure or usual, len({run.task for run in runs}) == 1
        curves: dict[str, list[dict[int, float]]] = {}
        measures: dict[str, None] = {}
        for run in runs:
            rows = listing.rows(run, table)
            left_out = (*_NOT_MEASURES, *listing.swept)
            own = [
                key for key, cell in rows[-1].items() if cell is not None and key not in left_out
            ]
            measures |= dict.fromkeys(own)
            if measure in own:
                label = run.design if is_one_task else f"{run.design} on {run.task}"
                curves.setdefault(label, []).append({row["step"]: row[measure] for row in rows})
        if not curves:
            raise unknown("measure", measure, measures)
        from rewardlab.report.own_axes import plot_curves

        return plot_curves(ax, curves, measure, mean)

    def _chosen(self, task: str | None, designs: str | Sequence[str] | None) -> list[ListedRun]:
        runs = self._listing.finished
        if not runs:
            raise InputError(f"{self.folder}: no run has finished, so there is nothing to plot")
        if task is not None:
            if task not in (tasks := {run.task: None for run in runs}):
                raise unknown("task", task, tasks)
            runs = [run for run in runs if run.task == task]
        if designs is None:
            return runs
        chosen: dict[str, ListedRun] = {}
        for name in [designs] if isinstance(designs, str) else designs:
            if not (own := {run.folder: run for run in runs if name in (run.name, run.design)}):
                raise unknown("design", name, [run.design for run in runs])
            chosen |= own
        if not chosen:
            raise InputError("designs: name at least one")
        return list(chosen.values())
