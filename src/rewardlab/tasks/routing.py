"""Builds a task from a Gymnasium id or a user's class, compiled if that changes nothing."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import FullyObsWrapper, ViewSizeWrapper
from pydantic import Field

from rewardlab.core.errors import InputError, at, unknown
from rewardlab.core.usercode import (
    UserCodeError,
    blaming,
    import_named,
    is_handed_over,
    is_reference,
    member_of,
    resolve,
)
from rewardlab.tasks.factory import EnvFactory
from rewardlab.tasks.grid.families import NotCompilable
from rewardlab.tasks.grid.minigrid_levels import MAX_SIZE, minigrid_task
from rewardlab.tasks.grid.options import GridOptions
from rewardlab.tasks.gym.classic_control import twin_of
from rewardlab.tasks.gym.survey import NEW_INTERFACE
from rewardlab.tasks.gym.task import GymTask
from rewardlab.tasks.gym.vector import FirstCopy
from rewardlab.tasks.gym.wrappers import wrappers_of
from rewardlab.tasks.task import Task

# Well-known modules that register their ids only when they are imported.
_ID_PREFIXES = {
    "gymnasium_robotics": ("PointMaze", "AntMaze", "Fetch", "Hand", "Adroit", "FrankaKitchen"),
    "ale_py": ("ALE/",),
}


class _Options(GridOptions):
    compiled: bool = True
    facts: list[str] = Field(default_factory=list)


def find_spec(name: str, other_names: Iterable[str]) -> EnvSpec:
    found: Any = name
    if is_reference(name) or is_handed_over(name):
        found = resolve(name)
    elif ":" in name:
        module, _, found = name.partition(":")
        with blaming(name):
            imported = import_named(module)
        if found not in gymnasium.registry and found.isidentifier():  # as in an entry point
            found = member_of(imported, found, module)
    if isinstance(found, EnvSpec):
        return found
    if callable(found):
        return EnvSpec("rewardlab/Own", found)
    if found not in gymnasium.registry:
        advice = (
            _how_to_name_its_module(name)
            if found == name
            else f"importing {name.rpartition(':')[0]} does not register it"
        )
        raise unknown("task", found, [*other_names, *gymnasium.registry], advice)
    return gymnasium.registry[found]


def _how_to_name_its_module(env_id: str) -> str:
    modules = (module for module, prefixes in _ID_PREFIXES.items() if env_id.startswith(prefixes))
    return (
        "if another package registers it, name that module too, as in "
        f"{next(modules, 'MODULE')}:{env_id}; `rewardlab list` shows the built-in tasks"
    )


def environment_task(
    name: str,
    spec: EnvSpec,
    max_steps: int | None,
    options: Mapping[str, Any],
    other_keys: Iterable[str],
) -> Task:
    with blaming(name):
        entry = spec.entry_point or spec.vector_entry_point
        creator: Any = entry if callable(entry) else load_env_creator(str(entry))
    is_minigrid = isinstance(creator, type) and issubclass(creator, MiniGridEnv)
    is_theirs = not is_minigrid or not creator.__module__.startswith("minigrid.")
    parameters = inspect.signature(creator).parameters
    named = [key for key, each in parameters.items() if each.kind is not each.VAR_KEYWORD]
    # A constructor's own `initial_energy` is not ours, but MiniGrid's view size is.
    ours = [key for key in _Options.model_fields if key not in named or key == "agent_view_size"]
    arguments = {key: value for key, value in options.items() if key not in ours}
    for key, value in arguments.items():
        if key not in named and not (is_theirs and len(named) < len(parameters)):
            raise unknown("key", key, [*named, *ours, "max_steps", *other_keys])
        if not is_theirs and isinstance(value, int) and value > MAX_SIZE:
            raise InputError(f"{key} = {value} is over the limit of {MAX_SIZE}")
    chosen = _Options.checked({key: options[key] for key in ours if key in options})

    # A vector environment is told its size and its limit, if it takes them.
    vector_keywords = {"num_envs", "seed"} & {*named} - arguments.keys() - spec.kwargs.keys()
    if "num_envs" in vector_keywords:
        arguments["num_envs"] = 1
    limit, told = max_steps or spec.max_episode_steps, {}
    if "max_episode_steps" in named and ("num_envs" in named or "max_episode_steps" in arguments):
        limit = arguments.pop("max_episode_steps", limit)
        told = {"max_episode_steps": limit} if limit else {}

    def make(draw: bool, **keywords: Any) -> Any:
        modes = getattr(creator, "metadata", {}).get("render_modes", ())
        can_draw = "render_mode" in named and "rgb_array" in modes
        drawing: dict[str, Any] = {"render_mode": "rgb_array"} if draw and can_draw else {}
        with warnings.catch_warnings(action="ignore"), blaming(name):
            # The limit is counted by the task, which may have been given another.
            unlimited = replace(
                spec,
                entry_point=partial(_as_plain_env, creator, **told),
                max_episode_steps=None,
                disable_env_checker=True,
            )
            return gymnasium.make(unlimited, **arguments | drawing | keywords)

    def make_with_sight(draw: bool, **keywords: Any) -> Any:
        env = make(draw, **keywords)
        if chosen.agent_view_size:
            env = ViewSizeWrapper(env, chosen.agent_view_size)
        return FullyObsWrapper(env) if chosen.fully_obs else env

    factory = EnvFactory(name, make)
    try:
        env = factory()
        try:
            with blaming(name, passing=NotCompilable):
                return _compiled(factory, env, spec, max_steps, chosen)
        except NotCompilable as error:
            reason = str(error)
    except UserCodeError as error:
        if is_theirs:
            raise
        cause = str(error.__cause__) or "it fails one of MiniGrid's own checks"
        raise InputError(f"{name} cannot be built with {arguments}: {cause}") from None
    factory.close()
    with at(name):
        if chosen.initial_energy or chosen.refuel_goal:
            raise InputError(f"an energy budget needs the compiled simulator, but {reason}")
        if not isinstance(env.unwrapped, MiniGridEnv) and (
            chosen.fully_obs or chosen.agent_view_size
        ):
            raise InputError("fully_obs and agent_view_size are options of MiniGrid environments")
        factory = EnvFactory(name, make_with_sight, vector_keywords)
        task = GymTask(factory, max_steps, spec.max_episode_steps, chosen.facts, reason)
        is_bare = creator is type(env.unwrapped) and not spec.additional_wrappers
        if is_bare and chosen.compiled and (twin := twin_of(env.unwrapped)):
            task.use_twin(twin)
        return task


def _as_plain_env(creator: Any, /, **arguments: Any) -> Any:
    env = creator(**arguments)
    if isinstance(env, VectorEnv):
        return FirstCopy(env)
    if not isinstance(env, gymnasium.Env) and hasattr(env, "step") and hasattr(env, "reset"):
        raise InputError(f"it is not a gymnasium.Env; {NEW_INTERFACE}")
    return env


def _compiled(
    factory: EnvFactory, env: Any, spec: EnvSpec, max_steps: int | None, chosen: _Options
) -> Task:
    if isinstance(env.unwrapped, FirstCopy):
        raise NotCompilable("it is a vector environment")
    if not isinstance(env.unwrapped, MiniGridEnv):
        raise NotCompilable("it is not a MiniGrid environment")
    if not chosen.compiled or chosen.facts:
        raise NotCompilable("its options set compiled = false or name facts from info")
    if spec.max_episode_steps:
        raise NotCompilable("it is registered with a second time limit")
    for wrapper in wrappers_of(env):
        if type(wrapper) not in (OrderEnforcing, PassiveEnvChecker):
            raise NotCompilable(f"it has the wrapper {type(wrapper).__name__}")
    return minigrid_task(factory, env, max_steps, chosen)
