"""Adds the states of a reward's automata to another trainer's observations, as one-hot codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardlab.core.errors import InputError

_STAGES, _OWN = "stages", "observation"


class StageObservations:
    """Adds one-hot stages to observations.

    They are appended to a vector of floats, and a dict gains the key `stages`. Any other
    observation is put in such a dict.
    """

    def __init__(self, own: Any, stages: Sequence[int]) -> None:
        """`stages` has the number of states of each automaton. With none, nothing changes."""
        self._own, self._size, self._firsts = own, sum(stages), np.cumsum([0, *stages])[:-1]
        self._grows = isinstance(own, spaces.Box) and len(own.shape) == 1 and own.dtype.kind == "f"
        codes = spaces.Box(0, 1, (self._size,), np.float32)
        self.space: spaces.Space = own
        if stages and self._grows:
            low, high = (np.append(a, b) for a, b in ((own.low, codes.low), (own.high, codes.high)))
            self.space = spaces.Box(low.astype(own.dtype), high.astype(own.dtype), dtype=own.dtype)
        elif stages:
            parts = dict(own.spaces) if isinstance(own, spaces.Dict) else {_OWN: own}
            if _STAGES in parts:
                raise InputError(f"observe: the observation already has the key {_STAGES!r}")
            self.space = spaces.Dict(parts | {_STAGES: codes})

    def __call__(self, observation: Any, states: np.ndarray) -> Any:
        """Take one observation with its states, or a batch of both."""
        if not self._size:
            return observation
        codes = np.zeros((*states.shape[:-1], self._size), np.float32)
        np.put_along_axis(codes, states + self._firsts, 1, axis=-1)
        if self._grows:
            return np.concatenate([observation, codes], axis=-1, dtype=self._own.dtype)
        parts = observation if isinstance(self._own, spaces.Dict) else {_OWN: observation}
        return {**parts, _STAGES: codes}
