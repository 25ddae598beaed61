"""The integers that every compiled simulator writes about a step. Each adds its own after these."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel

CLOCK, DURATION, ACTION, TERMINATED, TIMEOUT, COMMON_FIELDS = range(6)


# Works out a fact from `record[FIELD]`, which is an array for a batch and an int for one step.
Reader = Callable[[Any], Any]


def field(index: int) -> Reader:
    return itemgetter(index)


def common_readers(max_steps: int) -> dict[str, Reader]:
    return {
        "t": lambda record: record[CLOCK] - record[DURATION] + 1,
        "max_steps": lambda record: max_steps,
        "action": field(ACTION),
        "terminated": field(TERMINATED),
        "timeout": field(TIMEOUT),
    }


class _WatchedRecord:
    """Stands in for a record. Any use of it but `record[FIELD]` raises an error."""

    __iter__ = None

    def __init__(self) -> None:
        self.fields: set[int] = set()

    def __getitem__(self, key: Any) -> np.ndarray:
        if not isinstance(key, int):
            raise TypeError("a reader must take one field at a time, as in record[FIELD]")
        self.fields.add(key)
        return np.ones(1, np.int32)

    def __array__(self, *arguments: Any, **settings: Any) -> np.ndarray:
        return self[None]


def fields_read(readers: Iterable[Reader]) -> set[int]:
    """Find the fields that these readers depend on, by running them."""
    probe: Any = _WatchedRecord()
    for read in readers:
        read(probe)
    return probe.fields


@kernel
def close_step(
    record: np.ndarray, action: int, duration: int, terminated: bool, max_steps: int
) -> None:
    record[CLOCK] += duration
    record[DURATION] = duration
    record[ACTION] = action
    record[TERMINATED] = terminated
    record[TIMEOUT] = not terminated and (record[CLOCK] >= max_steps or duration == 0)
