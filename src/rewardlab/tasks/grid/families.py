"""Reads a real MiniGrid environment: whether the twin steps as it does, and its current level."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from minigrid import envs
from minigrid.core.actions import Actions
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall
from minigrid.envs.obstructedmaze import ObstructedMazeEnv
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.grid import rules
from rewardlab.tasks.grid.cells import (
    CONTENTS_SHIFT,
    EMPTY,
    GOAL,
    GREY_WALL,
    KIND,
    NUM_COLOURS,
    TARGET,
    pack,
)
from rewardlab.tasks.grid.levels import NO_TARGET, Level
from rewardlab.tasks.patches import names_used, own_version, patched_method

# Exact types: a subclass can behave otherwise and still be encoded the same.
_KNOWN_CELLS = {type(None), Ball, Box, Door, Floor, Goal, Key, Lava, Wall}
_TYPE_NAMES = {kind: kind.__name__.lower() for kind in _KNOWN_CELLS}
_PLAIN_WALL = vars(Wall())
_NOWHERE = (NO_TARGET, NO_TARGET)


class NotCompilable(Exception):
    """The twin would not be the same task. The message says why."""


class _Aims(NamedTuple):
    is_target: Callable[[Any], bool] = lambda item: False  # which objects get the mark
    target: tuple[int, int] | None = None  # by default the first marked object, or else a goal
    other: tuple[int, int] = _NOWHERE
    mission: tuple[int, int] = (0, 0)


class Family(NamedTuple):
    rule: int
    aims: Callable[[Any], _Aims] = lambda env: _Aims()


def _described(kind: str, colour: str) -> int:
    if COLOR_TO_IDX[colour] >= NUM_COLOURS:
        raise NotCompilable(f"its mission names a {colour} {kind}, which MiniGrid lacks")
    return pack(OBJECT_TO_IDX[kind], COLOR_TO_IDX[colour], 0)


def _any(kind: str, colour: str) -> _Aims:
    """Every object that fits the mission is a target."""
    fits = lambda item: (item.type, item.color) == (kind, colour)  # noqa: E731
    return _Aims(fits, mission=(_described(kind, colour), 0))


def _the(target: Any) -> _Aims:
    if isinstance(target, Door) and target.is_open:
        raise NotCompilable("its target door starts open")
    return _Aims(lambda item: item is target)


def _go_to_door(env: Any) -> _Aims:
    door = env.grid.get(*env.target_pos)
    if type(door) is not Door:
        raise NotCompilable("its target is not a door")
    return _Aims(lambda item: item is door, mission=(_described("door", door.color), 0))


def _put_near(env: Any) -> _Aims:
    moved = _any(env.move_type, env.moveColor)
    mission = (moved.mission[0], _described(env.target_type, env.target_color))
    return moved._replace(other=env.target_pos, mission=mission)


def _red_blue(env: Any) -> _Aims:
    y, x = divmod(env.grid.grid.index(env.red_door), env.grid.width)
    return _the(env.blue_door)._replace(other=(x, y))


_PICK_UP = Family(rules.PLAIN, lambda env: _the(env.obj))
# By the `step` that a class has or inherits.
_FAMILIES = {
    MiniGridEnv.step: Family(rules.PLAIN),
    envs.BlockedUnlockPickupEnv.step: _PICK_UP,
    envs.KeyCorridorEnv.step: _PICK_UP,
    envs.UnlockPickupEnv.step: _PICK_UP,
    ObstructedMazeEnv.step: _PICK_UP,
    envs.UnlockEnv.step: Family(rules.PLAIN, lambda env: _the(env.door)),
    envs.DynamicObstaclesEnv.step: Family(rules.OBSTACLES),
    envs.FetchEnv.step: Family(rules.FETCH, lambda env: _any(env.targetType, env.targetColor)),
    envs.GoToDoorEnv.step: Family(rules.GO_TO, _go_to_door),
    envs.GoToObjectEnv.step: Family(
        rules.GO_TO, lambda env: _any(env.targetType, env.target_color)
    ),
    envs.MemoryEnv.step: Family(
        rules.MEMORY, lambda env: _Aims(target=env.success_pos, other=env.failure_pos)
    ),
    envs.PutNearEnv.step: Family(rules.PUT_NEAR, _put_near),
    envs.RedBlueDoorEnv.step: Family(rules.RED_BLUE, _red_blue),
}


def family_of_class(creator: Any) -> Family | None:
    return _FAMILIES.get(getattr(creator, "step", None))


def family_of(env: Any) -> Family:
    if not isinstance(env, MiniGridEnv):
        raise NotCompilable("it is not a MiniGrid environment")
    family = family_of_class(type(env))
    if patched := patched_method([type(env), Grid, *_KNOWN_CELLS], "minigrid"):
        raise NotCompilable(f"MiniGrid's {patched} has been replaced")
    if family is None:
        raise NotCompilable("it has its own step method")
    check_own_behaviour(env)
    return family


@cache
def _deciding_names(kind: type) -> list[str]:
    """Return the attributes that decide how an episode goes, and what the agent sees of it."""
    library = next(each for each in kind.__mro__ if each.__module__.startswith("minigrid."))
    return ["step", "reset", "place_obj", *names_used(library, ["step"])]


def check_own_behaviour(env: Any) -> None:
    """Refuse a level whose environment has replaced something that decides an episode.

    A class can change these while it builds a level, so each level is checked.
    """
    if name := own_version(env, _deciding_names(env.__class__), "minigrid"):
        raise NotCompilable(f"it overrides MiniGrid's {name}")
    space = env.action_space
    numbered = isinstance(space, spaces.Discrete) and space.start == 0 and space.n <= len(Actions)
    if env.actions is not Actions or not numbered:
        raise NotCompilable("it has actions of its own")


def _packed(item: Any, is_target: Callable[[Any], bool], is_inside: bool = False) -> int:
    if type(item) not in _KNOWN_CELLS or any(map(callable, vars(item).values())):
        raise NotCompilable(f"a level holds a {type(item).__name__} with behaviour of its own")
    if type(item) is Door and item.is_open and item.is_locked:
        raise NotCompilable("a level holds a door that is both open and locked")
    if item.type != _TYPE_NAMES[type(item)] or item.encode()[1] >= NUM_COLOURS:
        raise NotCompilable(f"a level holds a {item.color} {item.type}, which MiniGrid lacks")
    if is_inside and not item.can_pickup():
        raise NotCompilable(f"a level holds a {item.type} within a box")
    cell = pack(*item.encode()) | (TARGET if is_target(item) else 0)
    if type(item) is not Box or item.contains is None:
        return cell
    if is_inside:
        raise NotCompilable("a level holds a full box within a box")
    return cell | _packed(item.contains, is_target, is_inside=True) << CONTENTS_SHIFT


def read_level(env: Any, family: Family) -> Level:
    """Return the level that the environment's last reset built."""
    grid, aims = env.grid, family.aims(env)
    if type(grid) is not Grid or any(map(callable, vars(grid).values())):
        raise NotCompilable("it has a grid class of its own")
    flat, doors, marked, goals = [EMPTY] * len(grid.grid), set(), [], []
    for place, item in enumerate(grid.grid):
        if item is None:
            continue
        # Plain walls are most of a level, and this loop is much of the cost of building one.
        if type(item) is Wall and item.__dict__ == _PLAIN_WALL:
            flat[place] = GREY_WALL
            continue
        cell = flat[place] = _packed(item, aims.is_target)
        if id(item) in doors:
            raise NotCompilable("one door stands in two places")
        if type(item) is Door:
            doors.add(id(item))
        if cell & (TARGET | TARGET << CONTENTS_SHIFT):
            marked.append(place)
        if cell & KIND == GOAL:
            goals.append(place)
    places = marked or goals
    target = aims.target or (divmod(places[0], grid.width)[::-1] if places else _NOWHERE)
    obstacles = env.obstacles if family.rule == rules.OBSTACLES else ()
    numbers = (*aims.other, *aims.mission, *(each for item in obstacles for each in item.cur_pos))
    x, y, direction, target_x, target_y = map(int, (*env.agent_pos, env.agent_dir, *target))
    cells = np.array(flat, np.uint16).reshape(grid.height, grid.width).T
    return Level(cells, x, y, direction, target_x, target_y, tuple(map(int, numbers)))
