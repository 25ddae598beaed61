"""Takes one reset or step of a real environment, and returns its facts as a row."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rewardlab.tasks.discovery.symbols import Field, Tally, Timed
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.fact_recorder import FactRecorder


class Stepped(NamedTuple):
    row: np.ndarray  # [fact], or [time, fact] if the reward follows a step counter
    terminated: bool
    truncated: Any


class Stepper:
    """`t` and `timeout` are left out of a row, since a model works them out from the time."""

    def __init__(self, adaptation: Adaptation, adapted: AdaptedEnv, facts: list[str]) -> None:
        self._adaptation, self._adapted, encoding = adaptation, adapted, adaptation.encoding
        self.names = [name for name in facts if name not in ("t", "timeout")]
        self.in_info: set[Field] = set()  # the fields that `info` shows, and the state lacks
        self._actions = [encoding.to_action(each) for each in range(encoding.layout.num_actions)]
        self._recorder = FactRecorder(
            adaptation.names, adapted.inner, self.names, None, adaptation.max_steps
        )

    def reset(self, seed: int | None) -> np.ndarray:
        self._observation, info = self._adapted.reset(self._adaptation, seed)
        self._recorder.reset(self._observation, info)
        return np.array([self._recorder.latest.get(name, math.nan) for name in self.names])

    def step(self, action: int) -> Stepped:
        member = self._actions[action]
        sent = member.copy() if isinstance(member, np.ndarray) else member
        observation, reward, terminated, truncated, info = self._adapted.env.step(sent)
        self._observation = observation
        is_timed, terminated = isinstance(reward, Timed), bool(terminated)
        result = observation, 0.0 if is_timed else reward, terminated, False, self._known(info)
        facts = self._recorder.step(member, result).facts
        row = np.array([facts[name] for name in self.names])
        if is_timed:
            row = np.tile(row, (len(reward.values), 1))
            row[:, self.names.index("native")] = reward.values
        return Stepped(row, terminated, truncated)

    def view(self) -> bytes:
        """Return the last observation, as an agent reads it."""
        return self._adaptation.encoding.packed(self._observation, 0).tobytes()

    def _known(self, info: Mapping[Any, Any]) -> dict[Any, Any]:
        """Put NaN for each value that comes from a field which the state leaves out."""
        known = dict(info)
        for key, value in info.items():
            if isinstance(value, Timed | Tally):
                known[key] = math.nan
                self.in_info.add(value.field)
            elif isinstance(value, dict):
                known[key] = self._known(value)
        return known
