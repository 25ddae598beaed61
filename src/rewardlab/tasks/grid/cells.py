"""A grid cell: MiniGrid's type in bits 0-3 and its colour in bits 4-6.

MiniGrid's third channel, the state, is 0 for all but three kinds of object, so those get type
numbers of their own. Bit 7 marks the task's target, which MiniGrid knows by identity. The mark
travels with the object and the agent never sees it. A second byte holds what is in a box.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel

UNSEEN, EMPTY, WALL, FLOOR, OPEN_DOOR, KEY, BALL, BOX, GOAL, LAVA, AGENT = range(11)
CLOSED_DOOR, LOCKED_DOOR, FULL_BOX = 12, 13, 14

KIND, COLOUR, TARGET = 0x0F, 0x70, 0x80
VISIBLE = KIND | COLOUR
CONTENTS_SHIFT = 8
RED, BLUE, PURPLE, GREY = 0x00, 0x20, 0x30, 0x50
NUM_COLOURS = 6
GREY_WALL = WALL | GREY
TV = WALL | NUM_COLOURS << 4  # a wall that shows a random colour at each step

KINDS_WITH_STATE = {(OPEN_DOOR, 1): CLOSED_DOOR, (OPEN_DOOR, 2): LOCKED_DOOR, (BOX, 1): FULL_BOX}


@lru_cache(maxsize=1024)
def pack(type_index: int, colour: int, state: int) -> int:
    return (KINDS_WITH_STATE[type_index, state] if state else type_index) | colour << 4


def unpack(cells: Any, xp: Any = np) -> tuple[Any, Any, Any]:
    """Return MiniGrid's three channels. `xp` is NumPy or its JAX counterpart."""
    kind = cells & KIND
    type_index, state = kind, xp.zeros_like(kind)
    for (plain_type, its_state), special in KINDS_WITH_STATE.items():
        type_index = xp.where(kind == special, plain_type, type_index)
        state = xp.where(kind == special, its_state, state)
    return type_index, (cells & COLOUR) >> 4, state


@kernel
def cell_at(cells: np.ndarray, x: int, y: int) -> int:
    if 0 <= x < cells.shape[0] and 0 <= y < cells.shape[1]:
        return cells[x, y]
    return GREY_WALL


@kernel
def heading(direction: int) -> tuple[int, int]:
    """Return one step ahead: 0 is east, 1 south, 2 west, 3 north."""
    sign = 1 - (direction & 2)
    return (0, sign) if direction & 1 else (sign, 0)
