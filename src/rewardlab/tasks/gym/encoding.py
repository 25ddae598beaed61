"""Converts between Gymnasium's spaces and what a network reads and writes."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rewardlab.core.errors import InputError
from rewardlab.core.kernels import kernel
from rewardlab.tasks.gym.entries import Entries, Leaf
from rewardlab.tasks.layout import Layout, whole_words
from rewardlab.tasks.policy import RandomPolicy, sample_actions
from rewardlab.tasks.task import Scaling

MAX_NUMBERS = 4096
MAX_ACTIONS = 1024
_LARGEST_NUMBER = float(np.finfo(np.float32).max)
# The columns of `Encoding.codes`, which say how each entry is packed.
_PLACE, _CLASSES, _FIRST_CLASS = range(3)
_BYTE = -1  # in place of a number of classes
# Wider bounds are a way to write "none".
_WIDEST_OBSERVATION, _WIDEST_ACTION = 1e6, 1e30


def _centre_and_reach(space: spaces.Box, widest: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and half-width that map -1 to 1 onto each bounded entry's range."""
    low, high = (np.clip(end.ravel().astype(float), -1e30, 1e30) for end in (space.low, space.high))
    bounded = (high > low) & (high - low < widest)
    return np.where(bounded, (low + high) / 2, 0), np.where(bounded, (high - low) / 2, 1)


def _classes(space: Any, size: int) -> np.ndarray:
    """Return how many values each entry has, or 0 if it is not coded as one-hot."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n])
    return space.nvec.ravel() if isinstance(space, spaces.MultiDiscrete) else np.zeros(size, int)


@kernel
def pack(codes: np.ndarray, entries: np.ndarray, packed: np.ndarray, numbers: np.ndarray) -> int:
    """Write an observation's entries, and return the first that cannot be used, or else -1.

    `numbers` are the bytes of `packed` as float32.
    """
    for entry in range(len(entries)):
        place, classes, value = codes[entry, _PLACE], codes[entry, _CLASSES], entries[entry]
        if not abs(value) <= _LARGEST_NUMBER:
            return entry
        if classes == _BYTE:
            packed[place] = int(value)
        elif classes:
            hot = int(value) - codes[entry, _FIRST_CLASS]
            if not 0 <= hot < classes:
                return entry
            for each in range(classes):
                numbers[place + each] = each == hot
        else:
            numbers[place] = value
    return -1


class Encoding:
    """Converts an environment's observations and actions for the network.

    Observations become unscaled float32 numbers. MiniGrid's view follows them as bytes.
    """

    def __init__(self, observations: Any, actions: Any, is_minigrid: bool) -> None:
        self.actions, shape = actions, (0, 0)
        self.has_wide_actions = False
        self.entries = entries = Entries(observations)
        if entries.unsupported:
            raise InputError(
                f"its observation space {entries.unsupported[0]!r:.80} is of a kind "
                "that is not supported"
            )
        parts = {leaf.path: leaf for leaf in entries.leaves}
        image, direction = parts.get(("image",)), parts.get(("direction",))
        view = []
        if is_minigrid and image and direction and image.space.shape[2:] == (3,):
            shape, view = image.space.shape[:2], [image, direction]
        others = [leaf for leaf in entries.leaves if all(leaf is not each for each in view)]
        size = sum(int(np.maximum(_classes(leaf.space, leaf.size), 1).sum()) for leaf in others)
        if size + 3 * math.prod(shape) > MAX_NUMBERS:
            raise InputError(
                f"its observation has {size + 3 * math.prod(shape):,} numbers, "
                f"over the limit of {MAX_NUMBERS:,}; pixels are not supported"
            )
        self.codes = np.zeros((entries.size, 3), np.int64)
        self.scaling = Scaling(np.zeros(size), np.ones(size), np.zeros(size, bool))
        self.layout = Layout(
            kind="numbers",
            num_bytes=whole_words(self._place(others, view)),
            num_actions=self._count_actions(),
            shape=shape,
            num_numbers=size,
            continuous=isinstance(actions, spaces.Box),
        )

    def _place(self, numbers: Sequence[Leaf], view: Sequence[Leaf]) -> int:
        """Give each entry its place in the packed observation, and return the bytes in all."""
        free = 0
        for _, space, place, size, _ in numbers:
            classes = _classes(space, size)
            widths = np.maximum(classes, 1)
            self.codes[place, _PLACE] = free + widths.cumsum() - widths
            self.codes[place, _CLASSES] = classes
            self.codes[place, _FIRST_CLASS] = np.ravel(getattr(space, "start", 0))
            if isinstance(space, spaces.Box):
                declared = *_centre_and_reach(space, _WIDEST_OBSERVATION), True
                for column, values in zip(self.scaling, declared, strict=True):
                    column[free : free + size] = values
            free += int(widths.sum())
        free *= 4
        for leaf in view:
            self.codes[leaf.place, _PLACE] = free + np.arange(leaf.size)
            self.codes[leaf.place, _CLASSES] = _BYTE
            free += leaf.size
        return free

    def packed(self, observation: Any, time: float) -> np.ndarray:
        entries, packed = self.entries.of(observation), np.zeros(self.layout.num_bytes, np.uint8)
        if (entry := pack(self.codes, entries, packed, packed.view(np.float32))) >= 0:
            raise self.unusable(entries, entry, time)
        return packed

    def unusable(self, entries: np.ndarray, entry: int, time: float) -> ValueError:
        value = entries[entry]
        fault = "is not finite"
        if math.isfinite(value):
            fault = "is outside its space" if self.codes[entry, _CLASSES] else "is too large"
        when = f"step {time:,.0f} of an episode" if time else "a reset"
        name = f"observation{self.entries.name_of(entry)}"
        return ValueError(f"{name} {fault} after {when}: it is {value:g}")

    def _count_actions(self) -> int:
        match space := self.actions:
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
        self._centre, self._reach = _centre_and_reach(self.actions, _WIDEST_OBSERVATION)

    def to_actions(self, chosen: np.ndarray) -> np.ndarray:
        """Turn what a policy chose for each copy into members of the action space."""
        space = self.actions
        if self.layout.continuous:
            scaled = (self._centre + self._reach * chosen).reshape(-1, *space.shape)
            return np.minimum(np.maximum(scaled, space.low), space.high).astype(space.dtype)
        return self._members.take(chosen, axis=0)

    def to_action(self, chosen: ArrayLike) -> Any:
        (action,) = self.to_actions(np.asarray(chosen)[None])
        return int(action) if isinstance(self.actions, spaces.Discrete) else np.asarray(action)

    def random_actions(self, count: int, seed: int) -> list[Any]:
        """Return the actions of the random policy, as members of the action space."""
        unread = np.empty((count, 0))
        distributions = RandomPolicy(self.layout)(unread, unread).distributions
        chosen = sample_actions(self.layout, distributions, np.random.default_rng(seed))
        return [self.to_action(choice) for choice in chosen]

    @cached_property
    def _members(self) -> np.ndarray:
        """Every member of a discrete action space."""
        space = self.actions
        counts = np.maximum(_classes(space, math.prod(space.shape)), 1)
        if isinstance(space, spaces.MultiBinary):
            counts *= 2
        digits = np.transpose(np.unravel_index(np.arange(self.layout.num_actions), counts))
        return (digits.reshape(-1, *space.shape) + getattr(space, "start", 0)).astype(space.dtype)
