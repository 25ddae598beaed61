"""One step of backward induction for a list of states, in three kinds of arithmetic.

This is where an audit spends its time, so each kernel is one plain loop with no calls in it.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.residues import PRIME
from rewardlab.analysis.mdp.reward_table import UNDERFLOW
from rewardlab.core.kernels import kernel
from rewardlab.tasks.model import Graph

VALUE, SIZE, DISCOUNT = range(3)
UNEQUAL = -1.0  # in place of a residue, if the allowed policies do not all earn the same


class BackupInputs(NamedTuple):
    """What a backup reads. Values are kept in a ring, with a row for each recent moment."""

    terms: np.ndarray  # [kind, VALUE, SIZE or DISCOUNT], what a step pays with this much time left
    lag: np.ndarray  # [kind], how many rows back its target's value is
    values: np.ndarray  # [row, state, VALUE or SIZE]; one more state, worth 0, is what END indexes
    allowed: np.ndarray  # [choice]


@kernel
def back_up_best(
    graph: Graph,
    inputs: BackupInputs,
    now: int,
    states: np.ndarray,
    slack: float,
    returns: np.ndarray,
    chosen: np.ndarray,
    changes: np.ndarray,
) -> int:
    """Back up the best choices and note them in `chosen`. Return how many `changes` that took.

    `slack` is the share of its size by which rounding can have moved a value. `returns` is room
    for the choices of one state.
    """
    terms, lag, values, allowed = inputs
    num_changes = 0
    for state in states:
        first, last = graph.first_choice[state], graph.first_choice[state + 1]
        best = floor = -np.inf
        for choice in range(first, last):
            if not allowed[choice]:
                continue
            value = size = 0.0
            for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
                kind, chance = graph.kind[outcome], graph.probability[outcome]
                later = values[now - lag[kind], graph.target[outcome]]
                value += chance * (terms[kind, VALUE] + terms[kind, DISCOUNT] * later[VALUE])
                size += chance * (terms[kind, SIZE] + terms[kind, DISCOUNT] * later[SIZE])
            returns[choice - first, VALUE], returns[choice - first, SIZE] = value, size
            best, floor = max(best, value), max(floor, value - slack * size)
        largest = 0.0
        for choice in range(first, last):
            size = returns[choice - first, SIZE]
            ceiling = returns[choice - first, VALUE] + slack * size
            is_best = allowed[choice] & (ceiling >= floor - UNDERFLOW)
            largest = max(largest, size * is_best)
            if is_best != chosen[choice]:
                chosen[choice] = is_best
                changes[num_changes] = choice
                num_changes += 1
        values[now, state, VALUE] = best if best > -np.inf else 0.0
        values[now, state, SIZE] = largest
    return num_changes


@kernel
def back_up_mean(graph: Graph, inputs: BackupInputs, now: int, states: np.ndarray) -> None:
    """Back up the mean, on a graph whose probabilities include the chance of each choice."""
    terms, lag, values, _ = inputs
    for state in states:
        first, last = graph.first_choice[state], graph.first_choice[state + 1]
        value = 0.0
        for outcome in range(graph.first_outcome[first], graph.first_outcome[last]):
            kind, chance = graph.kind[outcome], graph.probability[outcome]
            later = values[now - lag[kind], graph.target[outcome], VALUE]
            value += chance * (terms[kind, VALUE] + terms[kind, DISCOUNT] * later)
        values[now, state, VALUE] = value


@kernel
def back_up_exactly(graph: Graph, inputs: BackupInputs, now: int, states: np.ndarray) -> None:
    """Back up in exact arithmetic. Every number is a residue, held in a float."""
    terms, lag, values, allowed = inputs
    for state in states:
        common, agree = -1, True
        for choice in range(graph.first_choice[state], graph.first_choice[state + 1]):
            if not (agree and allowed[choice]):
                continue
            value = 0
            for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
                kind, chance = graph.kind[outcome], int(graph.probability[outcome])
                later = values[now - lag[kind], graph.target[outcome], VALUE]
                agree &= later != UNEQUAL or chance == 0
                paid = int(terms[kind, VALUE]) + int(terms[kind, DISCOUNT]) * int(later)
                value = (value + chance * (paid % PRIME)) % PRIME
            agree &= common < 0 or value == common
            common = value
        values[now, state, VALUE] = max(common, 0) if agree else UNEQUAL
