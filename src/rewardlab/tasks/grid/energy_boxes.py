"""The three EnergyBoxes tasks of Quindós (2023): stay alive by eating from two boxes."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from pydantic import Field

from rewardlab.core.settings import Real, Whole
from rewardlab.tasks.grid.cells import BLUE, BOX, EMPTY, FULL_BOX, GREY_WALL, RED
from rewardlab.tasks.grid.energy import EnergyRules, box_corners
from rewardlab.tasks.grid.levels import Level
from rewardlab.tasks.grid.options import SightOptions
from rewardlab.tasks.grid.task import GridRules, GridTask
from rewardlab.tasks.task import MAX_STEPS_LIMIT

_MAX_STEPS = 512
_ONE_FULL = ((FULL_BOX, BOX), (BOX, FULL_BOX))


@dataclass(frozen=True)
class _Variant:
    size: int
    initial_energy: int
    meal: int
    refill_chance: float
    boxes: tuple[tuple[int, int], ...] = _ONE_FULL  # what the blue and red boxes may start as
    two_starts: bool = False
    eating_fills_other: bool = False


VARIANTS = {
    "EnergyBoxes": _Variant(5, 10, meal=8, refill_chance=0.1),
    "EnergyBoxesDelay": _Variant(6, 100, meal=10, refill_chance=0.05, two_starts=True),
    "EnergyBoxesHard": _Variant(
        5, 5, meal=6, refill_chance=0, boxes=((FULL_BOX, FULL_BOX),), eating_fills_other=True
    ),
}


class EnergyOptions(SightOptions):
    """The options of EnergyBoxes. Where one is None, the variant's own value is used."""

    view_lag: bool = True
    size: Whole | None = Field(None, ge=5, le=256)
    initial_energy: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)
    meal: Whole | None = Field(None, ge=0, le=1000)
    refill_chance: Real | None = Field(None, ge=0, le=1)


def energy_boxes(name: str, max_steps: int | None, options: EnergyOptions) -> GridTask:
    numbers = {"size", "initial_energy", "meal", "refill_chance"}
    variant = replace(VARIANTS[name], **options.model_dump(include=numbers, exclude_none=True))
    energy_rules = EnergyRules(
        initial_energy=variant.initial_energy,
        has_boxes=True,
        meal=variant.meal,
        refill_chance=float(variant.refill_chance),
        eating_fills_other=variant.eating_fills_other,
        view_lag=options.view_lag,
    )
    blue_corner, red_corner = box_corners(variant.size)
    starts = (1, variant.size - 2) if variant.two_starts else (1,)
    levels = []
    for start, direction, (blue, red) in product(starts, range(4), variant.boxes):
        cells = np.full((variant.size, variant.size), GREY_WALL, np.uint16)
        cells[1:-1, 1:-1] = EMPTY
        cells[blue_corner], cells[red_corner] = blue | BLUE, red | RED
        levels.append(Level(cells, start, start, direction))
    return GridTask(
        draw_level=lambda rng: levels[rng.integers(len(levels))],
        all_levels=levels,
        max_steps=max_steps or _MAX_STEPS,
        rules=GridRules(see_through_walls=True),
        options=options,
        energy_rules=energy_rules,
    )
