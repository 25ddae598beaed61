"""How far the agent has to walk to its next subgoal: a key, its locked door, or the target.

Walls, lava and locked doors bar the way. Other doors and objects do not, as they can be opened or
moved. So walking never changes which cells are in reach, and a plan holds until the grid changes.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.tasks.grid.actions import (
    CARRIED,
    TARGET_X,
    TARGET_Y,
    TO_FINISH,
    TO_SUBGOAL,
    X,
    Y,
)
from rewardlab.tasks.grid.cells import (
    COLOUR,
    CONTENTS_SHIFT,
    KEY,
    KIND,
    LAVA,
    LOCKED_DOOR,
    VISIBLE,
    WALL,
    heading,
)
from rewardlab.tasks.grid.levels import NO_TARGET

SUBGOAL_FACTS = {"to_subgoal": TO_SUBGOAL, "to_finish": TO_FINISH}
_UNREACHED = -1


class Planner(NamedTuple):
    is_on: bool
    steps: np.ndarray  # [environment, x, y], to the subgoal
    beyond: np.ndarray  # [environment], from there to the target
    in_reach: np.ndarray  # [x, y]
    queue: np.ndarray  # [cell, 2]


def new_planner(is_on: bool, num_envs: int, shape: tuple[int, ...]) -> Planner:
    width, height = shape if is_on else (0, 0)
    sizes = (num_envs, width, height), num_envs, (width, height), (width * height, 2)
    return Planner(is_on, *(np.zeros(size, np.int32) for size in sizes))


@kernel
def _flood(
    cells: np.ndarray, x: int, y: int, through_locks: bool, steps: np.ndarray, queue: np.ndarray
) -> None:
    """Count the steps to every cell.

    Locked doors get their number of steps even where they let nothing through.
    """
    steps[:] = _UNREACHED
    steps[x, y], queue[0, 0], queue[0, 1] = 0, x, y
    done, count = 0, 1
    while done < count:
        x, y = queue[done, 0], queue[done, 1]
        done += 1
        for direction in range(4):
            across, down = heading(direction)
            across, down = x + across, y + down
            if not (0 <= across < cells.shape[0] and 0 <= down < cells.shape[1]):
                continue
            kind = cells[across, down] & KIND
            if steps[across, down] == _UNREACHED and kind not in (WALL, LAVA):
                steps[across, down] = steps[x, y] + 1
                if through_locks or kind != LOCKED_DOOR:
                    queue[count, 0], queue[count, 1] = across, down
                    count += 1


@kernel
def _nearest(
    cells: np.ndarray, wanted: int, mask: int, steps: np.ndarray, in_reach: np.ndarray
) -> tuple[int, int, int]:
    """Return the steps, x and y of the nearest such thing in reach, be it in a box."""
    best = _UNREACHED, 0, 0
    for x in range(cells.shape[0]):
        for y in range(cells.shape[1]):
            fits = wanted in (cells[x, y] & mask, cells[x, y] >> CONTENTS_SHIFT & mask)
            if fits and min(steps[x, y], in_reach[x, y]) != _UNREACHED:
                is_nearer = best[0] == _UNREACHED or steps[x, y] < best[0]
                best = (int(steps[x, y]), x, y) if is_nearer else best
    return best


@kernel
def plan(planner: Planner, env: int, cells: np.ndarray, record: np.ndarray) -> None:
    steps, in_reach, queue = planner.steps[env], planner.in_reach, planner.queue
    x, y = record[TARGET_X], record[TARGET_Y]
    planner.beyond[env] = 0
    if x == NO_TARGET:
        steps[:] = _UNREACHED
        return
    _flood(cells, record[X], record[Y], False, in_reach, queue)
    is_free = in_reach[x, y] != _UNREACHED and cells[x, y] & KIND != LOCKED_DOOR
    _flood(cells, x, y, not is_free, steps, queue)
    if is_free:
        return
    onward, x, y = _nearest(cells, LOCKED_DOOR, KIND, steps, in_reach)
    if onward == _UNREACHED:
        return
    # Unlocking and picking up are a step each.
    planner.beyond[env] = onward + 1
    _flood(cells, x, y, False, steps, queue)
    key = KEY | cells[x, y] & COLOUR
    if record[CARRIED] & VISIBLE == key:
        return
    onward, x, y = _nearest(cells, key, VISIBLE, steps, in_reach)
    if onward != _UNREACHED:
        planner.beyond[env] += onward + 1
        _flood(cells, x, y, False, steps, queue)


@kernel
def measure(planner: Planner, env: int, record: np.ndarray) -> None:
    steps = planner.steps[env, record[X], record[Y]]
    record[TO_SUBGOAL] = max(steps, 0)
    record[TO_FINISH] = 0 if steps == _UNREACHED else steps + planner.beyond[env]
