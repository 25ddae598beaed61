"""A lower bound on the states of a level, which shows early that a search would run out of room."""

import numpy as np
import scipy

from rewardlab.tasks.grid.cells import EMPTY, KIND, OPEN_DOOR

_DIRECTIONS = 4


def fewest_states(
    grids: np.ndarray, grid: np.ndarray, x: np.ndarray, y: np.ndarray, carried: np.ndarray
) -> int:
    """Count states that must follow from some known ones, if no walk or drop ends the episode.

    `grids` is [grid, x, y], and the other arrays are by known state.
    """
    is_empty = grids == EMPTY
    neighbours = np.zeros((3, 3, 3), bool)
    neighbours[1, 1, :] = neighbours[1, :, 1] = True
    regions, count = scipy.ndimage.label(is_empty | (grids & KIND == OPEN_DOOR), neighbours)
    sizes = np.bincount(regions.ravel(), minlength=count + 1)
    empties = np.bincount(regions[is_empty], minlength=count + 1)
    sizes[0], region = 0, regions[grid, x, y]
    bounds = [sizes[np.unique(region)].sum()]
    for item in np.setdiff1d(carried, EMPTY):
        # Each empty cell in which it is dropped makes a new grid, unless it has a double.
        is_single = ~(grids == item).any(axis=(1, 2))
        own = np.unique(region[(carried == item) & is_single[grid]])
        bounds.append(empties[own] @ (sizes[own] - 1))
    return _DIRECTIONS * int(max(bounds))
