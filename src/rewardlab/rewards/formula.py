"""Rewards and intents written as formulas over a task's facts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.rewards.expressions import (
    Evaluator,
    Expression,
    calls,
    earlier_facts,
    facts_in,
    facts_of,
    operations_in,
    walk,
)
from rewardlab.rewards.intrinsic.counts import Counts
from rewardlab.rewards.intrinsic.learned import LearnedBonus
from rewardlab.rewards.parsing import Parser
from rewardlab.rewards.schedules import PROGRESS, SUCCESS
from rewardlab.rewards.stateful import Once, Refund, StatefulOperator
from rewardlab.rewards.terms import Reads, RewardContext, State, TermSum
from rewardlab.rewards.weights import weights_of
from rewardlab.tasks.facts import Batch

BONUSES: dict[str, StatefulOperator] = {
    "counts": Counts(per_episode=False),
    "episode_counts": Counts(per_episode=True),
    "rnd": LearnedBonus("rnd"),
    "prediction_error": LearnedBonus("error"),
    "learning_progress": LearnedBonus("progress"),
}
_MEMORIES = {"once": Once(), "refund": Refund(), **BONUSES}
_CHANGING = {PROGRESS, SUCCESS, "refund", *BONUSES}


class Vocabulary(Protocol):
    """What a formula needs to know of a task."""

    @property
    def facts(self) -> Collection[str]: ...

    @property
    def state_facts(self) -> Collection[str]: ...

    @property
    def clock_facts(self) -> Collection[str]: ...

    @property
    def unknown_at_start(self) -> Mapping[str, str]: ...


class FormulaTerm:
    """Its state has an entry for each distinct call of a function that remembers."""

    def __init__(self, name: str, expression: Expression, task: Vocabulary) -> None:
        self.name = name
        self.expression = expression
        remembering = [call for operation in _MEMORIES for call in calls(expression, operation)]
        # Inner calls first, because an outer one reads their values.
        remembering.sort(key=lambda call: len(list(walk(call))))
        self._memories = {call: _MEMORIES[call.operation] for call in remembering}
        self.onces = [call for call in remembering if call.operation == "once"]
        refunds = calls(expression, "refund")
        self._settling = calls(expression, "potential") + refunds
        self.reads = Reads.EPISODE if self.onces else Reads.NOTHING
        if refunds or facts_in(expression).intersection(task.clock_facts):
            self.reads |= Reads.CLOCK
        if operations_in(expression) & _CHANGING:
            self.reads |= Reads.TRAINING

    def initial_state(self, num_envs: int, seed: int = 0) -> State:
        rng = np.random.default_rng(seed)
        return [memory.initial(num_envs, rng) for memory in self._memories.values()]

    def abandoned(self, state: State) -> State:
        memories = self._memories.values()
        return [memory.abandoned(each) for memory, each in zip(memories, state, strict=True)]

    def __call__(
        self, batch: Batch, context: RewardContext, state: State
    ) -> tuple[np.ndarray, State]:
        shape = batch.duration.shape
        fixed: dict[Expression, Any] = {}
        evaluate = Evaluator(batch, context, batch.facts, fixed)
        state = list(state)
        # The sum of terms refuses what is not finite, and `where` may well discard it first.
        with np.errstate(all="ignore"):
            for index, (call, memory) in enumerate(self._memories.items()):
                if call.operation in BONUSES and not batch.observed:
                    fixed[call] = np.float64(0)  # curiosity is paid in training only
                    continue
                arguments = [np.broadcast_to(evaluate(each), shape) for each in call.arguments]
                fixed[call], state[index] = memory(arguments, batch, context, state[index])
            values = np.broadcast_to(evaluate(self.expression), shape)
            if not batch.duration.all():
                # A step that was not taken pays nothing. Potentials and refunds still settle at a
                # deadline, or overrunning it would be a way to keep them.
                fixed |= dict.fromkeys(self._settling, np.float64(0))
                settled = values - evaluate(self.expression) if self._settling else 0.0
                values = np.where(batch.duration == 0, settled, values)
        return values, state


@dataclass(frozen=True)
class Formula(TermSum):
    terms: Sequence[FormulaTerm]
    parameters: Mapping[str, float]  # those that it reads
    thresholds: Sequence[float]  # of success, that its schedules wait for, in rising order

    @property
    def facts(self) -> frozenset[str]:
        return facts_of(term.expression for term in self.terms)

    @property
    def operations(self) -> set[str]:
        return set().union(*(operations_in(term.expression) for term in self.terms))

    @property
    def changing(self) -> set[str]:
        """Its operations that make it more than one fixed reward."""
        return self.operations & _CHANGING

    @property
    def is_scheduled(self) -> bool:
        return bool(self.changing & {PROGRESS, SUCCESS})

    def fixed(self, why: str, allowed: Collection[str] = ()) -> "Formula":
        """Itself, unless it changes over training."""
        if name := min(self.changing.difference(allowed), default=None):
            what = "a schedule" if name in (PROGRESS, SUCCESS) else f"{name}()"
            raise InputError(f"{what} cannot stand here, as {why}")
        return self


def parse_formula(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    parser = Parser(task.facts, task.state_facts, parameters)
    terms = [FormulaTerm(name, expression, task) for name, expression in parser.terms(text)]
    if parser.thresholds and "success" not in task.facts:
        raise InputError("on_success() needs a task with the fact success")
    read = {name: parameters[name] for name in sorted(parser.parameters_read)}
    if task.unknown_at_start:
        # A potential that is only scaled and added shifts every return alike, whatever its start.
        parts = weights_of((term.expression for term in terms), 1)
        needed = earlier_facts(part for part in parts if part not in calls(part, "potential"))
        if unknown := needed & task.unknown_at_start.keys():
            raise InputError(task.unknown_at_start[min(unknown)])
    return Formula(terms, read, sorted(parser.thresholds))


def parse_intent(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    return parse_formula(text, task, parameters).fixed("an intent is one fixed yardstick")
