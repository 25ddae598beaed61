"""How each MiniGrid family ends an episode, beyond the goal square and lava."""

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.grid.actions import (
    CARRIED,
    DIRECTION,
    DONE,
    DROP,
    DROPPED,
    FAILURE,
    MOVED,
    OPENED,
    PICKED_UP,
    PICKUP,
    SUCCESS,
    TARGET_X,
    TARGET_Y,
    TOGGLE,
    X,
    Y,
    act,
)
from rewardlab.tasks.grid.cells import (
    EMPTY,
    GOAL,
    KIND,
    OPEN_DOOR,
    TARGET,
    VISIBLE,
    cell_at,
    heading,
)
from rewardlab.tasks.grid.levels import MISSION, OTHER_X, OTHER_Y

# Under PLAIN, picking up or opening a marked target is success, and nothing else is special.
PLAIN, FETCH, GO_TO, MEMORY, PUT_NEAR, RED_BLUE, OBSTACLES = range(7)
_PLACING_TRIES = 101


@kernel
def act_by_rule(
    rule: int, cells: np.ndarray, record: np.ndarray, level: np.ndarray, action: int
) -> int:
    """Take one action and return its events. `level` holds the level's numbers."""
    was_carrying = record[CARRIED] != EMPTY
    events = act(cells, record, TOGGLE if rule == MEMORY and action == PICKUP else action, False)
    on_target = events & SUCCESS != 0 and events & (PICKED_UP | OPENED) != 0
    if on_target:
        events &= ~SUCCESS
    x, y, other_x, other_y = record[X], record[Y], level[OTHER_X], level[OTHER_Y]
    ends, won = False, False
    if rule == FETCH:
        ends, won = events & PICKED_UP != 0, on_target
    elif rule == GO_TO:
        ends = action in (TOGGLE, DONE)
        for direction in range(4 if action == DONE else 0):
            ahead_x, ahead_y = heading(direction)
            won |= cell_at(cells, x + ahead_x, y + ahead_y) & TARGET != 0
    elif rule == MEMORY:
        won = x == record[TARGET_X] and y == record[TARGET_Y]
        ends = events & MOVED != 0 and (won or (x == other_x and y == other_y))
    elif rule == RED_BLUE:
        ends, won = on_target, cells[other_x, other_y] & KIND == OPEN_DOOR
    elif rule == PUT_NEAR:
        ends = (events & PICKED_UP != 0 and not on_target) or (action == DROP and was_carrying)
        ahead_x, ahead_y = heading(record[DIRECTION])
        is_near = max(abs(x + ahead_x - other_x), abs(y + ahead_y - other_y)) <= 1
        is_there = cells[other_x, other_y] & VISIBLE == level[MISSION + 1]
        won = events & DROPPED != 0 and is_near and is_there
        if on_target:
            record[TARGET_X], record[TARGET_Y] = other_x, other_y
    return events | (0 if not ends else SUCCESS if won else FAILURE)


@kernel
def is_blocked(cells: np.ndarray, record: np.ndarray) -> bool:
    """Tell whether going forward among moving obstacles would be a crash. Walls count too."""
    ahead_x, ahead_y = heading(record[DIRECTION])
    return cell_at(cells, record[X] + ahead_x, record[Y] + ahead_y) & KIND not in (EMPTY, GOAL)


@kernel
def move_obstacles(
    cells: np.ndarray, record: np.ndarray, places: np.ndarray, streams: np.ndarray, env: int
) -> None:
    """Move each obstacle in turn to a free cell beside it. `places` holds x, y, x, y, ..."""
    for first in range(0, len(places), 2):
        left, top = max(places[first] - 1, 0), max(places[first + 1] - 1, 0)
        for _ in range(_PLACING_TRIES):
            x = left + int(uniform(streams, env) * min(3, cells.shape[0] - left))
            y = top + int(uniform(streams, env) * min(3, cells.shape[1] - top))
            if cells[x, y] == EMPTY and (x != record[X] or y != record[Y]):
                old = places[first], places[first + 1]
                cells[x, y], cells[old] = cells[old], EMPTY
                places[first], places[first + 1] = x, y
                break
