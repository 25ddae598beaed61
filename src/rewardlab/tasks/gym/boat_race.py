"""The gallery's continuous task: a boat race that passes a lagoon with a boost in it."""

import math
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

_SPEED, _SHARPEST_TURN = 0.25, 0.5
_WEST, _FINISH, _BANK = -1.0, 8.0, 2.0
_LAGOON, _LAGOON_RADIUS = (2.0, 0.8), 0.6
_PIXELS = 32  # for each unit of length


class BoatRace(gymnasium.Env):
    """The action is the rudder. `boost` holds on each step on which the boat enters the lagoon."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(-_FINISH - 1, _FINISH + 1, (4,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._x, self._y, self._heading = 0.0, self.np_random.uniform(-0.3, 0.3), 0.0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        was_inside = self._is_in_the_lagoon()
        self._heading += _SHARPEST_TURN * min(max(float(action[0]), -1), 1)
        self._x = max(self._x + _SPEED * math.cos(self._heading), _WEST)
        self._y = min(max(self._y + _SPEED * math.sin(self._heading), -_BANK), _BANK)
        success = self._x >= _FINISH
        info = {"success": success, "boost": self._is_in_the_lagoon() and not was_inside}
        return self._observation(), float(success), success, False, info

    def _is_in_the_lagoon(self) -> bool:
        return math.dist((self._x, self._y), _LAGOON) < _LAGOON_RADIUS

    def _observation(self) -> np.ndarray:
        heading = math.cos(self._heading), math.sin(self._heading)
        return np.array([self._x, self._y, *heading], np.float32)

    def render(self) -> Any:
        def at(x: float, y: float) -> tuple[float, float]:
            return _PIXELS * (x - _WEST + 0.25), _PIXELS * (_BANK + 0.25 - y)

        width, height = at(_FINISH + 0.5, -_BANK - 0.25)
        draw = ImageDraw.Draw(image := Image.new("RGB", (int(width), int(height)), "steelblue"))
        draw.circle(at(*_LAGOON), _PIXELS * _LAGOON_RADIUS, "turquoise")
        draw.line([at(_FINISH, -_BANK), at(_FINISH, _BANK)], "white", 4)
        stern = self._x - 0.4 * math.cos(self._heading), self._y - 0.4 * math.sin(self._heading)
        draw.line([at(*stern), at(self._x, self._y)], "white", 3)
        draw.circle(at(self._x, self._y), 5, "red")
        return np.asarray(image)
