"""MiniGrid tasks. The real environment builds every level; only `step` and the view are ours."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import gymnasium
import minigrid
import numpy as np
from gymnasium.envs.registration import load_env_creator
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.core.cache import module_digest
from rewardlab.core.errors import InputError
from rewardlab.core.fingerprints import state_digest
from rewardlab.core.generators import global_generators, state_key
from rewardlab.core.usercode import blaming
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.grid.cells import KIND, TARGET, pack
from rewardlab.tasks.grid.families import (
    NotCompilable,
    check_own_behaviour,
    family_of,
    family_of_class,
    read_level,
)
from rewardlab.tasks.grid.levels import MISSION, NO_TARGET, OBSTACLES_FROM, Level
from rewardlab.tasks.grid.options import GridOptions
from rewardlab.tasks.grid.parity import step_side_by_side
from rewardlab.tasks.grid.rules import OBSTACLES
from rewardlab.tasks.grid.task import GridRules, GridTask
from rewardlab.tasks.grid.view import MAX_VIEW

MAX_SIZE = 256
_MOST_DRAWS = 500_000
_TRIAL_LEVELS, _STEPPED_LEVELS, _REPEATED_LEVELS = 50, 5, 5
_LEVELS_BETWEEN_CHECKS = 32


def covered_ids() -> list[str]:
    """Return MiniGrid's own ids. Its WFC levels need an extra package, and load like a user's."""
    return sorted(
        spec.id
        for spec in gymnasium.registry.values()
        if str(spec.entry_point).startswith("minigrid.envs:")
        and spec.id.startswith("MiniGrid-")
        and family_of_class(load_env_creator(str(spec.entry_point)))
    )


class _LevelMaker:
    def __init__(self, factory: EnvFactory, env: Any) -> None:
        self.name, self._factory, self._env = factory.name, factory, env
        self.family = family_of(self.env)
        # MiniGrid's own classes are known to build a level from its seed alone.
        self.is_users = not type(self.env).__module__.startswith("minigrid.") or any(
            callable(each) and not isinstance(each, type) for each in vars(self.env).values()
        )
        self._constants: tuple[Any, ...] | None = None
        self._missions: dict[Hashable, str] = {}
        self._first: Hashable = None  # the level of seed 0
        self._calls = count()

    @property
    def env(self) -> Any:
        if not self._factory.is_open(self._env):
            self._env = self._factory()
        return self._env.unwrapped

    def draw(self, rng: np.random.Generator) -> Level:
        env = self.env
        env.np_random = rng
        # The first view is half the cost of a reset, and the twin makes its own.
        env.gen_obs = _no_view
        try:
            env.reset()
        finally:
            if env.gen_obs is _no_view:
                del env.gen_obs
        level = read_level(env, self.family)
        sizes = (level.cells.shape, len(level.numbers), env.max_steps, env.agent_view_size)
        constants = (*sizes, env.see_through_walls, env.action_space.n)
        if constants != (self._constants or constants):
            raise NotCompilable("its size, time limit or view differs from level to level")
        self._constants = constants
        if self.is_users:
            check_own_behaviour(env)
            if self._missions.setdefault(_shown_of_mission(level), env.mission) != env.mission:
                raise NotCompilable("its mission varies, so the agent must read it")
        return level

    def _check_unchanged(self) -> None:
        """A class can keep a count where no inspection finds it."""
        key = self.draw(np.random.default_rng(0)).key
        self._first = self._first or key
        if key != self._first:
            raise NotCompilable("a seed no longer gives it the same level")

    def __call__(self, rng: np.random.Generator) -> Level:
        with blaming(self.name):
            try:
                if self.is_users and next(self._calls) % _LEVELS_BETWEEN_CHECKS == 0:
                    self._check_unchanged()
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


def _no_view() -> None:
    return None


def _shown_of_mission(level: Level) -> Hashable:
    """Return what the twin shows of the mission: its `target`, or the only thing to pick up."""
    marked = level.cells[level.cells & TARGET != 0]
    is_only_one = len(marked) == 1 and (level.cells & KIND == marked[0] & KIND).sum() == 1
    return level.numbers[MISSION:OBSTACLES_FROM], int(marked[0]) if is_only_one else None


def _trial_levels(maker: _LevelMaker, copy: Any) -> list[Level]:
    """Build some levels, and raise NotCompilable unless each depends on its seed alone."""
    levels, states = [], [*map(state_key, global_generators())]
    for seed in range(_TRIAL_LEVELS):
        levels.append(maker.draw(np.random.default_rng(seed)))
        copy.reset(seed=seed)
        if levels[-1].key != read_level(copy, maker.family).key:
            raise NotCompilable("a seed does not always give it the same level")
    if states != [*map(state_key, global_generators())]:
        raise NotCompilable("it builds levels with a global random generator")
    for seed in range(_REPEATED_LEVELS):
        digests = set()
        for _ in range(2):
            copy.reset(seed=seed)
            digests.add(state_digest(copy, [type(copy), *filter(callable, vars(copy).values())]))
        if len(digests) > 1 or None in digests:
            raise NotCompilable("it may remember something from one level to the next")
    return levels


def _level_identity(maker: _LevelMaker) -> Any:
    """Describe all that decides the levels of one of MiniGrid's own classes, or return None."""
    if (spec := maker.env.spec) is None:
        return None
    examples = [maker.draw(np.random.default_rng(seed)).key for seed in range(_REPEATED_LEVELS)]
    classes = (each for each in type(maker.env).__mro__ if each.__module__.startswith("minigrid."))
    modules = [each.__module__ for each in (*classes, read_level, pack)]
    code = minigrid.__version__, np.__version__, [*map(module_digest, modules)]
    return type(maker.env).__qualname__, spec.kwargs, code, examples


def minigrid_task(
    factory: EnvFactory, built: Any, max_steps: int | None, options: GridOptions
) -> GridTask:
    """Compile a task, or raise NotCompilable if the twin could differ.

    `built` is its first copy.
    """
    maker, rng = _LevelMaker(factory, built), np.random.default_rng(0)
    env = maker.env
    if max(env.width, env.height) > MAX_SIZE:
        raise ValueError(f"a grid may be at most {MAX_SIZE} cells wide")
    if maker.is_users and maker.family.rule == OBSTACLES:
        raise NotCompilable(
            "its obstacles move at random, so the compiled simulator cannot be checked against it"
        )
    untouched = rng.bit_generator.state
    with _bounded_search(env):
        first = maker.draw(rng)
    if first.direction not in range(4):
        raise ValueError("the agent's direction must be 0, 1, 2 or 3")
    if env.agent_view_size > MAX_VIEW:
        raise NotCompilable(f"its view is over {MAX_VIEW} cells wide")
    levels = [first]
    if maker.is_users:
        levels = _trial_levels(maker, factory().unwrapped)
        if levels[0].key != first.key:
            raise NotCompilable("a seed does not always give it the same level")
    rules = GridRules(
        maker.family.rule, int(env.action_space.n), env.agent_view_size, env.see_through_walls
    )
    if rules.rule != OBSTACLES:
        step_side_by_side(env, levels[:_STEPPED_LEVELS], rules, is_thorough=maker.is_users)
    # A generator of MiniGrid's own that draws no random number gives this level for every seed.
    is_fixed = not maker.is_users and rng.bit_generator.state == untouched
    task = GridTask(maker, levels if is_fixed else None, max_steps or env.max_steps, rules, options)
    task.factory = factory
    if not maker.is_users:
        task.level_identity = _level_identity(maker)
    task.has_goal = any(level.target_x != NO_TARGET for level in levels)
    return task
