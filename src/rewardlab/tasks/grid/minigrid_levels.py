"""MiniGrid tasks. The real environment builds every level; only `step` and the view are ours."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.errors import InputError
from rewardlab.tasks.grid.cells import EMPTY, GOAL, KIND, TARGET, pack
from rewardlab.tasks.grid.levels import Level
from rewardlab.tasks.grid.task import GridTask

MAX_SIZE = 256
_MOST_DRAWS = 500_000

# Exact types: a subclass can behave otherwise and still be encoded the same.
_KNOWN_CELLS = {type(None), Ball, Box, Door, Floor, Goal, Key, Lava, Wall}

# The classes whose `step` the twin reproduces, each with the attribute that holds the object to
# pick up or open. None means that the episode ends only on the goal square or in lava.
_TARGET_ATTRIBUTES = {
    f"minigrid.envs:{name}": attribute
    for name, attribute in {
        "CrossingEnv": None,
        "DistShiftEnv": None,
        "DoorKeyEnv": None,
        "EmptyEnv": None,
        "FourRoomsEnv": None,
        "KeyCorridorEnv": "obj",
        "LavaGapEnv": None,
        "LockedRoomEnv": None,
        "MazeEnv": None,
        "MultiRoomEnv": None,
        "PlaygroundEnv": None,
        "UnlockEnv": "door",
    }.items()
}


def covered_ids() -> list[str]:
    return sorted(
        spec.id
        for spec in gymnasium.registry.values()
        if spec.entry_point in _TARGET_ATTRIBUTES
        and spec.max_episode_steps is None
        and not spec.additional_wrappers
        and spec.kwargs.get("agent_view_size", 7) == 7
    )


class _LevelMaker:
    def __init__(self, env: MiniGridEnv, target_attribute: str | None) -> None:
        self.env = env
        self.target_attribute = target_attribute
        # The first view is half the cost of a reset, and the twin makes its own.
        env.gen_obs = lambda: None

    def __call__(self, rng: np.random.Generator) -> Level:
        env = self.env
        env.np_random = rng
        env.reset()
        objects = env.grid.grid
        if not _KNOWN_CELLS.issuperset(map(type, objects)):
            raise InputError("a level holds an object that the simulator does not know")
        flat = np.array([pack(*item.encode()) if item else EMPTY for item in objects], np.uint8)
        if self.target_attribute:
            targets = [objects.index(getattr(env, self.target_attribute))]
            flat[targets] |= TARGET
        else:
            targets = np.flatnonzero(flat & KIND == GOAL).tolist()
        target = divmod(targets[0], env.width)[::-1] if targets else ()
        x, y = env.agent_pos
        return Level(flat.reshape(env.height, env.width).T, x, y, env.agent_dir, *target)


@contextmanager
def _bounded_search(env: MiniGridEnv) -> Iterator[None]:
    """MiniGrid retries forever when asked for the impossible, such as more rooms than fit."""
    draws, draw = count(), env._rand_int

    def counted(low: int, high: int) -> int:
        if next(draws) > _MOST_DRAWS:
            raise ValueError(f"MiniGrid found no level in {_MOST_DRAWS:,} random draws")
        return draw(low, high)

    env._rand_int = counted
    yield
    del env._rand_int


def minigrid_task(task_id: str, max_steps: int | None, options: Mapping[str, Any]) -> GridTask:
    spec = gymnasium.registry[task_id]
    entry_point = str(spec.entry_point)
    creator = load_env_creator(entry_point)
    for key, value in options.items():
        if isinstance(value, int) and value > MAX_SIZE:
            raise InputError(f"{key} = {value} is over the limit of {MAX_SIZE}")
    rng = np.random.default_rng(0)
    untouched = rng.bit_generator.state
    try:
        env: MiniGridEnv = creator(**spec.kwargs | dict(options))
        if max(env.width, env.height) > MAX_SIZE:
            raise ValueError(f"a grid may be at most {MAX_SIZE} cells wide")
        draw_level = _LevelMaker(env, _TARGET_ATTRIBUTES[entry_point])
        with _bounded_search(env):
            first = draw_level(rng)
        if first.direction not in range(4):
            raise ValueError("a direction is 0, 1, 2 or 3")
    except (AssertionError, IndexError, RecursionError, TypeError, ValueError) as error:
        cause = str(error) or "it fails one of MiniGrid's own checks"
        raise InputError(f"{task_id} cannot be built with {dict(options)}: {cause}") from None
    # A generator that draws no random number gives this level for every seed.
    only_level = [first] if rng.bit_generator.state == untouched else None
    return GridTask(draw_level, only_level, max_steps or env.max_steps, env.see_through_walls)


def minigrid_options(task_id: str) -> list[str]:
    """The family's own arguments. The base class's would change the view or the rendering."""
    creator = load_env_creator(str(gymnasium.registry[task_id].entry_point))
    parameters = inspect.signature(creator).parameters.values()
    return [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
