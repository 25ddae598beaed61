"""The agent's 7x7 view, as MiniGrid's `gen_obs` gives it.

An observation is 49 cells in MiniGrid's [x, y] order, the direction, and padding to whole words.
"""

from typing import Any

import numpy as np

from rewardlab.compiling import kernel
from rewardlab.tasks.grid.cells import (
    CLOSED_DOOR,
    KIND,
    LOCKED_DOOR,
    TARGET,
    UNSEEN,
    WALL,
    cell_at,
    heading,
    unpack,
)

SIZE = 7
DIRECTION_BYTE = SIZE * SIZE
OBSERVATION_BYTES = 56

_MIDDLE = SIZE // 2
_WHOLE_ROW = (1 << SIZE) - 1
_OPAQUE = 1 << WALL | 1 << CLOSED_DOOR | 1 << LOCKED_DOOR


def images(observations: Any, xp: Any = np) -> Any:
    """MiniGrid's `image` [..., 7, 7, 3] from observations [..., bytes]."""
    cells = observations[..., :DIRECTION_BYTE].reshape(*observations.shape[:-1], SIZE, SIZE)
    return xp.stack(unpack(cells, xp), axis=-1)


@kernel
def _widen(bits: int) -> int:
    return (bits | bits << 1 | bits >> 1) & _WHOLE_ROW


@kernel
def look(
    cells: np.ndarray,
    x: int,
    y: int,
    direction: int,
    carried: int,
    see_through_walls: bool,
    observation: np.ndarray,
) -> None:
    ahead_x, ahead_y = heading(direction)
    # Sight spreads sideways along a row through clear cells, and from each of those to the three
    # cells in front of it. A row is a set of bits, nearest row first.
    visible = _WHOLE_ROW if see_through_walls else 1 << _MIDDLE
    for depth in range(SIZE):
        row = SIZE - 1 - depth
        clear = 0
        for column in range(SIZE):
            side = column - _MIDDLE
            cell = cell_at(
                cells, x + depth * ahead_x - side * ahead_y, y + depth * ahead_y + side * ahead_x
            )
            observation[column * SIZE + row] = cell & ~TARGET
            clear |= (~_OPAQUE >> (cell & KIND) & 1) << column
        if see_through_walls:
            continue
        reach = _widen(visible & clear)
        while reach & ~visible:
            visible |= reach
            reach = _widen(visible & clear)
        for column in range(SIZE):
            if not visible >> column & 1:
                observation[column * SIZE + row] = UNSEEN
        visible = reach
    observation[_MIDDLE * SIZE + SIZE - 1] = carried & ~TARGET
    observation[DIRECTION_BYTE] = direction
