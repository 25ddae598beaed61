"""Follows the automata of an episode's endings and of its reward, by the formulas' own code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.endings import Endings
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import (
    TOGETHER,
    Reads,
    Scope,
    automata_in,
    earlier_facts,
    machine_of,
    operator_of,
    reads_of,
)
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Apply, Expression, Number, facts_of, rewrite
from rewardlab.tasks.facts import Batch, FactNames, Step, overlaid
from rewardlab.tasks.layout import whole_words
from rewardlab.tasks.monitor import ENDS, OUTCOME_BITS, Monitor

AnySteps = TypeVar("AnySteps", Batch, Step)


def automata_to_see(endings: Endings, reward: Formula) -> tuple[Apply, ...]:
    """Return the automata that an agent must see to follow the reward's best policy.

    A weight's schedule does not change what has happened, so it counts as 1. An automaton that
    reads curiosity follows no facts, and is left out.
    """
    timeless = [
        rewrite(each, lambda node: Number(1) if operator_of(node).schedule else None)
        for each in reward.summands
    ]
    found = automata_in([*endings.trees[:1], *timeless])
    return tuple(call for call in found if not reads_of(call) & Reads.TRAINING)


class FormulaMonitor(Monitor):
    """Tracks a formula's automata. Its state has one number for each call in `cells`."""

    def __init__(
        self, task: FactNames, endings: Endings, shown: Sequence[Apply] = (), gamma: float = 1.0
    ) -> None:
        """`gamma` is that of any potential within the `shown` automata."""
        self.endings, self.shown, self.outcomes = endings, tuple(shown), tuple(endings.outcomes)
        self.cells = list(dict.fromkeys([*shown, *automata_in([*endings.trees, *shown])]))
        self.stages = tuple(len(each.labels) for each in map(machine_of, shown) if each)
        hidden = range(
            whole_words(len(shown)), whole_words(len(shown)) + len(self.cells[len(shown) :])
        )
        self._places, self.num_bytes = [*range(len(shown)), *hidden], whole_words(hidden.stop)
        own = automata_in(endings.trees)
        rest = [call for call in shown if call not in own]
        self.facts = facts_of(endings.trees) | facts_of(rest).difference(self.outcomes)
        self.earlier_facts = earlier_facts([*endings.trees, *rest])
        self._context = RewardContext(gamma, "bootstrap")
        self._ending, self._rest = (self._part(each, task) for each in (endings.trees, rest))

    def _part(self, trees: Sequence[Expression], task: FactNames) -> tuple[Term, list[int]] | None:
        term = Term("", Apply(TOGETHER, tuple(trees)), task)
        return (term, [self.cells.index(call) for call in term.memories]) if trees else None

    @np.errstate(all="ignore")
    def follow(self, steps: AnySteps, states: Any) -> tuple[dict[str, Any], list[Any]]:
        """Return where each outcome holds and where the episode `ends`, and each cell's state.

        No state is reset: a timeout's last observation has its stages too.
        """
        held: dict[str, Any] = {}
        after = list(states)

        def evaluate(term: Term, cells: list[int], steps: AnySteps) -> Any:
            scope = Scope(steps, self._context, True, [])
            values, own = term.evaluate(scope, [states[at] for at in cells])
            for at, state in zip(cells, own, strict=True):
                after[at] = state
            return values

        going = _going_on(steps)
        if self._ending:
            values = evaluate(*self._ending, going)
            for name, value in zip(("ends", *self.outcomes), values, strict=True):
                held[name] = _holds(value, steps)
        if self._rest:
            outcomes = {name: held[name] for name in self.outcomes}
            evaluate(*self._rest, _with_facts(going, outcomes) if outcomes else going)
        return held, after

    def judged(self, steps: AnySteps, held: Mapping[str, Any]) -> AnySteps:
        """Return the steps with the outcomes and the endings that `follow` has found."""
        if not held:
            return steps
        terminated, timeout = steps.terminated | held["ends"], steps.timeout > held["ends"]
        facts = {name: held[name] for name in self.outcomes}
        steps = _with_facts(steps, facts | {"terminated": terminated, "timeout": timeout})
        return _replaced(steps, terminated=terminated, timeout=timeout)

    def advance(self, steps: Batch, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held, cells = self.follow(steps, [states[:, place] for place in self._places])
        after, flags = np.zeros(states.shape, np.uint8), np.zeros(len(states), np.uint8)
        for place, state in zip(self._places, cells, strict=True):
            after[:, place] = state
        for name, holds in held.items():
            flags[holds[:, 0]] |= OUTCOME_BITS.get(name, ENDS)
        return after, flags


class EpisodeMonitor:
    """Follows one episode that is stepped by hand."""

    def __init__(self, monitor: FormulaMonitor) -> None:
        self._monitor, self._states = monitor, [0.0] * len(monitor.cells)

    def __call__(self, step: Step) -> Step:
        held, self._states = self._monitor.follow(step, self._states)
        return self._monitor.judged(step, held)

    def stages(self) -> np.ndarray:
        return np.array(self._states[: len(self._monitor.stages)], np.uint8)


def _holds(value: Any, steps: Batch | Step) -> Any:
    is_taken = steps.duration > 0
    if np.any((value != value) & is_taken) if isinstance(steps, Batch) else value != value:
        raise InputError("facts: the formula for success or failure gave NaN on some step")
    return (value != 0) & is_taken if isinstance(steps, Batch) else bool(value) and is_taken


def _replaced(steps: AnySteps, **changes: Any) -> AnySteps:
    return steps._replace(**changes) if isinstance(steps, Step) else replace(steps, **changes)


def _going_on(steps: AnySteps) -> AnySteps:
    if isinstance(steps, Step):
        return steps._replace(terminated=False, timeout=False) if steps.ended else steps
    never = np.zeros(steps.duration.shape, bool)
    return Batch(steps.facts, steps.before, never, never, steps.duration)


def _with_facts(steps: AnySteps, facts: Mapping[str, Any]) -> AnySteps:
    if isinstance(steps, Step):
        return steps._replace(facts={**steps.facts, **{k: float(v) for k, v in facts.items()}})
    return replace(steps, facts=overlaid(steps.facts, facts))
