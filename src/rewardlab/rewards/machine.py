"""The finite automaton behind `once`, `ever`, `in_order`, `times` and reward machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.core.kernels import kernel
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.stateful import Arguments, StatefulOperator
from rewardlab.tasks.facts import Step, Steps, where

MOST_STATES = 256  # so that a state is one byte of an observation
_STAYS = -1


class Edge(NamedTuple):
    state: int
    condition: int  # the argument that must not be 0
    target: int
    reward: float = 0.0


class Course(NamedTuple):
    """What a machine did on each step."""

    before: Any  # the labels of its states
    after: Any
    reward: Any


@dataclass(frozen=True)
class Machine(StatefulOperator):
    """On each step it takes the first of its state's edges whose condition holds.

    States are numbered from 0, which is the start. Formulas read their `labels`.
    """

    labels: tuple[int, ...]
    edges: tuple[Edge, ...]  # sorted by state
    otherwise: int = _STAYS  # where a step leads if no edge applies
    terminal: tuple[int, ...] = ()  # states that nothing leaves

    @property
    def last_state(self) -> int:
        return len(self.labels) - 1

    @cached_property
    def _by_state(self) -> list[tuple[list[Edge], int]]:
        """Each state's edges, and where a step leads without one."""
        found: list[tuple[list[Edge], int]] = [
            ([], state if self.otherwise == _STAYS or state in self.terminal else self.otherwise)
            for state in range(len(self.labels))
        ]
        for edge in self.edges:
            found[edge.state][0].append(edge)
        return found

    @cached_property
    def _arrays(self) -> "_Arrays":
        return _Arrays(
            labels=np.array(self.labels, float),
            first_edge=np.cumsum([0, *(len(edges) for edges, _ in self._by_state)]),
            fallback=np.array([target for _, target in self._by_state]),
            condition=np.array([edge.condition for edge in self.edges], int),
            target=np.array([edge.target for edge in self.edges], int),
            reward=np.array([edge.reward for edge in self.edges], float),
        )

    def __call__(
        self, arguments: Arguments, steps: Steps, context: RewardContext, state: Any
    ) -> tuple[Any, Any]:
        if isinstance(steps, Step):
            return self._take(arguments, steps.ended, int(state))
        course, states = np.empty((3, *steps.duration.shape)), state.astype(float)
        _follow(self._arrays, np.array(arguments, float), steps.ended, states, course)
        return Course(course[0], course[1], course[2]), states

    def _take(self, conditions: Sequence[Any], ends: bool, state: int) -> tuple[Course, float]:
        (edges, target), reward, holds = self._by_state[state], 0.0, 0.0
        for edge in edges:
            if holds := conditions[edge.condition]:
                target, reward = edge.target, edge.reward
                break
        after = float(self.labels[target]) if holds == holds else holds
        return Course(float(self.labels[state]), after, reward), 0.0 if ends else float(target)


class _Once(Machine):
    """Passes its argument on when it leaves its first state."""

    def __call__(
        self, arguments: Arguments, steps: Steps, context: RewardContext, state: Any
    ) -> tuple[Any, Any]:
        course, state = super().__call__(arguments, steps, context, state)
        return where(course.reward != 0, arguments[0], 0.0), state


ONCE = _Once((0, 1), (Edge(0, 0, 1, 1.0),))


@cache
def chain(length: int, shares_condition: bool) -> Machine:
    """Return the machine that moves on by one state on each step at which its condition holds."""
    check_size(length + 1)
    edges = (Edge(state, 0 if shares_condition else state, state + 1) for state in range(length))
    return Machine(tuple(range(length + 1)), tuple(edges))


def check_size(num_states: int) -> None:
    if num_states > MOST_STATES:
        raise InputError(
            f"an automaton of {num_states:,} states is over the limit of {MOST_STATES}"
        )


class _Arrays(NamedTuple):
    labels: np.ndarray  # these three are by state, and the others by edge
    first_edge: np.ndarray
    fallback: np.ndarray
    condition: np.ndarray
    target: np.ndarray
    reward: np.ndarray


@kernel
def _follow(
    machine: _Arrays,
    conditions: np.ndarray,
    ended: np.ndarray,
    states: np.ndarray,
    course: np.ndarray,
) -> None:
    for env in range(ended.shape[0]):
        state = int(states[env])
        for step in range(ended.shape[1]):
            target, reward, holds = machine.fallback[state], 0.0, 0.0
            for edge in range(machine.first_edge[state], machine.first_edge[state + 1]):
                holds = conditions[machine.condition[edge], env, step]
                if holds != 0:
                    target, reward = machine.target[edge], machine.reward[edge]
                    break
            course[0, env, step], course[2, env, step] = machine.labels[state], reward
            # A condition that is NaN must not pass for one that holds.
            course[1, env, step] = machine.labels[target] if holds == holds else holds
            state = 0 if ended[env, step] else target
        states[env] = state
