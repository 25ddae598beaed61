"""The compiled grid simulator: whole steps and resets of many environments."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.grid.actions import (
    BUMPED,
    CARRIED,
    DIRECTION,
    ENERGY,
    EVENTS,
    FAILURE,
    FORWARD,
    LEAVE_GRID_ALONE,
    SUCCESS,
    X,
    Y,
    act,
)
from rewardlab.tasks.grid.cells import EMPTY, GOAL, KIND, NUM_COLOURS, TV, WALL
from rewardlab.tasks.grid.energy import EnergyRules, aim_at_food, draw_refills, live, spend
from rewardlab.tasks.grid.levels import MISSION, OBSTACLES_FROM, LevelPool, next_level
from rewardlab.tasks.grid.rules import OBSTACLES, PLAIN, act_by_rule, is_blocked, move_obstacles
from rewardlab.tasks.grid.subgoals import Planner, measure, plan
from rewardlab.tasks.grid.view import look, survey
from rewardlab.tasks.records import close_step
from rewardlab.tasks.rollout_buffer import RolloutBuffer, play

WHOLE_GRID = 0  # in place of a view's size


class GridWorld(NamedTuple):
    max_steps: int
    rule: int
    view_size: int
    see_through_walls: bool
    has_tv: bool
    goal_ends: bool
    energy_rules: EnergyRules
    planner: Planner
    pool: LevelPool
    wanted_seeds: np.ndarray
    streams: np.ndarray
    cells: np.ndarray  # [environment, x, y]
    numbers: np.ndarray  # [environment, number], of its level
    records: np.ndarray
    observations: np.ndarray


@inlined
def _observe(world: GridWorld, env: int) -> None:
    cells, record, observation = world.cells[env], world.records[env], world.observations[env]
    pose = record[X], record[Y], record[DIRECTION]
    if world.view_size == WHOLE_GRID:
        survey(cells, *pose, observation)
    else:
        look(world.view_size, cells, pose, record[CARRIED], world.see_through_walls, observation)


@kernel
def _flicker(world: GridWorld, env: int) -> None:
    _observe(world, env)
    observation = world.observations[env]
    for cell in range(world.view_size**2 or world.cells[env].size):
        if observation[cell] == TV:
            observation[cell] = WALL | int(uniform(world.streams, env) * NUM_COLOURS) << 4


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
    for index, number in enumerate(world.pool.numbers[place]):
        world.numbers[env, index] = number
    record[:] = 0
    for offset, number in enumerate(world.pool.poses[place]):
        record[X + offset] = number
    record[CARRIED] = EMPTY
    record[ENERGY] = world.energy_rules.initial_energy
    if world.energy_rules.has_boxes:
        aim_at_food(cells, record)
    if world.planner.is_on:
        plan(world.planner, env, cells, record)
        measure(world.planner, env, record)
    _observe(world, env)
    if world.has_tv:
        _flicker(world, env)
    after_direction = (world.view_size**2 or cells.size) + 1
    for offset in range(2):
        world.observations[env, after_direction + offset] = world.numbers[env, MISSION + offset]
    return True


@inlined
def advance(world: GridWorld, env: int, action: int, luck: int) -> None:
    """Take a step once chance has decided which boxes refill, or whether the way was blocked."""
    cells, record, energy_rules = world.cells[env], world.records[env], world.energy_rules
    if world.rule in (PLAIN, OBSTACLES):
        events = act(cells, record, action, energy_rules.has_boxes)
    else:
        events = act_by_rule(world.rule, cells, record, world.numbers[env], action)
    if world.rule == OBSTACLES and action == FORWARD and luck:
        events |= FAILURE
    if energy_rules.view_lag:
        _observe(world, env)
    endings = SUCCESS | FAILURE
    if not world.goal_ends and cells[record[X], record[Y]] & KIND == GOAL:
        endings = FAILURE
    if energy_rules.has_boxes:
        events |= live(energy_rules, cells, record, action, luck)
    elif energy_rules.initial_energy:
        events, endings = spend(energy_rules, record, events), FAILURE
    # Most of an untrained agent's actions change nothing, and the view is most of a step's cost.
    if not energy_rules.view_lag and (
        energy_rules.has_boxes or world.rule == OBSTACLES or events & ~BUMPED
    ):
        _observe(world, env)
    if world.planner.is_on:
        if energy_rules.has_boxes or events & ~LEAVE_GRID_ALONE:
            plan(world.planner, env, cells, record)
        measure(world.planner, env, record)
    record[EVENTS] = events
    close_step(record, action, 1, events & endings != 0, world.max_steps)


@inlined
def step(world: GridWorld, env: int, action: int) -> None:
    luck = 0
    if world.energy_rules.has_boxes:
        luck = draw_refills(world.energy_rules, world.streams, env)
    elif world.rule == OBSTACLES:
        cells, record = world.cells[env], world.records[env]
        luck = int(is_blocked(cells, record))
        move_obstacles(cells, record, world.numbers[env, OBSTACLES_FROM:], world.streams, env)
    advance(world, env, action, luck)
    if world.has_tv:
        _flicker(world, env)


@kernel
def play_grid(world: GridWorld, buffer: RolloutBuffer, answered: int) -> int:
    return play(world, buffer, answered, begin, step)
