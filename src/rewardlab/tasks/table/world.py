"""The compiled simulator of a table.

An observation is the state's number in four bytes, then one byte per action: 1 if it is available.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.records import CLOCK, COMMON_FIELDS, close_step
from rewardlab.tasks.rollout_buffer import RolloutBuffer, play

STATE, ROW, NUM_FIELDS = range(COMMON_FIELDS, COMMON_FIELDS + 3)
NO_ROW = -1
MASK_OFFSET = 4


class OutcomeArrays(NamedTuple):
    """The table's rows, sorted by state and action."""

    first_choice: np.ndarray  # [state + 1], where the actions that each state offers begin
    action: np.ndarray  # [choice]
    first_outcome: np.ndarray  # [choice + 1]
    row: np.ndarray
    cumulative: np.ndarray  # probability, within a state and action
    next_state: np.ndarray
    done: np.ndarray
    duration: np.ndarray


class TableWorld(NamedTuple):
    max_steps: int
    outcomes: OutcomeArrays
    streams: np.ndarray
    records: np.ndarray
    observations: np.ndarray


def states_of(observations: np.ndarray) -> np.ndarray:
    return observations[:, :MASK_OFFSET].copy().view(np.int32).ravel()


@inlined
def _enter(world: TableWorld, env: int, state: int) -> None:
    world.records[env, STATE] = state
    observation, outcomes = world.observations[env], world.outcomes
    for byte in range(MASK_OFFSET):
        observation[byte] = state >> 8 * byte & 0xFF
    observation[MASK_OFFSET:] = 0
    for choice in range(outcomes.first_choice[state], outcomes.first_choice[state + 1]):
        observation[MASK_OFFSET + outcomes.action[choice]] = 1


@kernel
def begin(world: TableWorld, env: int) -> bool:
    world.records[env] = 0
    _enter(world, env, 0)
    return True


@inlined
def step(world: TableWorld, env: int, action: int) -> None:
    """Take an action that the state offers."""
    outcomes, record = world.outcomes, world.records[env]
    choice, last = (
        outcomes.first_choice[record[STATE]],
        outcomes.first_choice[record[STATE] + 1] - 1,
    )
    while choice < last and outcomes.action[choice] < action:
        choice += 1
    draw = uniform(world.streams, env)
    outcome = outcomes.first_outcome[choice]
    while outcome < outcomes.first_outcome[choice + 1] - 1 and draw >= outcomes.cumulative[outcome]:
        outcome += 1
    duration = outcomes.duration[outcome]
    if record[CLOCK] + duration > world.max_steps:
        record[ROW] = NO_ROW
        close_step(record, action, 0, False, world.max_steps)
        return
    record[ROW] = outcomes.row[outcome]
    _enter(world, env, outcomes.next_state[outcome])
    close_step(record, action, duration, outcomes.done[outcome], world.max_steps)


@kernel
def play_table(world: TableWorld, buffer: RolloutBuffer, answered: int) -> int:
    return play(world, buffer, answered, begin, step)
