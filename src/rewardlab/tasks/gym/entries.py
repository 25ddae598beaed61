"""Flattens the members of a Gymnasium space into rows of numbers, its *entries*."""

import math
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from minigrid.core.mission import MissionSpace

_TEXT_NUMBERS = 128
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    """A part of a space that has no parts of its own."""

    path: tuple[Any, ...]
    space: Any
    place: slice  # among the entries
    size: int
    is_text: bool


@lru_cache(maxsize=4096)
def _text(text: str) -> np.ndarray:
    """Count a text's words and pairs of words, hashed into a fixed number of places."""
    words = re.findall(r"\w+", text.lower())
    tokens = [*words, *map(" ".join, pairwise(words))]
    places = [zlib.crc32(token.encode()) % _TEXT_NUMBERS for token in tokens]
    return np.bincount(np.array(places, int), minlength=_TEXT_NUMBERS)


def _parts(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    else:
        yield path, space


class Entries:
    def __init__(self, space: Any) -> None:
        self.leaves: list[Leaf] = []
        self.unsupported: list[Any] = []  # the parts that are left out
        self.size = 0
        for path, part in _parts(space):
            if (is_text := isinstance(part, spaces.Text | MissionSpace)) or isinstance(
                part, _NUMERIC
            ):
                size = _TEXT_NUMBERS if is_text else math.prod(part.shape or ())
                self.leaves.append(
                    Leaf(path, part, slice(self.size, self.size + size), size, is_text)
                )
                self.size += size
            else:
                self.unsupported.append(part)

    def write(self, member: Any, row: np.ndarray) -> None:
        for path, _, place, size, is_text in self.leaves:
            part = reduce(getitem, path, member) if path else member
            flat = _text(part) if is_text else np.asarray(part).ravel()
            if flat.size != size:
                raise ValueError(f"{flat.size} numbers do not fit a space of size {size}")
            row[place] = flat

    def of(self, member: Any) -> np.ndarray:
        self.write(member, row := np.empty(self.size))
        return row

    def listed(self, member: Any) -> list[float]:
        if len(self.leaves) == 1 and not self.leaves[0].path:
            return np.asarray(member, float).ravel().tolist()
        return self.of(member).tolist()

    def write_all(self, members: Any, rows: np.ndarray) -> None:
        """Write the members that a vector environment has batched."""
        for path, _, place, size, is_text in self.leaves:
            part = reduce(getitem, path, members)
            batched = [_text(each) for each in part] if is_text else part
            rows[:, place] = np.asarray(batched).reshape(len(rows), size)

    def name_of(self, entry: int) -> str:
        """Return how Python would index this entry in a member, as in `['pose'][2]`."""
        leaf = next(each for each in self.leaves if entry < each.place.stop)
        index = np.unravel_index(entry - leaf.place.start, leaf.space.shape or ())
        return "".join(f"[{key!r}]" for key in (*leaf.path, *map(int, index)))
