"""Rewards and intents written as formulas over a task's facts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rewardlab.rewards.expressions import Evaluation, Expression, calls, facts_in, facts_of, walk
from rewardlab.rewards.parsing import Parser
from rewardlab.rewards.terms import Context, Reads, TermSum
from rewardlab.tasks.facts import Batch


class Vocabulary(Protocol):
    """What a formula needs to know of a task."""

    @property
    def facts(self) -> Collection[str]: ...

    @property
    def state_facts(self) -> Collection[str]: ...

    @property
    def clock_facts(self) -> Collection[str]: ...


class FormulaTerm:
    """Its state has a row per `once`: whether that has happened in each environment's episode."""

    def __init__(self, name: str, expression: Expression, task: Vocabulary) -> None:
        self.name = name
        self.expression = expression
        # Inner calls first, because an outer one reads their values.
        self.onces = sorted(calls(expression, "once"), key=lambda call: len(list(walk(call))))
        self._potentials = calls(expression, "potential")
        self.reads = Reads.EPISODE if self.onces else Reads.NOTHING
        if facts_in(expression).intersection(task.clock_facts):
            self.reads |= Reads.CLOCK

    def initial_state(self, num_envs: int) -> np.ndarray:
        return np.zeros((len(self.onces), num_envs), bool)

    def __call__(
        self, batch: Batch, context: Context, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = batch.duration.shape
        fixed: dict[Expression, Any] = {}
        evaluate = Evaluation(batch, context, batch.facts, fixed)
        state = state.copy()
        # The sum of terms refuses what is not finite, and `where` may well discard it first.
        with np.errstate(all="ignore"):
            for index, call in enumerate(self.onces):
                event = np.broadcast_to(evaluate(call.arguments[0]), shape)
                times, state[index] = batch.episode_totals(event != 0, state[index])
                fixed[call] = np.where(times == 1, event, 0.0)
            values = np.broadcast_to(evaluate(self.expression), shape)
            if not batch.duration.all():
                # A step that was not taken pays nothing. Potentials still settle at a deadline,
                # or overrunning it would be a way to keep them.
                fixed |= dict.fromkeys(self._potentials, np.float64(0))
                settled = values - evaluate(self.expression) if self._potentials else 0.0
                values = np.where(batch.duration == 0, settled, values)
        return values, state


@dataclass(frozen=True)
class Formula(TermSum):
    terms: Sequence[FormulaTerm]
    parameters: Mapping[str, float]  # those that it reads

    @property
    def facts(self) -> frozenset[str]:
        return facts_of(term.expression for term in self.terms)


def parse_formula(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    parser = Parser(task.facts, task.state_facts, parameters)
    terms = [FormulaTerm(name, expression, task) for name, expression in parser.terms(text)]
    return Formula(terms, {name: parameters[name] for name in sorted(parser.parameters_read)})
