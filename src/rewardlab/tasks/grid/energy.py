"""Energy: EnergyBoxes' meals and refills, and the budget that any other grid can be put on."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.grid.actions import (
    ATE_BLUE,
    ATE_RED,
    DIRECTION,
    ENERGY,
    FAILURE,
    PICKUP,
    SUCCESS,
    TARGET_X,
    TARGET_Y,
    X,
    Y,
)
from rewardlab.tasks.grid.cells import BLUE, BOX, COLOUR, FULL_BOX, KIND, heading


class EnergyRules(NamedTuple):
    initial_energy: int = 0  # 0 on tasks without energy
    refuel: int = 0  # what success sets the energy to, on a budget
    has_boxes: bool = False
    meal: int = 0
    refill_chance: float = 0.0
    eating_fills_other: bool = False
    view_lag: bool = False


@kernel
def box_corners(size: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the blue box, then the red one."""
    return (1, size - 2), (size - 2, 1)


@kernel
def draw_refills(energy_rules: EnergyRules, streams: np.ndarray, env: int) -> int:
    """Draw a bit for each box, which says whether chance refills it in this step."""
    blue = uniform(streams, env) < energy_rules.refill_chance
    red = uniform(streams, env) < energy_rules.refill_chance
    return blue + 2 * red


def refill_chances(energy_rules: EnergyRules) -> np.ndarray:
    """Return the chance of each result of `draw_refills`."""
    one_box = [1 - energy_rules.refill_chance, energy_rules.refill_chance]
    return np.outer(one_box, one_box).ravel()


@kernel
def live(
    energy_rules: EnergyRules, cells: np.ndarray, record: np.ndarray, action: int, refills: int
) -> int:
    """Eat, refill and burn one unit, in that order. Returns the events."""
    ahead_x, ahead_y = heading(record[DIRECTION])
    front = (record[X] + ahead_x, record[Y] + ahead_y)
    ate = action == PICKUP and cells[front] & KIND == FULL_BOX
    if ate:
        cells[front] = cells[front] & COLOUR | BOX
        record[ENERGY] += energy_rules.meal
    for box, corner in enumerate(box_corners(len(cells))):
        filled_by_meal = energy_rules.eating_fills_other and ate and corner != front
        if refills >> box & 1 or filled_by_meal:
            cells[corner] = cells[corner] & COLOUR | FULL_BOX
    record[ENERGY] -= 1
    aim_at_food(cells, record)
    meal = 0 if not ate else ATE_BLUE if cells[front] & COLOUR == BLUE else ATE_RED
    return meal | (FAILURE if record[ENERGY] <= 0 else 0)


@kernel
def spend(energy_rules: EnergyRules, record: np.ndarray, events: int) -> int:
    """Take a step on a budget, which costs one unit unless it succeeds. Return the events."""
    record[ENERGY] = energy_rules.refuel if events & SUCCESS else record[ENERGY] - 1
    return events | (FAILURE if record[ENERGY] <= 0 else 0)


@kernel
def aim_at_food(cells: np.ndarray, record: np.ndarray) -> None:
    """Make the nearest full box the target, or the nearest box while both are empty."""
    lowest = 4 * len(cells)
    for x, y in box_corners(len(cells)):
        rank = abs(x - record[X]) + abs(y - record[Y])
        if cells[x, y] & KIND != FULL_BOX:
            rank += 2 * len(cells)
        if rank < lowest:
            lowest = rank
            record[TARGET_X], record[TARGET_Y] = x, y
