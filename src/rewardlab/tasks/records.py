"""The integers that every compiled simulator writes about a step. Each adds its own after these."""

from collections.abc import Iterable
from types import EllipsisType
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.tasks.facts import Reader

CLOCK, DURATION, ACTION, TERMINATED, TIMEOUT, COMMON_FIELDS = range(6)


def field(index: int) -> Reader:
    return lambda records: records[..., index]


def common_readers(max_steps: int) -> dict[str, Reader]:
    return {
        "t": lambda records: records[..., CLOCK] - records[..., DURATION] + 1,
        "max_steps": lambda records: np.full(records.shape[:-1], max_steps),
        "action": field(ACTION),
        "terminated": field(TERMINATED),
        "timeout": field(TIMEOUT),
    }


class _WatchedRecords:
    """Stands in for records. Any use of it but `records[..., field]` raises an error."""

    shape = (1, 0)

    def __init__(self) -> None:
        self.fields: set[int] = set()

    def __getitem__(self, key: Any) -> np.ndarray:
        match key:
            case (EllipsisType(), int(index)):
                self.fields.add(index)
                return np.ones(1, np.int32)
        raise TypeError("a reader must take one field at a time, as in records[..., FIELD]")

    def __array__(self, *arguments: Any, **settings: Any) -> np.ndarray:
        return self[None]


def fields_read(readers: Iterable[Reader]) -> set[int]:
    """Find the fields that these readers depend on, by running them."""
    probe: Any = _WatchedRecords()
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
