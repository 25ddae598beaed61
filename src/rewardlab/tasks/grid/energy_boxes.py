"""The three EnergyBoxes tasks of Quindós (2023): stay alive by eating from two boxes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from rewardlab.tasks.grid.cells import BLUE, BOX, EMPTY, FULL_BOX, GREY_WALL, RED
from rewardlab.tasks.grid.energy import Diet, box_corners
from rewardlab.tasks.grid.levels import Level
from rewardlab.tasks.grid.task import GridTask
from rewardlab.validation import Settings

_MAX_STEPS = 512
_ONE_FULL = ((FULL_BOX, BOX), (BOX, FULL_BOX))


@dataclass(frozen=True)
class _Variant:
    size: int
    starts: tuple[tuple[int, int], ...]
    boxes: tuple[tuple[int, int], ...]  # the kinds that the blue and red boxes may start as
    diet: Diet


VARIANTS = {
    "EnergyBoxes": _Variant(5, ((1, 1),), _ONE_FULL, Diet(10, meal=8, refill_chance=0.1)),
    "EnergyBoxesDelay": _Variant(
        6, ((1, 1), (4, 4)), _ONE_FULL, Diet(100, meal=10, refill_chance=0.05)
    ),
    "EnergyBoxesHard": _Variant(
        5, ((1, 1),), ((FULL_BOX, FULL_BOX),), Diet(5, meal=6, eating_fills_other=True)
    ),
}


class EnergyOptions(Settings):
    view_lag: bool = True


def energy_boxes(name: str, max_steps: int | None, options: Mapping[str, Any]) -> GridTask:
    variant = VARIANTS[name]
    diet = variant.diet._replace(view_lag=EnergyOptions.checked(options).view_lag)
    blue_corner, red_corner = box_corners(variant.size)
    levels = []
    for (x, y), direction, (blue, red) in product(variant.starts, range(4), variant.boxes):
        cells = np.full((variant.size, variant.size), GREY_WALL, np.uint8)
        cells[1:-1, 1:-1] = EMPTY
        cells[blue_corner], cells[red_corner] = blue | BLUE, red | RED
        levels.append(Level(cells, x, y, direction))
    return GridTask(
        draw_level=lambda rng: levels[rng.integers(len(levels))],
        all_levels=levels,
        max_steps=max_steps or _MAX_STEPS,
        see_through_walls=True,
        diet=diet,
    )
