"""The facts of a real MiniGrid environment, read underneath whatever wraps it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.grid import rules
from rewardlab.tasks.grid.families import Family, NotCompilable, family_of_class, read_level
from rewardlab.tasks.gym.wrappers import intercept

GRID_EVENTS = ("success", "failure", "moved", "bumped", "picked_up", "dropped", "opened", "closed")
GRID_STATE = ("max_steps", "carrying", "x", "y", "distance")
_NO_EVENTS = dict.fromkeys(GRID_EVENTS, 0.0)
_NOWHERE = (-1, -1)
_HEADINGS, _FORWARD = [tuple(each.tolist()) for each in DIR_TO_VEC], int(Actions.forward)


def _family_of(env: Any) -> Family:
    family = family_of_class(type(env)) or family_of_class(MiniGridEnv)
    assert family
    return family


class GridFactRecorder:
    """Records the compiled simulator's facts, or for other classes what comes nearest to them."""

    facts = (*GRID_EVENTS, *GRID_STATE)
    state_facts = GRID_STATE
    clock_facts = ("t", "timeout", "native")
    is_grid = True
    goal_ends = True

    def __init__(self, env: Any) -> None:
        self._env = env
        self._rule = _family_of(env).rule
        self._target: tuple[int, ...] = _NOWHERE
        self._events = _NO_EVENTS.copy()
        self._is_rewarded = False
        intercept(env, "step", self._step)
        if callable(env._reward):  # a subclass may keep a number under that name
            intercept(env, "_reward", self._reward)

    def reset(self) -> dict[str, float]:
        try:
            level = read_level(self._env, _family_of(self._env))
            self._target, self._other = (level.target_x, level.target_y), level.numbers[:2]
        except NotCompilable:
            grid = self._env.grid
            goals = (n for n, item in enumerate(grid.grid) if item and item.type == "goal")
            self._target = self._other = next(
                (divmod(n, grid.width)[::-1] for n in goals), _NOWHERE
            )
        self._target = tuple(map(int, self._target))
        self._events, self._is_rewarded = _NO_EVENTS.copy(), False
        return self._add_state({})

    def take(self, terminated: bool) -> tuple[dict[str, float], dict[str, float]]:
        facts, self._events = self._events, _NO_EVENTS.copy()
        self._add_state(facts)
        if facts["success"]:
            facts["distance"] = 0.0
        return {}, facts

    def _add_state(self, facts: dict[str, float]) -> dict[str, float]:
        env, (target_x, target_y) = self._env, self._target
        x, y = facts["x"], facts["y"] = float(env.agent_pos[0]), float(env.agent_pos[1])
        facts["distance"] = abs(x - target_x) + abs(y - target_y) if target_x >= 0 else 0.0
        facts["carrying"], facts["max_steps"] = (
            float(env.carrying is not None),
            float(env.max_steps),
        )
        return facts

    def _at(self, x: int, y: int) -> Any:
        grid = self._env.grid
        return (
            grid.grid[y * grid.width + x] if 0 <= x < grid.width and 0 <= y < grid.height else None
        )

    def _reward(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._is_rewarded = True
        return method(*arguments)

    def _step(self, method: Callable[..., Any], action: Any) -> Any:
        env, events, self._is_rewarded = self._env, self._events, False
        x, y, held = int(env.agent_pos[0]), int(env.agent_pos[1]), env.carrying
        ahead_x, ahead_y = _HEADINGS[env.agent_dir]
        ahead = self._at(x + ahead_x, y + ahead_y)
        was_open = getattr(ahead, "is_open", False)
        result = _, reward, terminated, _, _ = method(action)
        if terminated and self._has_won(reward):
            events["success"] = 1.0
        if env.agent_pos[0] != x or env.agent_pos[1] != y:
            events["moved"] = 1.0
        elif (
            action == _FORWARD
            if isinstance(action, int | np.integer)
            else np.all(action == _FORWARD)
        ):
            events["bumped"] = 1.0
        if (held is None) != (env.carrying is None):
            events["picked_up" if held is None else "dropped"] = 1.0
            if self._rule == rules.PUT_NEAR and held is None and not terminated:
                self._target = self._other
        if getattr(ahead, "is_open", False) != was_open:
            events["closed" if was_open else "opened"] = 1.0
        if terminated and not self.goal_ends and self._underfoot() == "goal":
            return (*result[:2], False, *result[3:])
        return result

    def _underfoot(self) -> str | None:
        return getattr(self._at(*self._env.agent_pos), "type", None)

    def _has_won(self, reward: float) -> bool:
        """Tell whether the episode was won.

        A subclass may change the reward, so a call of `_reward` counts too: every family makes one
        on a win.
        """
        underfoot = self._underfoot()
        return underfoot == "goal" or (underfoot != "lava" and (self._is_rewarded or reward > 0))


def set_goal_ends(recorders: Iterable[Any], goal_ends: bool) -> None:
    """Tell each recorder of a grid whether the goal square ends an episode."""
    for recorder in recorders:
        if isinstance(recorder, GridFactRecorder):
            recorder.goal_ends = goal_ends
