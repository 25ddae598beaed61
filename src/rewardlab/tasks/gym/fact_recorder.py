"""The facts of a real environment's steps, read from what it returns."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.facts import Batch, FactNames, Facts
from rewardlab.tasks.gym.grid_facts import GridFactRecorder

Values = dict[str, float]

_STEP_FACTS = ("t", "action", "terminated", "timeout", "native")
DURATION = " duration"  # under which an `InnerRecorder` gives it; no name in `info` has a space
_MOST_ENTRIES = 512


def _entry_names(space: Any, name: str) -> list[str]:
    if isinstance(space, spaces.Discrete):
        return [name]
    if isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space):
        return [f"{name}_{index}" for index in range(len(space))]
    is_vector = space.shape is not None and len(space.shape) == 1
    size = space.shape[0] if is_vector and space.shape[0] <= _MOST_ENTRIES else 0
    return [f"{name}_{index}" for index in range(size)]


@lru_cache(maxsize=4096)
def _fact_name(key: str) -> str:
    return re.sub(r"\W", "_", key.lower())


def _numbers_in(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        name = prefix + _fact_name(str(key))
        if isinstance(value, Mapping):
            yield from _numbers_in(value, f"{name}_")
        elif isinstance(value, Real | np.bool_):
            yield name, float(value)
        elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
            yield name, float(value.item())


class InnerRecorder(FactNames, Protocol):
    """Follows the unwrapped environment, which may take any number of steps for each outer one."""

    @property
    def is_grid(self) -> bool: ...

    def reset(self) -> Values:
        """Return the state facts that are known at an episode's start."""

    def take(self) -> tuple[Values, Values]:
        """Return further state facts from before the steps since the last call, and their facts."""


class FactRecorder:
    """Follows one environment. `state` holds its state facts, and its last `info`'s numbers."""

    def __init__(self, env: Any, max_steps: int | None, inner: InnerRecorder | None = None) -> None:
        if inner is None and isinstance(env.unwrapped, MiniGridEnv):
            inner = GridFactRecorder(env.unwrapped)
        self._inner, self._max_steps = inner, max_steps
        self._observed = _entry_names(env.observation_space, "obs")
        self._actions = [name for name in _entry_names(env.action_space, "action") if "_" in name]
        self._is_grid = bool(inner and inner.is_grid)
        self._own = {*_STEP_FACTS, "max_steps", *self._observed, *self._actions}
        if inner and inner.is_grid:
            self._own |= {*inner.facts} - {"success"}
        limit = ["max_steps"] if max_steps else []
        state_facts, facts = (inner.state_facts, inner.facts) if inner else ((), ())
        self.state_facts = list(dict.fromkeys([*limit, *self._observed, *state_facts]))
        self.facts = list(dict.fromkeys([*_STEP_FACTS, *self._actions, *facts, *self.state_facts]))
        self.clock_facts = inner.clock_facts if inner else ("t", "timeout")
        self.state: Values = {}
        self.duration = 1  # of the last step
        self._clock = self._steps = 0

    def reset(self, observation: Any, info: Mapping[str, Any]) -> None:
        self._clock = self._steps = 0
        self.state = self._read(observation, info, self._inner.reset() if self._inner else {})

    def step(
        self, action: Any, result: tuple[Any, Any, Any, Any, Mapping[str, Any]]
    ) -> tuple[Values, Values]:
        """Return the state facts before the step, and the facts of the step."""
        observation, reward, terminated, truncated, info = result
        earlier, facts = self._inner.take() if self._inner else ({}, {})
        before = earlier | self.state if earlier else self.state
        self.duration = int(facts.pop(DURATION, 1))
        self.state = facts = self._read(observation, info, facts)
        entries = np.ravel(action).tolist()
        facts.update(zip(self._actions, entries, strict=False))
        facts["action"] = entries[0] if len(entries) == 1 else math.hypot(*entries)
        facts.update(t=self._clock + 1, native=np.asarray(reward, float).item())
        self._clock += self.duration
        self._steps += 1
        at_limit = truncated or self._steps >= (self._max_steps or math.inf)
        facts.update(terminated=bool(terminated), timeout=bool(at_limit and not terminated))
        if self._is_grid:
            facts["failure"] = bool(terminated and not facts.get("success"))
        return before, facts

    def _read(self, observation: Any, info: Mapping[str, Any], facts: Values) -> Values:
        if self._max_steps:
            facts["max_steps"] = min(self._max_steps, facts.get("max_steps", math.inf))
        if self._observed:
            facts.update(zip(self._observed, np.ravel(observation).tolist(), strict=True))
        for name, value in _numbers_in(info) if info else ():
            facts[f"info_{name}" if name in self._own else name] = value
            if name == "is_success" and "success" not in info:
                facts["success"] = value
        return facts


def _columns(names: list[str], steps: list[list[Values]]) -> Facts:
    """Gather each step's values by name. A missing one is 0."""
    return Facts(names, lambda name: [[values.get(name, 0) for values in row] for row in steps])


def batch_of(names: list[str], before: list[list[Values]], after: list[list[Values]]) -> Batch:
    """Build a batch from the facts before and after each step, listed as [environment][step]."""
    facts = _columns(names, after)
    terminated, timeout = facts["terminated"] != 0, facts["timeout"] != 0
    return Batch(facts, _columns(names, before), terminated, timeout, np.ones(timeout.shape, int))
