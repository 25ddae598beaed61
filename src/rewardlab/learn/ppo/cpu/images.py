"""Unpacks observations into the image that both networks start from."""

from functools import cache

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.learn.ppo.networks import MISSION_SIGNAL
from rewardlab.tasks.grid import view
from rewardlab.tasks.layout import Layout

_TYPE_AND_COLOUR = 0xFFFF


def images(layout: Layout, observations: np.ndarray) -> np.ndarray:
    """Return the images [n, cell, word], with a channel in each byte of a word.

    The first word holds MiniGrid's three channels and the direction. With a mission, a second says
    whether the cell fits each of its two descriptions.
    """
    painted = blank_images(layout, len(observations))
    if layout.kind == "view":
        paint_packed(observations, packed_channels(layout.whole_grid), painted)
    elif layout.num_cells:
        _paint_raw(observations, 4 * layout.num_numbers, painted)
    return painted


def blank_images(layout: Layout, count: int) -> np.ndarray:
    return np.empty((count, layout.num_cells, 1 + layout.has_mission), np.uint32)


def numbers(layout: Layout, observations: np.ndarray) -> np.ndarray:
    return observations[:, : 4 * layout.num_numbers].copy().view(np.float32)


def first_codes(layout: Layout) -> np.ndarray:
    """Return the place among the plain inputs at which each stage's one-hot code begins."""
    return layout.num_numbers + np.cumsum([0, *layout.stages])[:-1]


def plain_inputs(layout: Layout, observations: np.ndarray) -> np.ndarray:
    """Return the numbers, and then a one-hot code of each stage."""
    inputs = np.zeros((len(observations), layout.num_plain_inputs), np.float32)
    inputs[:, : layout.num_numbers] = numbers(layout, observations)
    np.put_along_axis(inputs, observations[:, layout.stage_bytes] + first_codes(layout), 1, axis=1)
    return inputs


@cache
def packed_channels(whole_grid: bool) -> np.ndarray:
    """Work out the channels of each packed cell."""
    kind, colour, state = view.channels(whole_grid).T.astype(np.uint32)
    return kind | colour << 8 | state << 16


@kernel
def paint_packed(observations: np.ndarray, channels: np.ndarray, painted: np.ndarray) -> None:
    count, cells, words = painted.shape
    for row in range(count):
        direction = observations[row, cells] << 24
        for cell in range(cells):
            painted[row, cell, 0] = channels[observations[row, cell]] | direction
        if words == 1:
            continue
        painted[row, :, 1] = 0
        for part in range(2):
            described = channels[observations[row, cells + 1 + part]] & _TYPE_AND_COLOUR
            for cell in range(cells):
                if described & 0xFF and painted[row, cell, 0] & _TYPE_AND_COLOUR == described:
                    painted[row, cell, 1] |= MISSION_SIGNAL << 8 * part


@kernel
def _paint_raw(observations: np.ndarray, start: int, painted: np.ndarray) -> None:
    count, cells, _ = painted.shape
    for row in range(count):
        raw = observations[row, start:]
        for cell in range(cells):
            at, direction = 3 * cell, raw[3 * cells]
            painted[row, cell, 0] = raw[at] | raw[at + 1] << 8 | raw[at + 2] << 16 | direction << 24
