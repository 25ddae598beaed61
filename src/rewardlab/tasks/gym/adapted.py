"""One copy of a real environment, and an episode of it that is stepped by hand."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any, ClassVar, NamedTuple

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.core.usercode import FAULTS, UserCodeError, blame, blaming
from rewardlab.tasks.facts import Step
from rewardlab.tasks.gym.encoding import Encoding
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.fact_recorder import FactRecorder
from rewardlab.tasks.gym.grid_facts import set_goal_ends
from rewardlab.tasks.gym.reports import inner_recorder
from rewardlab.tasks.task import Episode

LONGEST_TRIAL = 10_000  # steps, in which an episode with no limit must end by itself


class Adaptation(NamedTuple):
    """What the adapter needs in order to step any copy of one environment."""

    name: str
    encoding: Encoding
    names: SpaceFacts
    limit: int | None  # at which the adapter ends an episode
    limit_varies: bool  # whether the environment sets a limit of its own
    max_steps: int = 0  # the longest that an episode is expected to last
    goal_ends: bool = True  # whether a grid's goal square ends an episode

    def check_time(self, time: float) -> None:
        """Stop an episode that was trusted to end by itself, and does not."""
        if time > 10 * self.max_steps + LONGEST_TRIAL:
            raise UserCodeError(
                f"{self.name}: an episode has gone on for {time:,.0f} steps; give it max_steps"
            )


class AdaptedEnv:
    resets: ClassVar[int] = 0  # of all the copies in this process

    def __init__(self, env: Any) -> None:
        self.env, self.inner = env, inner_recorder(env)
        self._grid = env.unwrapped if isinstance(env.unwrapped, MiniGridEnv) else None
        # A vector environment has one for each of its copies.
        self.recorders = [self.inner, *getattr(env.unwrapped, "copy_recorders", ())]

    def reset(
        self, adaptation: Adaptation, seed: int | None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Any]:
        AdaptedEnv.resets += 1
        set_goal_ends(self.recorders, adaptation.goal_ends)
        # BabyAI prints each level that it rejects.
        is_babyai = type(self._grid).__module__.startswith("minigrid.")
        with redirect_stdout(None) if is_babyai else nullcontext():
            result = self.env.reset(seed=seed, **({} if options is None else {"options": options}))
        # MiniGrid's reward and its own time limit both read this, and BabyAI sets it anew.
        if self._grid and not adaptation.limit_varies:
            self._grid.max_steps = adaptation.limit
        return result


class GymEpisode(Episode):
    def __init__(
        self,
        adaptation: Adaptation,
        adapted: AdaptedEnv,
        wanted: Collection[str],
        seed: int | None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self._adaptation, self.env, self._time = adaptation, adapted.env, 0
        self.recorder = FactRecorder(
            adaptation.names, adapted.inner, wanted, adaptation.limit, adaptation.max_steps
        )
        with blaming(adaptation.name):
            self._observation, self._info = adapted.reset(adaptation, seed, options)
            self._packed = adaptation.encoding.packed(self._observation, 0)
            self.recorder.reset(self._observation, self._info)

    def observation(self) -> Any:
        return self._observation

    def packed(self) -> np.ndarray:
        return self._packed

    def info(self) -> dict[str, Any]:
        return dict(self._info)

    def is_truncated(self) -> bool:
        return self.recorder.is_truncated

    def step(self, action: Any) -> Step:
        adaptation = self._adaptation
        self._time += 1
        try:
            result = self.env.step(action)
            self._observation, self._info = result[0], result[-1]
            self._packed = adaptation.encoding.packed(self._observation, self._time)
            step = self.recorder.step(action, result)
        except FAULTS as error:
            raise blame(adaptation.name, error) from error
        adaptation.check_time(self._time)
        return step

    def picture(self) -> np.ndarray | None:
        with blaming(self._adaptation.name):
            if isinstance(self.env.unwrapped, MiniGridEnv):
                return self.env.unwrapped.get_frame()
            if self.env.render_mode != "rgb_array":
                return None
            with _offscreen_if_headless():
                return self.env.render()


@contextmanager
def _offscreen_if_headless() -> Iterator[None]:
    """Stop SDL from looking for a screen where there is none, as it prints an error when it does.

    The setting is undone afterwards, so that a window can still tell whether it has a screen.
    """
    has_screen = sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    if has_screen or "SDL_VIDEODRIVER" in os.environ:
        yield
        return
    os.environ["SDL_VIDEODRIVER"] = "offscreen"
    try:
        yield
    finally:
        del os.environ["SDL_VIDEODRIVER"]
