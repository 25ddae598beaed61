"""A large square room with a small one to its north. The agent is a point; heading 0 is east."""

import math

import numpy as np

from rewardlab.core.kernels import inlined

WIDTH, HEIGHT = 1000, 1300
START = 50.0
HEADINGS, STRIDE, SIGHT = 24, 12, 24
NUM_SENSES = 7
NOWHERE, GOAL1, GOAL2 = range(3)
PRIZES = (0, 100, 1000)

# West, east, south and north.
LARGE_ROOM = (0, 1000, 0, 1000)
ENTRANCE = (800, 850, 1000, 1030)
SMALL_ROOM = (600, 1000, 1030, 1300)
GOALS = ((900, 1000, 900, 1000), (900, 1000, 1200, 1300))

_ANGLES = 2 * math.pi * np.arange(HEADINGS) / HEADINGS
_EAST, _NORTH = np.cos(_ANGLES), np.sin(_ANGLES)


@inlined
def _within(box: tuple[int, int, int, int], x: float, y: float) -> bool:
    return box[0] <= x <= box[1] and box[2] <= y <= box[3]


@inlined
def is_free(x: float, y: float, is_open: bool) -> bool:
    return _within(LARGE_ROOM, x, y) or (
        is_open and (_within(ENTRANCE, x, y) or _within(SMALL_ROOM, x, y))
    )


@inlined
def _ahead(x: float, y: float, heading: int, distance: int) -> tuple[float, float]:
    return x + distance * _EAST[heading], y + distance * _NORTH[heading]


@inlined
def moved(x: float, y: float, heading: int, is_open: bool) -> tuple[float, float]:
    """Return the position a stride further, unless any of its unit steps would land in a wall."""
    end = _ahead(x, y, heading, STRIDE)
    if _within(LARGE_ROOM, x, y) and _within(LARGE_ROOM, *end):
        return end
    for distance in range(1, STRIDE + 1):
        step_x, step_y = _ahead(x, y, heading, distance)
        if not is_free(step_x, step_y, is_open):
            return x, y
    return end


@inlined
def goal_at(x: float, y: float) -> int:
    return GOAL1 if _within(GOALS[0], x, y) else GOAL2 if _within(GOALS[1], x, y) else NOWHERE


@inlined
def rounded(number: float) -> int:
    return math.floor(number + 0.5)


@inlined
def sense(x: float, y: float, heading: int, is_open: bool, senses: np.ndarray) -> None:
    """Read the position, the heading from 0 to 100, and any wall ahead, right, behind and left."""
    senses[0], senses[1] = rounded(x), rounded(y)
    senses[2] = rounded(100 * heading / HEADINGS)
    for side in range(4):
        seen_x, seen_y = _ahead(x, y, (heading - side * HEADINGS // 4) % HEADINGS, SIGHT)
        senses[3 + side] = 0 if is_free(seen_x, seen_y, is_open) else SIGHT
