"""The room as a compiled simulator. An action is a heading, in which the agent takes a stride."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.tasks.records import COMMON_FIELDS, close_step
from rewardlab.tasks.rollout_buffer import RolloutBuffer, play
from rewardlab.tasks.room import geometry as room

X, Y, GOAL, BUMPED, NUM_FIELDS = range(COMMON_FIELDS, COMMON_FIELDS + 5)
LARGEST_SENSES = np.array([room.WIDTH, room.HEIGHT, 100, *[room.SIGHT] * 4])


class RoomWorld(NamedTuple):
    max_steps: int
    is_open: bool
    positions: np.ndarray
    senses: np.ndarray  # [environment, sense], as the explorer gets them
    numbers: np.ndarray  # the same from -1 to 1, as float32 that lie in `observations`
    records: np.ndarray
    observations: np.ndarray


@inlined
def _place(world: RoomWorld, env: int, x: float, y: float, heading: int) -> None:
    senses = world.senses[env]
    world.positions[env, 0], world.positions[env, 1] = x, y
    room.sense(x, y, heading, world.is_open, senses)
    world.records[env, X], world.records[env, Y] = senses[0], senses[1]
    for index in range(room.NUM_SENSES):
        world.numbers[env, index] = 2 * senses[index] / LARGEST_SENSES[index] - 1


@kernel
def begin(world: RoomWorld, env: int) -> bool:
    world.records[env] = 0
    _place(world, env, room.START, room.START, 0)
    return True


@inlined
def step(world: RoomWorld, env: int, action: int) -> None:
    before, record = (world.positions[env, 0], world.positions[env, 1]), world.records[env]
    x, y = room.moved(before[0], before[1], action, world.is_open)
    _place(world, env, x, y, action)
    record[BUMPED], record[GOAL] = (x, y) == before, room.goal_at(x, y)
    close_step(record, action, 1, record[GOAL] != room.NOWHERE, world.max_steps)


@kernel
def play_room(world: RoomWorld, buffer: RolloutBuffer, answered: int) -> int:
    return play(world, buffer, answered, begin, step)
