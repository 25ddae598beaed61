"""The success-story algorithm (Schmidhuber, Zhao and Wiering, 1997), for two learners at once.

A learner's policy is columns of probabilities. Before it changes one, it saves the old one in the
newest block of its stack. A block begins at a checkpoint (v, C(v)): a time and the reward so far.
At the time t, the surviving checkpoints v1 < v2 < ... must tell a success story:

    C(t) / t  <  (C(t) - C(v1)) / (t - v1)  <  (C(t) - C(v2)) / (t - v2)  <  ...

A block opens only at the moment of an evaluation. So the rates between checkpoints rise, and it
is enough to compare the newest two.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined
from rewardlab.core.saved_state import saveable

LEARNERS = 2


@saveable
class Stories(NamedTuple):
    """The learners' stacks of changes. Every array but `writes` is [learner, ...]."""

    columns: np.ndarray  # [column, value]
    writes: np.ndarray  # [column], a count, by which others know that their work is out of date
    saved_when: np.ndarray  # [column], the time of the last block that took it
    height: np.ndarray  # how many columns are saved
    depth: np.ndarray  # the newest block; block 0 is birth
    saved: np.ndarray  # [height, value]
    saved_from: np.ndarray  # [height]
    block_times: np.ndarray  # [depth]
    block_rewards: np.ndarray
    block_heights: np.ndarray


_STACKS = Stories._fields[Stories._fields.index("saved") :]


def new_stories(num_columns: int, num_values: int) -> Stories:
    room = 2 * num_columns
    return Stories(
        columns=np.full((LEARNERS, num_columns, num_values), 1 / num_values),
        writes=np.ones(num_columns, np.int64),
        saved_when=np.full((LEARNERS, num_columns), -1, np.int64),
        height=np.zeros(LEARNERS, np.int64),
        depth=np.zeros(LEARNERS, np.int64),
        saved=np.zeros((LEARNERS, room, num_values)),
        saved_from=np.zeros((LEARNERS, room), np.int64),
        block_times=np.zeros((LEARNERS, room), np.int64),
        block_rewards=np.zeros((LEARNERS, room)),
        block_heights=np.zeros((LEARNERS, room), np.int64),
    )


def with_more_room(stories: Stories) -> Stories:
    stacks = {name: getattr(stories, name) for name in _STACKS}
    return stories._replace(
        **{name: np.hstack([old, np.zeros_like(old)]) for name, old in stacks.items()}
    )


@inlined
def has_room(stories: Stories) -> bool:
    """Tell whether the stacks have room for one more block with every column in it."""
    used = max(stories.height[0], stories.height[1], stories.depth[0], stories.depth[1])
    return used + len(stories.writes) < stories.saved.shape[1]


@inlined
def rate_since(stories: Stories, learner: int, block: int, now: int, reward: float) -> float:
    earned = reward - stories.block_rewards[learner, block]
    return earned / (now - stories.block_times[learner, block])


@inlined
def evaluate(stories: Stories, learner: int, now: int, reward: float) -> int:
    """Undo the newest blocks until the story is one of success. Returns the columns restored."""
    top = stories.depth[learner]
    height = stories.height[learner]
    while top > 0:
        newest = rate_since(stories, learner, top, now, reward)
        if newest > rate_since(stories, learner, top - 1, now, reward):
            break
        height = stories.block_heights[learner, top]
        top -= 1
    restored = stories.height[learner] - height
    for place in range(stories.height[learner] - 1, height - 1, -1):
        write(stories, learner, stories.saved_from[learner, place], stories.saved[learner, place])
    stories.depth[learner], stories.height[learner] = top, height
    return restored


@inlined
def open_block(stories: Stories, learner: int, now: int, reward: float) -> None:
    stories.depth[learner] += 1
    top = stories.depth[learner]
    stories.block_times[learner, top] = now
    stories.block_rewards[learner, top] = reward
    stories.block_heights[learner, top] = stories.height[learner]


@inlined
def newest_block_size(stories: Stories, learner: int) -> int:
    return stories.height[learner] - stories.block_heights[learner, stories.depth[learner]]


@inlined
def modify(stories: Stories, learner: int, column: int, new: np.ndarray) -> int:
    """Write a column, having saved it unless the open block has. Returns the columns saved."""
    opened = stories.block_times[learner, stories.depth[learner]]
    is_first = stories.saved_when[learner, column] != opened
    if is_first:
        place = stories.height[learner]
        copy(stories.columns[learner, column], stories.saved[learner, place])
        stories.saved_from[learner, place] = column
        stories.saved_when[learner, column] = opened
        stories.height[learner] += 1
    write(stories, learner, column, new)
    return int(is_first)


@inlined
def write(stories: Stories, learner: int, column: int, new: np.ndarray) -> None:
    copy(new, stories.columns[learner, column])
    stories.writes[column] += 1


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for value in range(len(source)):
        target[value] = source[value]


@inlined
def any_below(column: np.ndarray, floor: float) -> bool:
    found = False
    for value in range(len(column)):
        found |= column[value] < floor
    return found


@inlined
def count_passed(thresholds: np.ndarray, count: int, luck: float) -> int:
    """Return the value that `luck` draws from a cumulative column of a multiple of four values.

    Counting, first by fours and then by ones, has no branch for the processor to guess wrong.
    """
    fours = ones = 0
    for value in range(3, count - 1, 4):
        fours += thresholds[value] <= luck
    for value in range(3):
        ones += thresholds[np.uint64(4 * fours + value)] <= luck
    return 4 * fours + ones
