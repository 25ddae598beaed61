"""The baseline on the key and door task: Watkins's Q(lambda), with a table for each agent.

It gets what the self-modifying learner gets. A state is the answers of the four looks, and an
action is one of the moves and turns, with its argument.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.core.random_streams import uniform
from rewardlab.core.saved_state import saveable
from rewardlab.explorer import field as world
from rewardlab.explorer.field import AGENTS, HEADINGS, Field

RATE, GAMMA, LAMBDA, EPSILON = 0.01, 0.99, 0.9, 0.1
_LOOKS, _LENGTHS = 4, 12
_NUM_ACTIONS = _LENGTHS + _LOOKS * HEADINGS  # moves, plain turns, and turns from each thing
_TRACE = 64  # steps; (GAMMA * LAMBDA) ** 64 is under a thousandth


@saveable
class Tables(NamedTuple):
    """The Q-values and their traces. Every array is by agent."""

    values: np.ndarray  # [state, action]
    recent: np.ndarray  # [step, state or action], a ring of the steps since the last random one
    num_recent: np.ndarray
    rewards: np.ndarray  # since birth, as of the last step


def new_tables() -> Tables:
    return Tables(
        values=np.zeros((AGENTS, 2**_LOOKS, _NUM_ACTIONS)),
        recent=np.zeros((AGENTS, _TRACE, 2), np.int64),
        num_recent=np.zeros(AGENTS, np.int64),
        rewards=np.zeros(AGENTS),
    )


@kernel
def q_learn(tables: Tables, field: Field, cycles: int) -> None:
    for _ in range(cycles):
        for agent in range(AGENTS):
            state = 0
            for thing in range(_LOOKS):
                state = 2 * state + world.sees(field, agent, thing)
            values = tables.values[agent, state]
            best = _best(values, int(uniform(field.streams, 0) * _NUM_ACTIONS))
            learn(tables, agent, world.reward(field, agent), values[best])
            action = best
            if uniform(field.streams, 0) < EPSILON:
                action = int(uniform(field.streams, 0) * _NUM_ACTIONS)
            remember(tables, agent, state, action, action == best)
            if action < _LENGTHS:
                world.move(field, agent, world.STRIDE * (action + 1) / _LENGTHS)
            else:
                thing, eighths = divmod(action - _LENGTHS, HEADINGS)
                if thing == world.OBSTACLE:
                    world.turn(field, agent, eighths)
                else:
                    world.turn_to(field, agent, thing, eighths)


@inlined
def _best(values: np.ndarray, favoured: int) -> int:
    best, most = favoured, values[favoured]
    for action in range(_NUM_ACTIONS):
        best, most = action if values[action] > most else best, max(values[action], most)
    return best


@inlined
def learn(tables: Tables, agent: int, reward: float, next_value: float) -> None:
    """Update the Q-values, with accumulating traces. `reward` is the total since birth."""
    count, recent, values = tables.num_recent[agent], tables.recent[agent], tables.values[agent]
    if count:
        state, action = recent[(count - 1) % _TRACE, 0], recent[(count - 1) % _TRACE, 1]
        paid = reward - tables.rewards[agent]
        change = RATE * (paid + GAMMA * next_value - values[state, action])
        for step in range(count - 1, max(count - _TRACE, 0) - 1, -1):
            values[recent[step % _TRACE, 0], recent[step % _TRACE, 1]] += change
            change *= GAMMA * LAMBDA
    tables.rewards[agent] = reward


@inlined
def remember(tables: Tables, agent: int, state: int, action: int, is_greedy: bool) -> None:
    count = tables.num_recent[agent] if is_greedy else 0
    tables.recent[agent, count % _TRACE, 0], tables.recent[agent, count % _TRACE, 1] = state, action
    tables.num_recent[agent] = count + 1
