"""The compiled grid simulator: whole steps and resets of many environments."""

from typing import NamedTuple

import numpy as np

from rewardlab.compiling import kernel
from rewardlab.tasks.compiled import Tape, play
from rewardlab.tasks.grid.actions import (
    BUMPED,
    CARRIED,
    DIRECTION,
    ENERGY,
    EVENTS,
    FAILURE,
    SUCCESS,
    X,
    Y,
    act,
)
from rewardlab.tasks.grid.cells import EMPTY
from rewardlab.tasks.grid.energy import Diet, aim_at_food, draw_refills, live
from rewardlab.tasks.grid.levels import LevelPool, next_level
from rewardlab.tasks.grid.view import look
from rewardlab.tasks.records import close_step


class GridWorld(NamedTuple):
    max_steps: int
    see_through_walls: bool
    diet: Diet
    pool: LevelPool
    wanted_seeds: np.ndarray
    streams: np.ndarray
    cells: np.ndarray  # [environment, x, y]
    records: np.ndarray
    observations: np.ndarray


@kernel
def _observe(world: GridWorld, env: int) -> None:
    record = world.records[env]
    look(
        world.cells[env],
        record[X],
        record[Y],
        record[DIRECTION],
        record[CARRIED],
        world.see_through_walls,
        world.observations[env],
    )


@kernel
def begin(world: GridWorld, env: int) -> bool:
    """Start an episode, unless its level has still to be built."""
    place = next_level(world.pool, world.wanted_seeds, world.streams, env)
    if place < 0:
        return False
    cells, record = world.cells[env], world.records[env]
    for x in range(cells.shape[0]):
        for y in range(cells.shape[1]):
            cells[x, y] = world.pool.cells[place, x, y]
    record[:] = 0
    for offset, number in enumerate(world.pool.poses[place]):
        record[X + offset] = number
    record[CARRIED] = EMPTY
    record[ENERGY] = world.diet.initial_energy
    if world.diet.initial_energy:
        aim_at_food(cells, record)
    _observe(world, env)
    return True


@kernel
def advance(world: GridWorld, env: int, action: int, refills: int) -> None:
    """A step, once chance has had its say."""
    cells, record, diet = world.cells[env], world.records[env], world.diet
    has_energy = diet.initial_energy > 0
    events = act(cells, record, action, has_energy)
    if diet.view_lag:
        _observe(world, env)
    if has_energy:
        events |= live(diet, cells, record, action, refills)
    # Most of an untrained agent's actions change nothing, and the view is most of a step's cost.
    if not diet.view_lag and (has_energy or events & ~BUMPED):
        _observe(world, env)
    record[EVENTS] = events
    close_step(record, action, 1, events & (SUCCESS | FAILURE) != 0, world.max_steps)


@kernel
def step(world: GridWorld, env: int, action: int) -> None:
    refills = draw_refills(world.diet, world.streams, env) if world.diet.initial_energy else 0
    advance(world, env, action, refills)


@kernel
def play_grid(world: GridWorld, tape: Tape, answered: int) -> int:
    return play(world, tape, answered, begin, step)
