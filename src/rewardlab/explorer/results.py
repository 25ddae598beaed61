"""What came of an experiment with the self-modifying learners: its curves and statistics."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from rich.console import RenderableType
from rich.text import Text

from rewardlab.core.files import replacing
from rewardlab.explorer.field import DOOR_WIDTHS, LAYOUT
from rewardlab.explorer.lives import KEY_DOOR, SLICES, TENTHS
from rewardlab.explorer.runs import LIFE, Exploration
from rewardlab.report.display import Shown
from rewardlab.report.tables import Row, rich_table
from rewardlab.study.results.answers import answers, number, with_interval
from rewardlab.study.results.rankings import Ranking, rank_groups
from rewardlab.study.storage.store import (
    FORMAT_VERSION,
    REPORT,
    SUMMARY,
    Store,
    reading,
    write_json,
)
from rewardlab.study.storage.tables import CURVES

MEASURES = ("last_tenth", "whole_run")
Curve = dict[str, np.ndarray]  # each count, by slice


def goals_by_tenth(curve: Curve, count: str = "goals") -> list[int]:
    per_tenth = SLICES // TENTHS
    return np.diff(curve[count][per_tenth - 1 :: per_tenth], prepend=0).tolist()


@dataclass(frozen=True, repr=False)
class ExplorerResults(Shown):
    run: Exploration  # any one, for what they share
    folder: Path
    curves: dict[str, dict[int, Curve]]  # by variant, then by seed
    rankings: dict[str, Ranking]  # on the goals of each of MEASURES
    unfinished: dict[str, str]

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def goals(self, variant: str) -> np.ndarray:
        """Return a variant's goals as [seed, tenth]."""
        return np.array([goals_by_tenth(curve) for curve in self.curves[variant].values()])

    def gain(self, variant: str) -> float | None:
        """Return the median run's last rate of goals, over the rate without learning."""
        base = self.goals("random").mean() if "random" in self.curves else 0
        return float(np.median(self.goals(variant)[:, -1]) / base) if base else None

    def median_seed(self, variant: str) -> int:
        seeds = list(self.curves[variant])
        return seeds[np.argsort(self.goals(variant)[:, -1], kind="stable")[(len(seeds) - 1) // 2]]

    def life(self, variant: str, seed: int) -> dict[str, np.ndarray]:
        run = self.run.model_copy(update={"variant": variant, "seed": seed})
        with reading(path := Store(self.folder).path(run, LIFE)):
            return safetensors.numpy.load(path.read_bytes())

    def to_json(self) -> dict[str, Any]:
        runs = [
            {"variant": variant, "seed": seed}
            | {name: int(counts[-1]) for name, counts in curve.items() if name != "step"}
            | {name: goals_by_tenth(curve, name) for name in curve if name.endswith("goals")}
            for variant, seeds in self.curves.items()
            for seed, curve in seeds.items()
        ]
        return {
            "format_version": FORMAT_VERSION,
            "experiment": self.run.experiment,
            "steps": self.run.steps,
            "layout": self.run.layout,
            "runs": runs,
            "gain": {variant: self.gain(variant) for variant in self.curves},
            "statistics": {name: ranking.to_json() for name, ranking in self.rankings.items()},
            "unfinished": self.unfinished,
        }

    @property
    def unit(self) -> str:
        return "cycles" if self.run.experiment == KEY_DOOR else "steps"

    @property
    def layout_note(self) -> str:
        """A warning for runs on a layout that is no longer used, or else an empty string."""
        if self.run.layout is None or self.run.layout == LAYOUT:
            return ""
        return (
            f"These runs used layout {self.run.layout}, whose doors are "
            f"{DOOR_WIDTHS[self.run.layout]} wide. New runs use doors {DOOR_WIDTHS[LAYOUT]} wide, "
            "so do not compare the two."
        )

    def answers(self) -> list[str]:
        if not self.rankings:
            return []
        return answers(
            (self.rankings["last_tenth"], "goals in the last tenth"),
            (self.rankings["whole_run"], "goals in the whole run"),
        )

    def table(self) -> list[Row]:
        rows = []
        for variant in self.curves:
            goals, gain = self.goals(variant), self.gain(variant)
            last = np.median(goals[:, -1])
            scores = (each.scores[variant] for each in self.rankings.values())
            rows.append(
                {
                    "Variant": variant,
                    "Seeds": str(len(goals)),
                    "Goals, last tenth": with_interval(next(scores), brief=True),
                    "Whole run": with_interval(next(scores), brief=True),
                    f"{self.unit.title()} a goal": number(self.run.steps / TENTHS / last)
                    if last
                    else "",
                    "Gain": "" if gain is None or variant == "random" else number(gain),
                }
            )
        return rows

    def blocks(self) -> Iterator[RenderableType]:
        if self.curves:
            title = f"Experiment {self.run.experiment}, {self.run.steps:,} {self.unit}"
            note = (
                "Goals are interquartile means over seeds, with 95% intervals. The last two "
                "columns describe the last tenth of the median run. The gain is its rate of goals "
                "divided by the rate of random."
            )
            yield rich_table(title, self.table(), [note])
            yield Text(" ".join(self.answers()))
            if self.layout_note:
                yield Text(self.layout_note)


def summarise_exploration(
    runs: Sequence[Exploration], store: Store, failures: Mapping[str, str]
) -> ExplorerResults:
    finished, unfinished = store.sort_out(runs, failures)
    curves: dict[str, dict[int, Curve]] = {}
    for run in finished:
        store.check_whole(run)
        with reading(path := store.path(run, CURVES)):
            names, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
            counts = np.array(rows, np.int64).reshape(SLICES, len(names)).T
        curves.setdefault(run.variant, {})[run.seed] = dict(zip(names, counts, strict=True))
    _write_curves(store.folder / CURVES, curves)
    goals = {name: np.array([*map(goals_by_tenth, each.values())]) for name, each in curves.items()}
    entries = [
        {name: [each[:, -1]] for name, each in goals.items()},
        {name: [each.sum(axis=1)] for name, each in goals.items()},
    ]
    rankings = dict(zip(MEASURES, rank_groups(entries), strict=True)) if goals else {}
    results = ExplorerResults(runs[0], store.folder, curves, rankings, unfinished)
    write_json(store.folder / SUMMARY, results.to_json())
    return results


def _write_curves(path: Path, curves: Mapping[str, Mapping[int, Curve]]) -> None:
    names = dict.fromkeys(k for seeds in curves.values() for each in seeds.values() for k in each)
    with replacing(path) as file:
        writer = csv.DictWriter(file, ["variant", "seed", *names], lineterminator="\n")
        writer.writeheader()
        for variant, seeds in curves.items():
            for seed, curve in seeds.items():
                for index in range(SLICES):
                    row = {name: counts[index] for name, counts in curve.items()}
                    writer.writerow({"variant": variant, "seed": seed, **row})
