"""Proves a level lost, where even an agent that could carry every key would not reach the goal."""

import numpy as np
import scipy

from rewardlab.tasks.grid.cells import (
    COLOUR,
    CONTENTS_SHIFT,
    GOAL,
    KEY,
    KIND,
    LAVA,
    LOCKED_DOOR,
    TARGET,
    WALL,
)
from rewardlab.tasks.grid.levels import Level


def is_lost(level: Level) -> bool:
    cells, contents = level.cells, level.cells >> CONTENTS_SHIFT
    is_open = ~np.isin(cells & KIND, (WALL, LAVA, LOCKED_DOOR))
    is_open[level.x, level.y] = True
    while True:
        regions, _ = scipy.ndimage.label(is_open)
        reached = regions == regions[level.x, level.y]
        things = np.append(cells[reached], contents[reached])
        colours = things[things & KIND == KEY] & COLOUR
        unlocked = (cells & KIND == LOCKED_DOOR) & np.isin(cells & COLOUR, colours)
        if not (unlocked & ~is_open).any():
            return not ((things & KIND == GOAL) | (things & TARGET != 0)).any()
        is_open |= unlocked
