"""Reads a results folder as plain data. It imports no task or learner, so it starts at once."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rewardlab.study.storage.store import STUDY, Store, damaged, reading

Row = dict[str, Any]  # by column
_RUN_FOLDER = re.compile(r"runs/[\w-]+/seed-\d+")
_NAME_COLUMNS = 3  # task, design and seed


def design_label(design: str, swept: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{key} = {value}" for key, value in swept.items())
    return f"{design} ({settings})" if swept else design


@dataclass(frozen=True)
class ListedRun:
    """A run as `study.json` lists it. In an exploration, the variant stands for the design."""

    settings: Mapping[str, Any]
    folder: str
    task: str
    design: str  # with its point of a sweep
    seed: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "ListedRun":
        if not _RUN_FOLDER.fullmatch(settings["folder"]):
            raise ValueError(settings["folder"])
        if "experiment" in settings:
            names = f"experiment {settings['experiment']}", settings["variant"]
        else:
            names = settings["task"]["name"], design_label(settings["design"], settings["swept"])
        return cls(settings, settings["folder"], *names, settings["seed"])

    @property
    def name(self) -> str:
        """The design's name, without its point of a sweep."""
        return self.settings.get("design", self.design)

    @property
    def is_exploration(self) -> bool:
        return "experiment" in self.settings

    @property
    def label(self) -> str:
        return (
            f"{self.design} {'in' if self.is_exploration else 'on'} {self.task}, seed {self.seed}"
        )

    @property
    def measures(self) -> list[str]:
        """The names of its metrics and constraints, in the order of their columns."""
        constraints = (each["name"] for each in self.settings.get("constraints", ()))
        return list(dict.fromkeys([*self.settings.get("metrics", ()), *constraints]))


class Listing:
    """The runs that a folder lists, split into the finished and the unfinished."""

    def __init__(self, store: Store) -> None:
        self.store, study = store, store.study()
        with reading(store.folder / STUDY):
            self.name, self.description = str(study["name"]), str(study["description"])
            self.baseline: str | None = study.get("baseline")
            self.paths: dict[str, str] = dict(study.get("paths", {}))
            self.runs = [ListedRun.of(each) for each in study["runs"]]
            self.is_exploration = self.runs[0].is_exploration
        self.finished, self.unfinished = store.sort_out(self.runs, {})
        if self.unfinished:
            causes = store.last_summary().get("unfinished", {})
            self.unfinished = {
                label: causes.get(label, why) for label, why in self.unfinished.items()
            }

    def rows(self, run: ListedRun, table: str) -> list[Row]:
        """Read one of a finished run's tables, with the columns of the whole study's table."""
        self.store.check_whole(run, only=table)
        path = self.store.path(run, table)
        with reading(path), path.open(encoding="utf-8", newline="") as file:
            header, *lines = csv.reader(file)
            if not lines or {*map(len, lines)} != {len(header)}:
                raise damaged(path)
            read = self._counts if run.is_exploration else self._scores
            return read(run, header, lines)

    @staticmethod
    def _counts(run: ListedRun, header: list[str], lines: list[list[str]]) -> list[Row]:
        names = {"variant": run.design, "seed": run.seed}
        return [names | dict(zip(header, map(int, line), strict=True)) for line in lines]

    def _scores(self, run: ListedRun, header: list[str], lines: list[list[str]]) -> list[Row]:
        # Names come from the listing, as the file's are escaped for spreadsheets.
        settings, last = run.settings, len(header) - len(run.settings["swept"])
        names = [*header[_NAME_COLUMNS : last - len(run.measures)], *run.measures]
        values = {**settings["learner"], **settings["reward"]["parameters"], **settings["swept"]}
        same = {"task": run.task, "design": settings["design"], "seed": run.seed}
        same |= dict.fromkeys([*header[_NAME_COLUMNS : last - len(run.measures)], *self._measures])
        same |= {key: values.get(key) for key in self.swept}
        rows = [same.copy() for _ in lines]
        columns = list(zip(*lines, strict=True))[_NAME_COLUMNS:last]
        for name, cells in zip(names, columns, strict=True):
            parse = int if name in ("step", "episodes") else float
            for row, cell in zip(rows, cells, strict=True):
                if cell:
                    row[name] = parse(cell)
        return rows

    @cached_property
    def _measures(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.measures))

    @cached_property
    def swept(self) -> list[str]:
        return list(
            dict.fromkeys(key for run in self.runs for key in run.settings.get("swept", ()))
        )
