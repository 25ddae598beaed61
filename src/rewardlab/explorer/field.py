"""The world of the key and door task (Schmidhuber, Zhao and Schraudolph, 1997).

Agent A fetches its key and opens room A. There agent B finds the key to room B, which holds the
goal. An agent is a disc, which is the same as a point among solids grown by its radius.
"""

import math
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined
from rewardlab.core.random_streams import new_streams, uniform
from rewardlab.core.saved_state import saveable
from rewardlab.explorer.tracks import Tracks, new_tracks, note_move, note_start

WIDTH, HEIGHT, RADIUS = 600, 500, 15.0
AGENTS, HEADINGS, STRIDE = 2, 8, 30.0
OBSTACLE, KEY, DOOR, GOAL = range(4)
FINDER_PRIZE, PARTNER_PRIZE, EFFORT = 5, 3, 0.0001

# Runs take place on LAYOUT. Its doors give a random trial the published 330,000 cycles.
# Layout 1 stays, to draw the runs that releases up to 0.7 stored.
LAYOUT, DOOR_WIDTHS = 2, {1: 60, 2: 43}


def solids(layout: int) -> np.ndarray:
    """Return each box's west, east, south and north side. Each agent's door comes first."""
    half = DOOR_WIDTHS[layout] / 2
    west, east, south, north = 100 - half, 100 + half, 410 - half, 410 + half
    doors = [(west, east, 180, 190), (390, 400, south, north)]
    room_a = [(0, west, 180, 190), (east, 210, 180, 190), (200, 210, 0, 190)]
    room_b = [(390, 400, north, 500), (390, 400, 310, south), (390, 600, 310, 320)]
    obstacles = [(270, 310, 120, 380), (400, 520, 160, 190)]
    return np.array([*doors, *room_a, *room_b, *obstacles], float)


SOLIDS = solids(LAYOUT)
STARTS = np.array([(40, 460), (90, 460)], float)
# [agent, thing, x or y]; obstacles have no centre.
CENTRES = np.array(
    [[(0, 0), (560, 40), (100, 185), (560, 460)], [(0, 0), (50, 50), (395, 410), (560, 460)]], float
)

_REACH, _DOOR_REACH = 25.0, 1.0
_FEELS, _SEES = 35.0, 50.0
_SHORT = 0.001  # of contact, where a move stops
_GRAZE = 1e-6  # so deep a solid does not count, or rounding could hold an agent in it for good
_ENDLESS = 1e30
_NO_SOLID = -1
_HALF = math.sqrt(0.5)
_EAST = np.array([1, _HALF, 0, -_HALF, -1, -_HALF, 0, _HALF])
_NORTH = np.roll(_EAST, 2)


@saveable
class Field(NamedTuple):
    """The field's state. Arrays are by agent, unless they say otherwise."""

    positions: np.ndarray
    headings: np.ndarray
    has_key: np.ndarray
    has_opened: np.ndarray
    prizes: np.ndarray
    efforts: np.ndarray  # moves and turns so far
    trials: np.ndarray  # [1], finished
    streams: np.ndarray  # [1]
    tracks: tuple[Tracks, Tracks]


def new_field(rng: np.random.Generator) -> Field:
    return Field(
        positions=STARTS.copy(),
        headings=rng.integers(HEADINGS, size=AGENTS),
        has_key=np.zeros(AGENTS, bool),
        has_opened=np.zeros(AGENTS, bool),
        prizes=np.zeros(AGENTS, np.int64),
        efforts=np.zeros(AGENTS, np.int64),
        trials=np.zeros(1, np.int64),
        streams=new_streams(rng, 1),
        tracks=(new_tracks(WIDTH, HEIGHT), new_tracks(WIDTH, HEIGHT)),
    )


@inlined
def reward(field: Field, agent: int) -> float:
    """Return an agent's total reward since birth."""
    return field.prizes[agent] - EFFORT * field.efforts[agent]


@inlined
def _per_unit(step: float) -> float:
    return 1 / step if step else _ENDLESS


@inlined
def _between(start: float, per_unit: float, low: float, high: float) -> tuple[float, float]:
    """Return the shares of its way at which a line enters and leaves a strip."""
    first, second = (low - start) * per_unit, (high - start) * per_unit
    return (first if first < second else second), (first if first > second else second)


