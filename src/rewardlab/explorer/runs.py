"""The self-modifying learners' experiments as studies: variants x seeds."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.settings import Settings, Whole
from rewardlab.explorer.field import DOOR_WIDTHS, LAYOUT
from rewardlab.explorer.lives import EXPERIMENTS, KEY_DOOR, SLICES, new_life
from rewardlab.study.execution.runner import Job
from rewardlab.study.storage.checkpoints import Checkpoint, holding
from rewardlab.study.storage.store import (
    FORMAT_VERSION,
    Store,
)
from rewardlab.study.storage.tables import CURVES

LIFE = "life.safetensors"


class Exploration(Settings):
    experiment: str = Field(pattern=r"^[\w-]+$")
    variant: str = Field(pattern=r"^[\w-]+$")
    steps: Whole = Field(ge=5 * SLICES, le=10**13)
    seed: int
    layout: int | None = None  # of the keys and doors; the room has none

    @property
    def folder(self) -> str:
        # Each layout has its own folders, so that no run is reused or resumed on another.
        layout = "" if self.layout in (None, 1) else f"_layout-{self.layout}"
        return f"runs/{self.experiment}_{self.variant}_{self.steps}{layout}/seed-{self.seed}"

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
    shared["layout"] = LAYOUT if name == KEY_DOOR else None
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


def stored_exploration(stored: Mapping[str, Any]) -> Exploration:
    (run,) = plan_exploration(
        stored["experiment"], stored["steps"], [stored["seed"]], [stored["variant"]]
    )
    if run.layout is None:
        return run
    layout = stored.get("layout", 1)  # releases up to 0.7 had only one, and did not name it
    if layout not in DOOR_WIDTHS:
        raise InputError(f"this release lacks its layout, {layout!r:.20}; upgrade rewardlab")
    return run.model_copy(update={"layout": layout})
