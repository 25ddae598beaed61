"""Converts between Gymnasium's spaces and what a network reads and writes."""

import math
import re
import zlib
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from minigrid.core.mission import MissionSpace

from rewardlab.core.errors import InputError
from rewardlab.tasks.layout import Layout

MAX_NUMBERS = 4096
MAX_ACTIONS = 1024
_TEXT_NUMBERS = 128
# Wider bounds are a way to write "none".
_WIDEST_OBSERVATION, _WIDEST_ACTION = 1e6, 1e30

Encoder = Callable[[Any], np.ndarray]


@lru_cache(maxsize=4096)
def _text(text: str) -> np.ndarray:
    """Count a text's words and pairs of words, hashed into a fixed number of places."""
    words = re.findall(r"\w+", text.lower())
    tokens = [*words, *map(" ".join, pairwise(words))]
    places = [zlib.crc32(token.encode()) % _TEXT_NUMBERS for token in tokens]
    return np.bincount(np.array(places, int), minlength=_TEXT_NUMBERS)


def _centre_and_reach(space: spaces.Box, widest: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and half-width that map -1 to 1 onto each bounded entry's range."""
    low, high = (np.clip(end.ravel().astype(float), -1e30, 1e30) for end in (space.low, space.high))
    bounded = (high > low) & (high - low < widest)
    return np.where(bounded, (low + high) / 2, 0), np.where(bounded, (high - low) / 2, 1)


def _encoder(space: Any) -> tuple[int, Encoder]:
    """Return the size of a space's encoding, and the function that encodes a member."""
    match space:
        case spaces.Box():
            centre, reach = _centre_and_reach(space, _WIDEST_OBSERVATION)
            return len(centre), lambda value: (np.ravel(value) - centre) / reach
        case spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return spaces.flatdim(space), lambda value: np.asarray(spaces.flatten(space, value))
        case spaces.Text() | MissionSpace():
            return _TEXT_NUMBERS, _text
        case spaces.Dict():
            return _joined({key: _encoder(part) for key, part in space.items()})
        case spaces.Tuple():
            return _joined(dict(enumerate(map(_encoder, space))))
    raise InputError(f"its observation space {space!r:.80} is of a kind that is not supported")


def _joined(parts: dict[Any, tuple[int, Encoder]]) -> tuple[int, Encoder]:
    def encode(value: Any) -> np.ndarray:
        return np.concatenate([[], *(part(value[key]) for key, (_, part) in parts.items())])

    return sum(size for size, _ in parts.values()), encode


class Encoding:
    """Observations become float32 numbers. MiniGrid's image and direction follow them as bytes."""

    def __init__(self, observations: Any, actions: Any, is_minigrid: bool) -> None:
        self._actions, shape = actions, (0, 0)
        self.has_wide_actions = False
        parts = dict(observations) if isinstance(observations, spaces.Dict) else {}
        image: Any = parts.get("image")
        if is_minigrid and "direction" in parts and image and image.shape[2:] == (3,):
            shape = image.shape[:2]
            observations = spaces.Dict(
                {k: v for k, v in parts.items() if k not in ("image", "direction")}
            )
        size, self._numbers = _encoder(observations)
        if size + 3 * math.prod(shape) > MAX_NUMBERS:
            raise InputError(
                f"its observation has {size + 3 * math.prod(shape):,} numbers, "
                f"over the limit of {MAX_NUMBERS:,}; pixels are not supported"
            )
        self.layout = Layout(
            kind="numbers",
            num_bytes=4 * size + (3 * math.prod(shape) + 1 if shape[0] else 0),
            num_actions=self._count_actions(),
            shape=shape,
            num_numbers=size,
            continuous=isinstance(actions, spaces.Box),
        )

    def _count_actions(self) -> int:
        match space := self._actions:
            case spaces.Box() if np.issubdtype(space.dtype, np.floating):
                centre, self._reach = _centre_and_reach(space, _WIDEST_ACTION)
                # An entry with one bound must start on the right side of it.
                self._centre = centre.clip(space.low.ravel(), space.high.ravel())
                unscaled = _centre_and_reach(space, _WIDEST_OBSERVATION)
                self.has_wide_actions = not np.array_equal(unscaled, (self._centre, self._reach))
                count = len(self._centre)
            case spaces.Discrete():
                count = int(space.n)
            case spaces.MultiDiscrete():
                count = math.prod(space.nvec.ravel().tolist())
            case spaces.MultiBinary():
                count = 2 ** math.prod(space.shape)
            case _:
                raise InputError(
                    f"its action space {space!r:.80} is of a kind that is not supported"
                )
        if count > MAX_ACTIONS:
            raise InputError(f"its {count:,} actions are over the limit of {MAX_ACTIONS:,}")
        return count

    def leave_wide_actions_unscaled(self) -> None:
        """Send actions as they are, for an agent that release 0.4 trained without scaling them."""
        self._centre, self._reach = _centre_and_reach(self._actions, _WIDEST_OBSERVATION)

    def pack(self, observation: Any) -> bytes:
        numbers = self._numbers(observation).astype(np.float32)
        packed = numbers.tobytes()
        if self.layout.num_cells:
            packed += observation["image"].astype(np.uint8).tobytes()
            packed += bytes([observation["direction"]])
        if len(packed) != self.layout.num_bytes or not math.isfinite(numbers.sum()):
            raise ValueError("an observation is not finite, or does not fit the observation space")
        return packed

    def to_action(self, chosen: np.ndarray) -> Any:
        match space := self._actions:
            case spaces.Discrete():
                return int(chosen + space.start)
            case spaces.Box():
                scaled = (self._centre + self._reach * chosen).reshape(space.shape)
                return scaled.clip(space.low, space.high).astype(space.dtype)
            case spaces.MultiDiscrete():
                digits = np.reshape(np.unravel_index(chosen, space.nvec.ravel()), space.shape)
                return (digits + space.start).astype(space.dtype)
        bits = np.unravel_index(chosen, [2] * math.prod(space.shape))
        return np.reshape(bits, space.shape).astype(space.dtype)
