"""The copies inside a vector environment: their limits, their inner facts and their `info`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from rewardlab.tasks.gym.reports import (
    INNER_FACTS,
    InfoReader,
    InnerRecorder,
    inner_recorder,
)
from rewardlab.tasks.gym.wrappers import intercept, tested_limit

_TIME_LIMIT = "_max_episode_steps"  # the attribute of Gymnasium's `TimeLimit`


def local_copies(vector: Any) -> list[Any]:
    """Return the list of a vector environment's copies, if it keeps them in this process."""
    copies = getattr(vector.unwrapped, "envs", None)
    is_plain = isinstance(copies, list) and all(isinstance(env, gymnasium.Env) for env in copies)
    return copies if copies and is_plain else []


class CopyTraits(NamedTuple):
    limits: list[int | None]  # each copy's declared time limit
    # Those that are read inside a copy, which cannot be done in another process, with the reason.
    refused_facts: dict[str, str]

    @property
    def longest_limit(self) -> int | None:
        return None if None in self.limits else max(filter(None, self.limits))


def copy_traits(vector: Any) -> CopyTraits:
    base = vector.unwrapped
    if copies := local_copies(vector):
        return CopyTraits([tested_limit(env) for env in copies], {})
    if isinstance(base, AsyncVectorEnv):
        return _remote_traits(base)
    config = getattr(base, "config", None)  # EnvPool's
    declared = (
        config.get("max_episode_steps") if isinstance(config, Mapping) else None,
        getattr(base, "max_episode_steps", None),
        getattr(base.spec, "kwargs", {}).get("max_episode_steps"),
        getattr(base.spec, "max_episode_steps", None),
    )
    limit = next((int(steps) for steps in declared if steps and steps < 2**31 - 1), None)
    return CopyTraits([limit if limit and limit > 0 else None] * vector.num_envs, {})


def _remote_traits(vector: AsyncVectorEnv) -> CopyTraits:
    """Workers tell only their outermost limit, so look inside one more copy, as Gymnasium does."""
    outermost: list[int | None] = [None] * vector.num_envs
    if all(vector.call("has_wrapper_attr", _TIME_LIMIT)):
        outermost = list(vector.get_attr(_TIME_LIMIT))
    sample = vector.env_fns[0]()
    try:
        inner, first_limit = inner_recorder(sample), tested_limit(sample)
    finally:
        sample.close()
    refused = {
        name: f"the fact {name!r} is read inside each copy, and this vector environment keeps its "
        "copies in other processes; build it with vectorization_mode='sync'"
        for name in (inner.facts if inner else ())
    }
    if outermost[0]:
        outermost = [first_limit if limit == outermost[0] else limit for limit in outermost]
    return CopyTraits(outermost, refused)


class _PassingOn(gymnasium.Wrapper):
    """Puts the facts that are read inside a copy into its `info`."""

    def __init__(self, env: Any, inner: InnerRecorder) -> None:
        super().__init__(env)
        self.inner, self._success = inner, InfoReader((), ["success"])
        self.grid_limit: int | None = None

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        if self.grid_limit:
            self.env.unwrapped.max_steps = self.grid_limit  # type: ignore[attr-defined]
        return observation, {INNER_FACTS: self.inner.reset(), **info}

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        _, facts = self.inner.take(bool(terminated))
        if self.inner.is_grid:
            success = self._success.read(info, {"success": facts["success"]})["success"]
            facts["failure"] = float(terminated and not success)
        return observation, reward, terminated, truncated, {INNER_FACTS: facts, **info}


def follow_copies(vector: Any) -> InnerRecorder | None:
    """Let the copies report all that each would alone. Return the first one's recorder."""
    if hasattr(base := vector.unwrapped, "_add_info") and "_add_info" not in vars(base):
        intercept(base, "_add_info", _add_info_exactly)
    copies = local_copies(vector)
    for index, env in enumerate(copies):
        if not isinstance(env, _PassingOn) and (inner := inner_recorder(env)):
            copies[index] = _PassingOn(env, inner)
    return copies[0].inner if copies and isinstance(copies[0], _PassingOn) else None


def _add_info_exactly(
    add_info: Callable[..., Any], batched: dict[str, Any], info: Mapping[str, Any], copy: int
) -> Any:
    """Gymnasium takes a key's dtype from the first copy, so a 0 there would round the next 0.5."""
    for key, value in info.items():
        column = batched.get(key)
        if isinstance(column, np.ndarray) and column.dtype != object:
            is_numeric = isinstance(value, float | int | np.number | np.bool_ | np.ndarray)
            if (dtype := np.asarray(value).dtype if is_numeric else object) != column.dtype:
                batched[key] = column.astype(np.promote_types(column.dtype, dtype))
    return add_info(batched, info, copy)


def copy_recorders(vector: Any) -> list[InnerRecorder]:
    return [env.inner for env in local_copies(vector) if isinstance(env, _PassingOn)]


def set_grid_limit(vector: Any, limit: int | None) -> None:
    """Replace the limit that MiniGrid's copies count to, and that their reward reads."""
    for env in local_copies(vector):
        if isinstance(env, _PassingOn) and env.inner.is_grid:
            env.grid_limit = limit
