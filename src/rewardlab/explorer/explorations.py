"""The self-modifying learners' experiments as studies: variants x seeds."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.files import replacing
from rewardlab.core.validation import Settings, Whole
from rewardlab.explorer.lives import EXPERIMENTS, SLICES, TENTHS, new_life
from rewardlab.study.execution.runner import Job
from rewardlab.study.results.comparisons import Contest, hold_contests
from rewardlab.study.storage.checkpoints import Checkpoint, holding
from rewardlab.study.storage.store import FORMAT_VERSION, SUMMARY, Store, reading, write_json
from rewardlab.study.storage.tables import CURVES

LIFE = "life.safetensors"
MEASURES = ("last_tenth", "whole_run")
Curve = dict[str, np.ndarray]  # each count, by slice


class Exploration(Settings):
    experiment: str = Field(pattern=r"^[\w-]+$")
    variant: str = Field(pattern=r"^[\w-]+$")
    steps: Whole = Field(ge=5 * SLICES, le=10**13)
    seed: int

    @property
    def folder(self) -> str:
        return f"runs/{self.experiment}_{self.variant}_{self.steps}/seed-{self.seed}"

    @property
    def label(self) -> str:
        return f"{self.variant} in experiment {self.experiment}, seed {self.seed}"


def plan_exploration(
    name: str, steps: int | None, seeds: Sequence[int] | None, variants: Sequence[str] | None
) -> list[Exploration]:
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    experiment = EXPERIMENTS[name]
    for variant in variants or ():
        if variant not in (offered := experiment.variants + experiment.others):
            raise unknown("variant", variant, offered)
    if variants is not None and not variants:
        raise InputError("variants: name at least one")
    shared = {"experiment": name, "steps": experiment.steps if steps is None else steps}
    return [
        Exploration.checked(shared | {"variant": variant, "seed": seed})
        for variant in dict.fromkeys(variants or experiment.variants)
        for seed in seeds or range(1, experiment.seeds + 1)
    ]


def exploring_jobs(runs: Sequence[Exploration], store: Store) -> list[Job]:
    return [Job([run], partial(_live, run, store.folder.absolute())) for run in runs]


def _live(run: Exploration, folder: Path) -> dict[str, str]:
    store = Store(folder)
    with holding(store, run):
        if store.is_finished(run):
            return {}
        checkpoint = Checkpoint(store, run, "explorer")
        life = new_life(run.experiment, run.variant, run.seed)
        life.parts, life.notes = checkpoint.load() or (life.parts, life.notes)
        life.live(run.steps, partial(checkpoint.reached, state=lambda: (life.parts, life.notes)))
        rows, table = life.notes["rows"], io.StringIO()
        writer = csv.DictWriter(table, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        about = {"rewardlab": json.dumps({"format_version": FORMAT_VERSION, **run.model_dump()})}
        arrays = safetensors.numpy.save(life.by_tenth() | {"policy": life.policy()}, about)
        checkpoint.finish({}, {CURVES: table.getvalue().encode(), LIFE: arrays})
    return {}


def goals_by_tenth(curve: Curve, count: str = "goals") -> list[int]:
    per_tenth = SLICES // TENTHS
    return np.diff(curve[count][per_tenth - 1 :: per_tenth], prepend=0).tolist()


@dataclass(frozen=True)
class Explored:
    run: Exploration  # any one, for what they share
    folder: Path
    curves: dict[str, dict[int, Curve]]  # by variant, then by seed
    contests: dict[str, Contest]  # on the goals of each of MEASURES
    unfinished: dict[str, str]

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def goals(self, variant: str) -> np.ndarray:
        """[seed, tenth]"""
        return np.array([goals_by_tenth(curve) for curve in self.curves[variant].values()])

    def gain(self, variant: str) -> float | None:
        """The median run's rate of goals in its last tenth, over the rate without learning."""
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
            "runs": runs,
            "gain": {variant: self.gain(variant) for variant in self.curves},
            "statistics": {name: contest.to_json() for name, contest in self.contests.items()},
            "unfinished": self.unfinished,
        }


def summarise_exploration(
    runs: Sequence[Exploration], store: Store, failures: Mapping[str, str]
) -> Explored:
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
    contests = dict(zip(MEASURES, hold_contests(entries), strict=True)) if goals else {}
    explored = Explored(runs[0], store.folder, curves, contests, unfinished)
    write_json(store.folder / SUMMARY, explored.to_json())
    return explored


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
