"""Where an agent has been: a heat map, and its latest moves."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined
from rewardlab.core.saved_state import saveable

CELLS_ACROSS = 40
_MOVES_KEPT = 2048


@saveable
class Tracks(NamedTuple):
    cell: float
    visits: np.ndarray  # [x, y], moves that ended in each cell
    trail: np.ndarray  # [move, x or y], a ring; NaN stands between two trips
    length: np.ndarray  # [1], of all that went into the ring


def new_tracks(width: int, height: int) -> Tracks:
    cell = width / CELLS_ACROSS
    visits = np.zeros((CELLS_ACROSS, int(np.ceil(height / cell))), np.int64)
    return Tracks(
        cell, visits, np.full((_MOVES_KEPT, 2), np.nan, np.float32), np.zeros(1, np.int64)
    )


def latest_moves(tracks: Tracks) -> np.ndarray:
    return np.roll(tracks.trail, -(tracks.length[0] % _MOVES_KEPT), axis=0)


@inlined
def _extend_trail(tracks: Tracks, x: float, y: float) -> None:
    place = tracks.length[0] % _MOVES_KEPT
    tracks.trail[place, 0], tracks.trail[place, 1] = x, y
    tracks.length[0] += 1


@inlined
def note_move(tracks: Tracks, x: float, y: float) -> None:
    across, up = tracks.visits.shape
    tracks.visits[min(int(x / tracks.cell), across - 1), min(int(y / tracks.cell), up - 1)] += 1
    _extend_trail(tracks, x, y)


@inlined
def note_start(tracks: Tracks, x: float, y: float) -> None:
    _extend_trail(tracks, np.nan, np.nan)
    _extend_trail(tracks, x, y)
