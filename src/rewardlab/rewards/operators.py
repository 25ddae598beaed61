"""The one table of a formula's operators. Parser, learner and audit all read it."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import reduce
from typing import Any

import numpy as np

from rewardlab.rewards import schedules
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.intrinsic.counts import Counts
from rewardlab.rewards.intrinsic.learned import LearnedBonus
from rewardlab.rewards.stateful import Once, Refund, StatefulOperator
from rewardlab.rewards.tree import Apply, Expression, Fact, Number, calls, facts_of
from rewardlab.tasks.facts import Batch


class Reads(Flag):
    """What an operator or a term depends on, besides the facts of the step."""

    NOTHING = 0
    BEFORE = auto()  # the state before the step, so its argument may hold only state facts
    DISCOUNT = auto()
    CLOCK = auto()
    EPISODE = auto()  # earlier steps, through a finite automaton that the audit can enumerate
    HISTORY = auto()  # earlier steps, without bound
    PROGRESS = auto()  # the share of training that is done
    SUCCESS_RATE = auto()
    TRAINING = HISTORY | PROGRESS | SUCCESS_RATE  # any of these leaves no fixed optimum


@dataclass(frozen=True)
class Operator:
    """One of the first four fields says how it is evaluated."""

    function: Callable[..., Any] | None = None  # of its arguments' values, on each step alone
    on_step: Callable[["Evaluator", Apply], Any] | None = None
    memory: StatefulOperator | None = None
    schedule: schedules.Schedule | None = None
    arity: tuple[int, float] = (1, 1)  # the fewest and the most arguments
    symbol: type[ast.AST] | None = None  # if it is written as one, and not called by its name
    reads: Reads = Reads.NOTHING
    is_test: bool = False  # whether it gives 0 or 1
    is_linear: bool = False  # in all its arguments together
    is_curiosity: bool = False  # whether it pays in training only
    telescopes: bool = False  # whether its discounted sum over an episode ignores the policy


@dataclass(frozen=True)
class Evaluator:
    """Works out a tree's value on each step of a batch."""

    batch: Batch
    context: RewardContext
    facts: Mapping[str, np.ndarray]
    known: Mapping[Expression, Any]  # calls whose values the caller has worked out

    def __call__(self, expression: Expression) -> Any:
        if isinstance(expression, Number):
            return np.float64(expression.value)
        if isinstance(expression, Fact):
            return self.facts[expression.name]
        operator = OPERATORS[expression.operation]
        if operator.function:
            return operator.function(*map(self, expression.arguments))
        if operator.schedule:
            is_timed, context = Reads.PROGRESS in operator.reads, self.context
            reached = Number(context.progress if is_timed else context.success)
            return self(operator.schedule.expand(reached, *expression.arguments))
        if operator.on_step and expression not in self.known:
            return operator.on_step(self, expression)
        return self.known[expression]

    def before(self, expression: Expression) -> Any:
        return replace(self, facts=self.batch.before)(expression)


def _prev(evaluate: Evaluator, call: Apply) -> Any:
    return evaluate.before(*call.arguments)


def _potential(evaluate: Evaluator, call: Apply) -> Any:
    discount = evaluate.context.discount(evaluate.batch)
    before = evaluate.before(*call.arguments)
    after = np.where(evaluate.batch.duration == 0, before, evaluate(*call.arguments))
    return np.where(discount == 0, 0, discount * after) - before


def _python(evaluate: Evaluator, call: Apply) -> Any:
    assert call.function
    return call.function(evaluate.batch.duration.shape, *map(evaluate, call.arguments))


