"""MiniGrid tasks. The real environment builds every level; only `step` and the view are ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.errors import InputError
from rewardlab.tasks.grid.families import NotCompilable, family_of, family_of_class, read_level
from rewardlab.tasks.grid.levels import Level
from rewardlab.tasks.grid.options import GridOptions
from rewardlab.tasks.grid.task import GridTask, Rules
from rewardlab.tasks.grid.view import MAX_VIEW
from rewardlab.usercode import blaming

MAX_SIZE = 256
_MOST_DRAWS = 500_000
_TRIAL_LEVELS = 50


def covered_ids() -> list[str]:
    """MiniGrid's own ids. Its WFC levels need an extra package, and load like a user's."""
    return sorted(
        spec.id
        for spec in gymnasium.registry.values()
        if str(spec.entry_point).startswith("minigrid.envs:")
        and spec.id.startswith("MiniGrid-")
        and family_of_class(load_env_creator(str(spec.entry_point)))
    )


class _LevelMaker:
    def __init__(self, name: str, env: MiniGridEnv) -> None:
        self.name = name
        self.env = env
        self.family = family_of(env)
        self._constants: tuple[Any, ...] | None = None
        # The first view is half the cost of a reset, and the twin makes its own.
        env.gen_obs = lambda: None

    def draw(self, rng: np.random.Generator) -> Level:
        env = self.env
        env.np_random = rng
        env.reset()
        level = read_level(env, self.family)
        sizes = (level.cells.shape, len(level.numbers), env.max_steps, env.agent_view_size)
        constants = (*sizes, env.see_through_walls)
        if constants != (self._constants or constants):
            raise NotCompilable("its size, time limit or sight differs from level to level")
        self._constants = constants
        return level

    def __call__(self, rng: np.random.Generator) -> Level:
        with blaming(self.name):
            try:
                return self.draw(rng)
            except NotCompilable as reason:
                raise InputError(
                    f"{self.name}: {reason}, though the first levels gave no sign of that; "
                    "set the task's option compiled = false"
                ) from None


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


def minigrid_task(name: str, env: Any, max_steps: int | None, options: GridOptions) -> GridTask:
    """Takes the environment over. Raises NotCompilable if the twin would differ from it."""
    maker, rng = _LevelMaker(name, env), np.random.default_rng(0)
    if max(env.width, env.height) > MAX_SIZE:
        raise ValueError(f"a grid may be at most {MAX_SIZE} cells wide")
    untouched = rng.bit_generator.state
    with _bounded_search(env):
        first = maker.draw(rng)
    if first.direction not in range(4):
        raise ValueError("a direction is 0, 1, 2 or 3")
    if env.agent_view_size > MAX_VIEW:
        raise NotCompilable(f"its view is over {MAX_VIEW} cells wide")
    if not type(env).__module__.startswith("minigrid."):
        for seed in range(_TRIAL_LEVELS):
            drawn = maker.draw(np.random.default_rng(seed)).key
            env.reset(seed=seed)
            if drawn != read_level(env, maker.family).key or (seed == 0 and drawn != first.key):
                raise NotCompilable("a seed does not always give it the same level")
    # A generator that draws no random number gives this level for every seed.
    only_level = [first] if rng.bit_generator.state == untouched else None
    rules = Rules(
        maker.family.rule, int(env.action_space.n), env.agent_view_size, env.see_through_walls
    )
    return GridTask(maker, only_level, max_steps or env.max_steps, rules, options)
