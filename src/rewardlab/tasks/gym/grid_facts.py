"""The facts of a real MiniGrid environment, read underneath whatever wraps it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from minigrid.core.actions import Actions
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.grid import rules
from rewardlab.tasks.grid.families import NotCompilable, family_of_class, read_level
from rewardlab.tasks.gym.wrappers import intercept

GRID_EVENTS = ("success", "failure", "moved", "bumped", "picked_up", "dropped", "opened", "closed")
GRID_STATE = ("max_steps", "carrying", "x", "y", "distance")
_NOWHERE = (-1, -1)


class GridFactRecorder:
    """Records the compiled simulator's facts, or for other classes what comes nearest to them."""

    facts = (*GRID_EVENTS, *GRID_STATE)
    state_facts = GRID_STATE
    clock_facts = ("t", "timeout", "native")
    is_grid = True

    def __init__(self, env: Any) -> None:
        self._env = env
        self._family = family_of_class(type(env)) or family_of_class(MiniGridEnv)
        self._target: tuple[int, ...] = _NOWHERE
        self._events: set[str] = set()
        self._is_rewarded = False
        intercept(env, "step", self._step)
        if callable(env._reward):  # a subclass may keep a number under that name
            intercept(env, "_reward", self._reward)

    def reset(self) -> dict[str, float]:
        assert self._family
        try:
            level = read_level(self._env, self._family)
            self._target, self._other = (level.target_x, level.target_y), level.numbers[:2]
        except NotCompilable:
            grid = self._env.grid
            goals = (n for n, item in enumerate(grid.grid) if item and item.type == "goal")
            self._target = self._other = next(
                (divmod(n, grid.width)[::-1] for n in goals), _NOWHERE
            )
        self._events = set()
        return self._state()

    def take(self) -> tuple[dict[str, float], dict[str, float]]:
        events, self._events = self._events, set()
        facts = {name: float(name in events) for name in GRID_EVENTS} | self._state()
        return {}, facts | ({"distance": 0} if "success" in events else {})

    def _state(self) -> dict[str, float]:
        env = self._env
        (x, y), (target_x, target_y) = map(int, env.agent_pos), self._target
        distance = abs(x - target_x) + abs(y - target_y) if target_x >= 0 else 0
        facts = {"x": x, "y": y, "distance": distance, "carrying": env.carrying is not None}
        return facts | {"max_steps": env.max_steps}

    def _at(self, x: int, y: int) -> Any:
        grid = self._env.grid
        return grid.get(x, y) if 0 <= x < grid.width and 0 <= y < grid.height else None

    def _reward(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._is_rewarded = True
        return method(*arguments)

    def _step(self, method: Callable[..., Any], action: Any) -> Any:
        assert self._family
        env, self._is_rewarded = self._env, False
        place, held, ahead = tuple(env.agent_pos), env.carrying, self._at(*env.front_pos)
        was_open = getattr(ahead, "is_open", False)
        result = _, reward, terminated, _, _ = method(action)
        is_open, moved = getattr(ahead, "is_open", False), tuple(env.agent_pos) != place
        events = {
            "success": terminated and self._has_won(reward),
            "moved": moved,
            "bumped": not moved and np.all(action == Actions.forward),
            "picked_up": held is None and env.carrying is not None,
            "dropped": held is not None and env.carrying is None,
            "opened": is_open and not was_open,
            "closed": was_open and not is_open,
        }
        if self._family.rule == rules.PUT_NEAR and events["picked_up"] and not terminated:
            self._target = self._other
        self._events.update(name for name, holds in events.items() if holds)
        return result

    def _has_won(self, reward: float) -> bool:
        """A subclass may rewrite the reward, but every family calls `_reward` when it is won."""
        underfoot = getattr(self._at(*self._env.agent_pos), "type", None)
        return underfoot == "goal" or (underfoot != "lava" and (self._is_rewarded or reward > 0))
