"""Finds out, from random play, what kind of thing each of a task's facts is."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE
from rewardlab.core.errors import InputError
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.monitored import endings_in
from rewardlab.rewards.operators import Reads, automata_in, operator_of
from rewardlab.rewards.tree import Expression
from rewardlab.rewards.weights import weights_of
from rewardlab.tasks.facts import Batch, is_action_fact
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.task import Rollout, Task

_ENVS, _STEPS, _ADAPTED_STEPS = 16, 4096, 400
_BOOKKEEPING = (
    "t",
    "max_steps",
    "duration",
    "terminated",
    "timeout",
    "native",
    "success",
    "failure",
)
_HORIZON = 100  # steps, over which a dense intent adds up under the usual discount
_RARE = 0.1  # of steps


class Quantity(NamedTuple):
    """A state fact that takes many values."""

    name: str
    centre: float
    spread: float
    is_whole: bool
    values: np.ndarray  # [environment, step]


@dataclass(frozen=True)
class Survey:
    unit: float  # roughly what is at stake in an episode, in the intent's units
    events: list[str]  # those that are rare, and do not end the episode
    switches: list[str]  # state facts that are 0 or 1
    stages: list[Expression]  # the automata that the endings or the intent read
    quantities: list[Quantity]
    intents: np.ndarray  # [environment, step]
    can_fail: bool
    unobserved: frozenset[str]  # the facts that observations were seen not to determine


def survey_of(task: Task, intent: Formula, parameters: Mapping[str, float]) -> Survey:
    steps = _STEPS if task.compiled else _ADAPTED_STEPS
    environments = task.environments(np.random.default_rng(0), _ENVS, steps, FRESH_LEVELS)
    rollout = environments.rollout(task.random_policy)
    batch = rollout.batch
    goes_on, intents = ~batch.terminated, _values(intent, batch)
    events, switches, quantities = [], [], []
    for name, is_state, values in _columns(task, batch, parameters):
        seen = values[goes_on]
        if not np.isin(values, (0, 1)).all():
            if is_state and len(seen) and seen.std() > 0:
                is_whole = bool((seen % 1 == 0).all())
                about = float(np.median(seen)), float(seen.std()), is_whole
                quantities.append(Quantity(name, *about, values))
        elif len(seen) and (seen.any() or not values.any()) and not seen.all():
            switches += [name] if is_state else []
            events += [name] if seen.mean() < _RARE and name not in task.ending_facts else []
    is_won = batch.facts["success"] != 0 if task.has_goal else np.zeros_like(goes_on)
    calls = automata_in([*endings_in(task).trees[:1], *intent.summands])
    return Survey(
        unit=_unit(intent, intents, goes_on, task),
        events=events,
        switches=switches,
        stages=[call for call in calls if operator_of(call).is_stage],
        quantities=quantities,
        intents=intents,
        can_fail=bool((batch.terminated & ~batch.is_idle & ~is_won).any()),
        unobserved=_unobserved(rollout, task),
    )


def _unobserved(rollout: Rollout, task: Task) -> frozenset[str]:
    """Return the facts that differ between two steps with the same observations and action."""
    batch, observations = rollout.batch, rollout.observations
    is_shown = ~batch.terminated  # the agent need not be shown the end of an episode
    first_index: dict[bytes, int] = {}
    ids = np.array([first_index.setdefault(row.tobytes(), n) for n, row in enumerate(observations)])
    before, after = (ids[indices[is_shown]] for indices in (rollout.seen, rollout.reached))
    steps = np.column_stack([before, after, rollout.actions[is_shown]])
    _, firsts, kinds = np.unique(steps, axis=0, return_index=True, return_inverse=True)
    values = {name: batch.facts[name][is_shown] for name in task.facts}
    return frozenset(
        name
        for name, column in values.items()
        if not np.allclose(column, column[firsts[kinds.ravel()]], equal_nan=True)
    )


def _values(formula: Formula, batch: Batch) -> np.ndarray:
    return formula(batch, OVER_AN_EPISODE.context, formula.initial_state(_ENVS))[0]


def _columns(
    task: Task, batch: Batch, parameters: Mapping[str, float]
) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Yield each fact and each named formula, with whether it is a state fact and its values."""
    for name in (*task.facts, *task.definitions):
        if name in _BOOKKEEPING or is_action_fact(name):
            continue
        with suppress(InputError):  # a named formula need not be finite under random play
            formula = parse_formula(name, task, parameters)
            if not formula.reads & ~Reads.BEFORE:
                is_state = formula.facts <= {*task.state_facts} - {*task.unknown_at_start}
                yield name, is_state and not formula.reads, _values(formula, batch)


def _unit(intent: Formula, intents: np.ndarray, goes_on: np.ndarray, task: Task) -> float:
    """Return the size of an ending's prize, or else of what a dense intent adds up to."""
    dense = float(np.abs(intents[goes_on]).mean()) if goes_on.any() else 0.0
    weights = weights_of(intent.summands, task.max_steps)
    unseen = max((abs(float(each)) for each in weights.values()), default=1.0)
    prize = float(np.abs(intents).max()) or unseen
    # Random play may never meet the goal, and then only the formula shows its worth.
    if task.has_goal and "success" in intent.facts:
        prize = max(prize, unseen)
    return max(prize, dense * min(_HORIZON, task.max_steps))