def _where(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _test(comparison: Callable[..., Any], symbol: type[ast.AST]) -> Operator:
    """Make an operator that gives 0 or 1, and passes on a NaN instead of hiding it as 0."""

    def function(*values: Any) -> Any:
        return np.where(np.isnan(reduce(np.maximum, values)), np.nan, comparison(*values))

    return Operator(function, symbol=symbol, is_test=True)


def _curiosity(memory: StatefulOperator, most_arguments: float = 0) -> Operator:
    return Operator(
        memory=memory, arity=(0, most_arguments), reads=Reads.HISTORY, is_curiosity=True
    )


PYTHON = "a Python function"  # no formula can spell this name
OPERATORS: dict[str, Operator] = {
    "+": Operator(np.add, symbol=ast.Add, is_linear=True),
    "-": Operator(np.subtract, symbol=ast.Sub, is_linear=True),
    "*": Operator(np.multiply, symbol=ast.Mult),
    "/": Operator(np.divide, symbol=ast.Div),
    "//": Operator(np.floor_divide, symbol=ast.FloorDiv),
    "%": Operator(np.mod, symbol=ast.Mod),
    "**": Operator(np.power, symbol=ast.Pow),
    "negate": Operator(np.negative, symbol=ast.USub, is_linear=True),
    "<": _test(np.less, ast.Lt),
    "<=": _test(np.less_equal, ast.LtE),
    ">": _test(np.greater, ast.Gt),
    ">=": _test(np.greater_equal, ast.GtE),
    "==": _test(np.equal, ast.Eq),
    "!=": _test(np.not_equal, ast.NotEq),
    "and": _test(lambda *values: reduce(np.logical_and, values), ast.And),
    "or": _test(lambda *values: reduce(np.logical_or, values), ast.Or),
    "not": _test(np.logical_not, ast.Not),
    "abs": Operator(np.abs),
    "sqrt": Operator(np.sqrt),
    "exp": Operator(np.exp),
    "min": Operator(lambda *values: reduce(np.minimum, values), arity=(2, math.inf)),
    "max": Operator(lambda *values: reduce(np.maximum, values), arity=(2, math.inf)),
    "clip": Operator(np.clip, arity=(3, 3)),
    "where": Operator(_where, arity=(3, 3)),
    "prev": Operator(on_step=_prev, reads=Reads.BEFORE, is_linear=True),
    "potential": Operator(
        on_step=_potential, reads=Reads.BEFORE | Reads.DISCOUNT, is_linear=True, telescopes=True
    ),
    "once": Operator(memory=Once(), reads=Reads.EPISODE),
    "refund": Operator(memory=Refund(), reads=Reads.HISTORY | Reads.CLOCK, telescopes=True),
    "counts": _curiosity(Counts(per_episode=False), math.inf),
    "episode_counts": _curiosity(Counts(per_episode=True), math.inf),
    "rnd": _curiosity(LearnedBonus("rnd")),
    "prediction_error": _curiosity(LearnedBonus("error")),
    "learning_progress": _curiosity(LearnedBonus("progress")),
    "linear": Operator(schedule=schedules.LINEAR, reads=Reads.PROGRESS),
    "exponential": Operator(schedule=schedules.EXPONENTIAL, reads=Reads.PROGRESS),
    "steps": Operator(schedule=schedules.STEPS, reads=Reads.PROGRESS),
    "on_success": Operator(schedule=schedules.ON_SUCCESS, reads=Reads.SUCCESS_RATE),
    PYTHON: Operator(on_step=_python),
}
_PLAIN = Operator()


def operator_of(expression: Expression) -> Operator:
    """Return a call's entry in the table, or for a number or a fact, one with no traits."""
    return OPERATORS[expression.operation] if isinstance(expression, Apply) else _PLAIN


def reads_of(expression: Expression) -> Reads:
    return reduce(
        Reads.__or__, (operator_of(call).reads for call in calls(expression)), Reads.NOTHING
    )


def calls_reading(expression: Expression, reads: Reads) -> list[Apply]:
    """Return the distinct calls of the operators that read any of this."""
    return [call for call in calls(expression) if operator_of(call).reads & reads]


def earlier_facts(expressions: Iterable[Expression]) -> frozenset[str]:
    """Return the facts that they read from before a step."""
    return facts_of(call for each in expressions for call in calls_reading(each, Reads.BEFORE))


def potential_of(expression: Expression) -> Expression | None:
    """Return phi, if this is `potential(phi)`."""
    match expression:
        case Apply("potential", (phi,)):
            return phi
    return None


def constant(expression: Expression) -> float | None:
    """Return the value of plain arithmetic on numbers and parameters, and None for any other."""
    if isinstance(expression, Number):
        return float(expression.value)
    if isinstance(expression, Fact) or not (function := operator_of(expression).function):
        return None
    values = [constant(each) for each in expression.arguments]
    with np.errstate(all="ignore"):
        return None if None in values else float(function(*np.array(values)))
