"""The integers that every compiled simulator writes about a step. Each adds its own after these."""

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


@kernel
def close_step(
    record: np.ndarray, action: int, duration: int, terminated: bool, max_steps: int
) -> None:
    record[CLOCK] += duration
    record[DURATION] = duration
    record[ACTION] = action
    record[TERMINATED] = terminated
    record[TIMEOUT] = not terminated and (record[CLOCK] >= max_steps or duration == 0)
