"""The facts of a real environment's steps, read from what it returns."""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from minigrid.core.actions import Actions
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.facts import Batch
from rewardlab.tasks.grid import rules
from rewardlab.tasks.grid.families import NotCompilable, family_of_class, read_level

Values = dict[str, float]

_STEP_FACTS = ("t", "action", "terminated", "timeout", "native")
_GRID_EVENTS = ("success", "failure", "moved", "bumped", "picked_up", "dropped", "opened", "closed")
_GRID_STATE = ("carrying", "x", "y", "distance")
_MOST_ENTRIES = 512


def _entry_names(space: Any, name: str) -> list[str]:
    if isinstance(space, spaces.Discrete):
        return [name]
    if isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space):
        return [f"{name}_{index}" for index in range(len(space))]
    is_vector = space.shape is not None and len(space.shape) == 1
    size = space.shape[0] if is_vector and space.shape[0] <= _MOST_ENTRIES else 0
    return [f"{name}_{index}" for index in range(size)]


def _numbers_in(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        name = prefix + re.sub(r"\W", "_", str(key).lower())
        if isinstance(value, Mapping):
            yield from _numbers_in(value, f"{name}_")
        elif isinstance(value, Real | np.bool_):
            yield name, float(value)
        elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
            yield name, float(value.item())


class Watcher:
    """Follows one environment. `state` holds its state facts, and its last `info`'s numbers."""

    def __init__(self, env: Any, max_steps: int | None) -> None:
        self._grid = _GridWatcher(env.unwrapped) if isinstance(env.unwrapped, MiniGridEnv) else None
        self._max_steps = max_steps
        self._observed = _entry_names(env.observation_space, "obs")
        self._actions = [name for name in _entry_names(env.action_space, "action") if "_" in name]
        limit = ["max_steps"] if max_steps or self._grid else []
        self.state_facts = [*limit, *self._observed, *(_GRID_STATE if self._grid else ())]
        self._own = {*_STEP_FACTS, "max_steps", *self._observed, *self._actions}
        events = _GRID_EVENTS if self._grid else ()
        self.facts = [*_STEP_FACTS, *self._actions, *events, *self.state_facts]
        self.clock_facts = ("t", "timeout", *["native"] * bool(self._grid))
        self.state: Values = {}
        self._clock = 0

    def reset(self, observation: Any, info: Mapping[str, Any]) -> None:
        self._clock = 0
        self.state = self._read(observation, info, self._grid.reset() if self._grid else {})

    def step(self, action: Any, result: tuple[Any, Any, Any, Any, Mapping[str, Any]]) -> Values:
        observation, reward, terminated, truncated, info = result
        self._clock += 1
        native = np.asarray(reward, float).item()
        facts = self._grid.step(action, native, terminated) if self._grid else {}
        self.state = facts = self._read(observation, info, facts)
        entries = np.ravel(action).tolist()
        facts.update(zip(self._actions, entries, strict=False))
        facts["action"] = entries[0] if len(entries) == 1 else math.hypot(*entries)
        at_limit = truncated or self._clock >= (self._max_steps or math.inf)
        facts.update(t=self._clock, native=native, terminated=bool(terminated))
        facts["timeout"] = bool(at_limit and not terminated)
        return facts

    def _read(self, observation: Any, info: Mapping[str, Any], facts: Values) -> Values:
        if self._max_steps:
            facts["max_steps"] = self._max_steps
        if self._observed:
            facts.update(zip(self._observed, np.ravel(observation).tolist(), strict=True))
        for name, value in _numbers_in(info) if info else ():
            facts[f"info_{name}" if name in self._own else name] = value
            if name == "is_success" and "success" not in info:
                facts["success"] = value
        return facts


class _GridWatcher:
    """Gives what the compiled simulator would, and for other classes what comes nearest."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._family = family_of_class(type(env)) or family_of_class(MiniGridEnv)

    def reset(self) -> Values:
        assert self._family
        try:
            level = read_level(self._env, self._family)
            self._target: tuple[int, ...] = level.target_x, level.target_y
            self._other = level.numbers[:2]
        except NotCompilable:
            grid = self._env.grid
            goals = (n for n, item in enumerate(grid.grid) if item and item.type == "goal")
            self._target = self._other = next(
                (divmod(n, grid.width)[::-1] for n in goals), (-1, -1)
            )
        return self._state()

    def _state(self) -> Values:
        env = self._env
        x, y = self._place = tuple(map(int, env.agent_pos))
        self._held = env.carrying
        ahead_x, ahead_y = env.front_pos
        inside = 0 <= ahead_x < env.grid.width and 0 <= ahead_y < env.grid.height
        self._ahead = env.grid.get(ahead_x, ahead_y) if inside else None
        self._was_open = getattr(self._ahead, "is_open", False)
        target_x, target_y = self._target
        distance = abs(x - target_x) + abs(y - target_y) if target_x >= 0 else 0
        facts = {"x": x, "y": y, "distance": distance, "carrying": self._held is not None}
        return facts | {"max_steps": env.max_steps}

    def step(self, action: Any, reward: float, terminated: bool) -> Values:
        assert self._family
        env, is_open = self._env, getattr(self._ahead, "is_open", False)
        moved, won = tuple(env.agent_pos) != self._place, bool(terminated and reward > 0)
        events: Values = {
            "success": won,
            "failure": bool(terminated) and not won,
            "moved": moved,
            "bumped": bool(np.all(action == Actions.forward)) and not moved,
            "picked_up": self._held is None and env.carrying is not None,
            "dropped": self._held is not None and env.carrying is None,
            "opened": is_open and not self._was_open,
            "closed": self._was_open and not is_open,
        }
        if self._family.rule == rules.PUT_NEAR and events["picked_up"] and not terminated:
            self._target = self._other
        return events | self._state() | ({"distance": 0} if won else {})


class _Columns(Mapping[str, np.ndarray]):
    """Facts by name, gathered from each step's values when first read. A missing one is 0."""

    def __init__(self, names: list[str], steps: list[list[Values]]) -> None:
        self._names = names
        self._steps = steps
        self._columns: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            if name not in self._names:
                raise KeyError(name)
            rows = [[values.get(name, 0) for values in row] for row in self._steps]
            self._columns[name] = np.array(rows, np.float64)
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def batch_of(names: list[str], before: list[list[Values]], after: list[list[Values]]) -> Batch:
    """The lists are [environment][step]."""
    facts = _Columns(names, after)
    terminated, timeout = facts["terminated"] != 0, facts["timeout"] != 0
    return Batch(facts, _Columns(names, before), terminated, timeout, np.ones(timeout.shape, int))