@inlined
def _free_share(field: Field, agent: int, dx: float, dy: float, grown: float, but: int) -> float:
    """Return how much of a way lies before the first solid on it.

    Trying them all beats branching.
    """
    x, y, share = field.positions[agent, 0], field.positions[agent, 1], 1.0
    per_x, per_y, margin = _per_unit(dx), _per_unit(dy), grown - _GRAZE
    for solid in range(len(SOLIDS)):
        box = SOLIDS[solid]
        across = _between(x, per_x, box[0] - margin, box[1] + margin)
        up = _between(y, per_y, box[2] - margin, box[3] + margin)
        enters = across[0] if across[0] > up[0] else up[0]
        leaves = across[1] if across[1] < up[1] else up[1]
        is_there = solid >= AGENTS or (solid != but) & (not field.has_opened[solid])
        is_hit = is_there & (enters < leaves) & (leaves > _GRAZE)
        contact = enters if is_hit else 1.0
        share = contact if contact < share else share
    return share


@inlined
def _free_way(field: Field, agent: int, length: float) -> float:
    """Return how far the agent can go ahead, up to `length`."""
    heading, edge = field.headings[agent], RADIUS - _GRAZE
    dx, dy = length * _EAST[heading], length * _NORTH[heading]
    across = _between(field.positions[agent, 0], _per_unit(dx), edge, WIDTH - edge)
    up = _between(field.positions[agent, 1], _per_unit(dy), edge, HEIGHT - edge)
    return length * min(_free_share(field, agent, dx, dy, RADIUS, _NO_SOLID), across[1], up[1])


@inlined
def _offset(field: Field, agent: int, thing: int) -> tuple[float, float]:
    centre, position = CENTRES[agent, thing], field.positions[agent]
    return centre[0] - position[0], centre[1] - position[1]


@inlined
def _is_within(field: Field, agent: int, thing: int, distance: float) -> bool:
    dx, dy = _offset(field, agent, thing)
    return dx * dx + dy * dy <= distance * distance


@inlined
def is_in_sight(field: Field, agent: int, thing: int) -> bool:
    if thing == KEY and field.has_key[agent]:
        return False
    # What lies in a shut room is hidden, as no agent can be in there with it.
    if (thing == GOAL and not field.has_opened[1]) or (
        thing == KEY and agent == 1 and not field.has_opened[0]
    ):
        return False
    dx, dy = _offset(field, agent, thing)
    return _free_share(field, agent, dx, dy, 0.0, agent if thing == DOOR else _NO_SOLID) == 1


@inlined
def sees(field: Field, agent: int, thing: int) -> bool:
    """Tell whether a thing is close ahead of the agent."""
    if thing == OBSTACLE:
        return _free_way(field, agent, _FEELS) < _FEELS
    if not _is_within(field, agent, thing, _SEES):
        return False
    dx, dy = _offset(field, agent, thing)
    east, north = _EAST[field.headings[agent]], _NORTH[field.headings[agent]]
    return dx * east + dy * north >= abs(dx * north - dy * east) and is_in_sight(
        field, agent, thing
    )


@inlined
def turn(field: Field, agent: int, eighths: int) -> None:
    field.headings[agent] = (field.headings[agent] + eighths) % HEADINGS
    field.efforts[agent] += 1


@inlined
def turn_to(field: Field, agent: int, thing: int, eighths: int) -> None:
    """Face a thing if it is in sight, and turn on from there."""
    if is_in_sight(field, agent, thing):
        dx, dy = _offset(field, agent, thing)
        nearest, most = 0, dx
        for heading in range(1, HEADINGS):
            towards = dx * _EAST[heading] + dy * _NORTH[heading]
            nearest, most = heading if towards > most else nearest, max(towards, most)
        field.headings[agent] = nearest
        turn(field, agent, eighths)


@inlined
def move(field: Field, agent: int, length: float) -> None:
    position, heading = field.positions[agent], field.headings[agent]
    way = _free_way(field, agent, length + _SHORT) - _SHORT
    field.efforts[agent] += 1
    if way > 0:
        position[0] += way * _EAST[heading]
        position[1] += way * _NORTH[heading]
        note_move(field.tracks[agent], position[0], position[1])
    field.has_key[agent] |= _is_within(field, agent, KEY, _REACH)
    door, reach = SOLIDS[agent], RADIUS + _DOOR_REACH
    is_level = door[0] - reach <= position[0] <= door[1] + reach
    if field.has_key[agent] and is_level and door[2] - reach <= position[1] <= door[3] + reach:
        field.has_opened[agent] = True
    if _is_within(field, agent, GOAL, _REACH):
        _end_trial(field, agent)


@inlined
def _end_trial(field: Field, finder: int) -> None:
    field.trials[0] += 1
    for agent in range(AGENTS):
        field.prizes[agent] += FINDER_PRIZE if agent == finder else PARTNER_PRIZE
        field.has_key[agent] = field.has_opened[agent] = False
        field.positions[agent, 0], field.positions[agent, 1] = STARTS[agent, 0], STARTS[agent, 1]
        field.headings[agent] = int(uniform(field.streams, 0) * HEADINGS)
        note_start(field.tracks[agent], STARTS[agent, 0], STARTS[agent, 1])
