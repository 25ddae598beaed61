"""What MiniGrid's seven actions do to a grid, and the record that says what happened."""

import numpy as np

from rewardlab.core.kernels import inlined
from rewardlab.tasks.grid.cells import (
    BALL,
    BOX,
    CLOSED_DOOR,
    COLOUR,
    CONTENTS_SHIFT,
    EMPTY,
    FLOOR,
    GOAL,
    KEY,
    KIND,
    LAVA,
    LOCKED_DOOR,
    OPEN_DOOR,
    TARGET,
    VISIBLE,
    cell_at,
    heading,
)
from rewardlab.tasks.records import COMMON_FIELDS

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE, NUM_ACTIONS = range(8)
NAMES = ("left", "right", "forward", "pickup", "drop", "toggle", "done")

X, Y, DIRECTION, TARGET_X, TARGET_Y, CARRIED, ENERGY, EVENTS = range(
    COMMON_FIELDS, COMMON_FIELDS + 8
)
TO_SUBGOAL, TO_FINISH, NUM_FIELDS = range(EVENTS + 1, EVENTS + 4)

# The bits of EVENTS. Every change to the grid or the agent sets one.
SUCCESS, FAILURE, MOVED, BUMPED, PICKED_UP, DROPPED, OPENED, CLOSED, TURNED, UNBOXED = (
    1 << bit for bit in range(10)
)
ATE_BLUE, ATE_RED = 1 << 10, 1 << 11
ATE = ATE_BLUE | ATE_RED
LEAVE_GRID_ALONE = MOVED | TURNED | BUMPED | SUCCESS | FAILURE


@inlined
def act(cells: np.ndarray, record: np.ndarray, action: int, fixed_boxes: bool) -> int:
    """Take one action and return its events. Picking up or opening the target is success."""
    ahead_x, ahead_y = heading(record[DIRECTION])
    x, y = record[X] + ahead_x, record[Y] + ahead_y
    front = cell_at(cells, x, y)
    kind = front & KIND
    carried = record[CARRIED]
    loose_box = kind == BOX and not fixed_boxes
    success_if_target = SUCCESS if front & TARGET else 0

    if action in (LEFT, RIGHT):
        record[DIRECTION] = (record[DIRECTION] + (1 if action == RIGHT else 3)) & 3
        return TURNED
    if action == FORWARD:
        if kind not in (EMPTY, FLOOR, OPEN_DOOR, GOAL, LAVA):
            return BUMPED
        record[X], record[Y] = x, y
        return MOVED | (SUCCESS if kind == GOAL else FAILURE if kind == LAVA else 0)
    if action == PICKUP and carried == EMPTY and (kind in (KEY, BALL) or loose_box):
        record[CARRIED], cells[x, y] = front, EMPTY
        return PICKED_UP | success_if_target
    if action == DROP and carried != EMPTY and kind == EMPTY:
        record[CARRIED], cells[x, y] = EMPTY, carried
        return DROPPED
    if action == TOGGLE:
        has_its_key = carried & VISIBLE == KEY | front & COLOUR
        if kind == CLOSED_DOOR or (kind == LOCKED_DOOR and has_its_key):
            cells[x, y] = front & ~KIND | OPEN_DOOR
            return OPENED | success_if_target
        if kind == OPEN_DOOR:
            cells[x, y] = front & ~KIND | CLOSED_DOOR
            return CLOSED
        if loose_box:
            cells[x, y] = front >> CONTENTS_SHIFT or EMPTY
            return UNBOXED
    return 0
