"""What the agent sees: MiniGrid's view ahead, or the whole grid as `FullyObsWrapper` gives it.

An observation is the cells in MiniGrid's [x, y] order, the direction, the two cells that the
mission describes, and padding to whole words.
"""

from functools import cache
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel, template
from rewardlab.tasks.grid.cells import (
    AGENT,
    CLOSED_DOOR,
    KIND,
    KINDS_WITH_STATE,
    LOCKED_DOOR,
    UNSEEN,
    VISIBLE,
    WALL,
    cell_at,
    heading,
    unpack,
)
from rewardlab.tasks.layout import whole_words

SIZE = 7  # MiniGrid's default
MAX_VIEW = 31

_OPAQUE = 1 << WALL | 1 << CLOSED_DOOR | 1 << LOCKED_DOOR


def observation_bytes(shape: tuple[int, int]) -> int:
    return whole_words(shape[0] * shape[1] + 3)


def images(
    observations: Any, xp: Any = np, shape: tuple[int, int] = (SIZE, SIZE), whole: bool = False
) -> Any:
    """Return miniGrid's `image` [..., x, y, 3] from observations [..., bytes]."""
    cells = observations[..., : shape[0] * shape[1]].reshape(*observations.shape[:-1], *shape)
    kind, colour, state = unpack(cells, xp)
    if whole:  # the agent's cell keeps its direction where others keep their colour
        colour, state = xp.where(kind == AGENT, 0, colour), xp.where(kind == AGENT, colour, state)
    return xp.stack((kind, colour, state), axis=-1)


@cache
def channels(whole: bool) -> np.ndarray:
    """Return MiniGrid's three channels for each of the 256 packed cells."""
    return images(np.arange(256, dtype=np.uint8)[:, None], np, (1, 1), whole).reshape(-1, 3)


def pack_image(image: np.ndarray) -> np.ndarray:
    """Return the cells [...] that MiniGrid's `image` [..., 3] shows."""
    kind, colour, state = image[..., 0], image[..., 1], image[..., 2]
    colour = np.where(kind == AGENT, state, colour)
    for (plain_type, its_state), special in KINDS_WITH_STATE.items():
        kind = np.where((kind == plain_type) & (state == its_state), special, kind)
    return (kind | colour << 4) & VISIBLE


@kernel
def survey(cells: np.ndarray, x: int, y: int, direction: int, observation: np.ndarray) -> None:
    width, height = cells.shape
    for column in range(width):
        for row in range(height):
            observation[column * height + row] = cells[column, row] & VISIBLE
    observation[x * height + y] = AGENT | direction << 4
    observation[width * height] = direction


@template
def _look(
    size: int,
    cells: np.ndarray,
    pose: tuple[int, int, int],
    carried: int,
    see_through_walls: bool,
    observation: np.ndarray,
) -> None:
    x, y, direction = pose
    ahead_x, ahead_y = heading(direction)
    middle, whole_row = size // 2, (1 << size) - 1
    # Sight spreads sideways along a row through clear cells, and from each of those to the three
    # cells in front of it. A row is a set of bits, nearest row first.
    visible = whole_row if see_through_walls else 1 << middle
    for depth in range(size):
        row = size - 1 - depth
        clear = 0
        for column in range(size):
            side = column - middle
            cell = cell_at(
                cells, x + depth * ahead_x - side * ahead_y, y + depth * ahead_y + side * ahead_x
            )
            observation[column * size + row] = cell & VISIBLE
            clear |= (~_OPAQUE >> (cell & KIND) & 1) << column
        if see_through_walls:
            continue
        reach = _widen(visible & clear) & whole_row
        while reach & ~visible:
            visible |= reach
            reach = _widen(visible & clear) & whole_row
        for column in range(size):
            if not visible >> column & 1:
                observation[column * size + row] = UNSEEN
        visible = reach
    observation[middle * size + size - 1] = carried & VISIBLE
    observation[size * size] = direction


@kernel
def _widen(bits: int) -> int:
    return bits | bits << 1 | bits >> 1


@kernel
def look(
    size: int,
    cells: np.ndarray,
    pose: tuple[int, int, int],
    carried: int,
    see_through_walls: bool,
    observation: np.ndarray,
) -> None:
    if size == SIZE:  # with a constant size, the loops unroll
        _look(SIZE, cells, pose, carried, see_through_walls, observation)
    else:
        _look(size, cells, pose, carried, see_through_walls, observation)
