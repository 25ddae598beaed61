"""A hash table that gives each distinct observation one index."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined
from rewardlab.core.saved_state import saveable

FREE = -1
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@saveable
class InternTable(NamedTuple):
    words: np.ndarray  # [capacity, bytes / 8], the observations in order of arrival
    slots: np.ndarray  # a power of two, over `capacity`, so that a probe always ends
    used: np.ndarray  # [1], how many rows of `words`


def new_intern_table(capacity: int, num_bytes: int) -> InternTable:
    return InternTable(
        words=np.zeros((capacity, num_bytes // 8), np.uint64),
        slots=np.full(1 << (capacity + capacity // 2).bit_length(), FREE, np.int32),
        used=np.zeros(1, np.int64),
    )


def clear(distinct: InternTable) -> None:
    distinct.slots.fill(FREE)
    distinct.used[0] = 0


@inlined
def intern(distinct: InternTable, words: np.ndarray) -> int:
    """Return the index of this observation, which is added if it is new."""
    mixed = salt = np.uint64(0)
    for word in words:  # no product waits for the one before
        salt += _GOLDEN
        product = (word ^ word >> _HALF ^ salt) * _GOLDEN
        mixed += product ^ product >> _HALF
    mixed = mixed * _GOLDEN >> _HALF
    last_slot = len(distinct.slots) - 1
    slot = np.int64(mixed) & last_slot
    while distinct.slots[slot] != FREE:
        index = distinct.slots[slot]
        same = True
        for position in range(len(words)):
            same &= distinct.words[index, position] == words[position]
        if same:
            return index
        slot = (slot + 1) & last_slot
    index = distinct.used[0]
    for position in range(len(words)):
        distinct.words[index, position] = words[position]
    distinct.slots[slot] = index
    distinct.used[0] += 1
    return index
