"""The one table of a formula's operators. Parser, learner and audit all read it."""

import ast
import math
import operator as op
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import reduce
from typing import Any

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.rewards import schedules
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.intrinsic.counts import Counts
from rewardlab.rewards.intrinsic.learned import LearnedBonus
from rewardlab.rewards.machine import ONCE, Machine, chain
from rewardlab.rewards.stateful import Refund, StatefulOperator
from rewardlab.rewards.tree import Apply, Expression, Fact, Number, calls
from rewardlab.tasks.facts import Steps, where


class Reads(Flag):
    """What an operator or a term depends on, besides the facts of the step."""

    NOTHING = 0
    BEFORE = auto()  # the state before the step
    DISCOUNT = auto()
    CLOCK = auto()
    EPISODE = auto()  # earlier steps, through a finite automaton that the audit can enumerate
    HISTORY = auto()  # earlier steps, without bound
    PROGRESS = auto()  # the share of training that is done
    SUCCESS_RATE = auto()
    TRAINING = HISTORY | PROGRESS | SUCCESS_RATE  # any of these leaves no fixed optimum


@dataclass(frozen=True)
class Operator:
    """One of the first five fields says how it is evaluated."""

    function: Callable[..., Any] | None = None  # of its arguments' values, on each step alone
    compile: Callable[["Compiler", Apply], "Compiled"] | None = None  # if it reads more than them
    memory: StatefulOperator | None = None
    machine: Callable[[Apply], Machine] | None = None  # gives a call's finite automaton
    schedule: schedules.Schedule | None = None
    arity: tuple[int, float] = (1, 1)  # the fewest and the most arguments
    symbol: type[ast.AST] | None = None  # if it is written as one, and not called by its name
    reads: Reads = Reads.NOTHING
    is_stage: bool = False  # whether it gives its automaton's state, which is a state fact
    is_test: bool = False  # whether it gives 0 or 1
    is_linear: bool = False  # in all its arguments together
    is_curiosity: bool = False  # whether it pays in training only
    telescopes: bool = False  # whether its discounted sum over an episode ignores the policy


@dataclass(slots=True)
class Scope:
    """What a compiled tree reads besides the facts."""

    steps: Steps
    context: RewardContext
    are_all_taken: bool
    known: list[Any] = field(default_factory=list)  # the calls that the caller has worked out


# Takes the facts, from before or after the steps, and returns the tree's value on each step.
Compiled = Callable[[Mapping[str, Any], Scope], Any]


@dataclass(frozen=True)
class Compiler:
    """Turns a tree into nested functions, which take a whole batch or a single step alike."""

    known: Sequence[Expression]  # the calls whose values come with the scope, in their order
    is_earlier: bool = False  # whether the tree is about the state before each step

    def __call__(self, expression: Expression) -> Compiled:
        if isinstance(expression, Number):
            value = float(expression.value)
            return lambda facts, scope: value
        if isinstance(expression, Fact):
            name = expression.name
            return lambda facts, scope: facts[name]
        entry = OPERATORS[expression.operation]
        if entry.function:
            return _applied(entry.function, [self(each) for each in expression.arguments])
        if entry.schedule:
            return _scheduled(self, expression)
        if entry.compile and expression not in self.known:
            return entry.compile(self, expression)
        place = self.known.index(expression)
        if entry.is_stage:
            side = op.attrgetter("before" if self.is_earlier else "after")
            return lambda facts, scope: side(scope.known[place])
        return lambda facts, scope: scope.known[place]


def _applied(function: Callable[..., Any], arguments: Sequence[Compiled]) -> Compiled:
    match arguments:  # on a single step, a loop over the arguments would take most of the time
        case [only]:
            return lambda facts, scope: function(only(facts, scope))
        case [left, right]:
            return lambda facts, scope: function(left(facts, scope), right(facts, scope))
    return lambda facts, scope: function(*[each(facts, scope) for each in arguments])


def _scheduled(compiler: Compiler, call: Apply) -> Compiled:
    entry, reached = operator_of(call), Fact("reached")
    assert entry.schedule
    weight = compiler(entry.schedule.expand(reached, *call.arguments))
    measure = op.attrgetter("progress" if Reads.PROGRESS in entry.reads else "success")
    return lambda facts, scope: weight({reached.name: measure(scope.context)}, scope)


def _prev(compiler: Compiler, call: Apply) -> Compiled:
    inner, names = replace(compiler, is_earlier=True)(*call.arguments), _facts_beside_stages(call)

    def prev(facts: Mapping[str, Any], scope: Scope) -> Any:
        # Where the start reported no value, the first step's stands in, so a change pays 0.
        before, earlier = scope.steps.before, {}
        for name in names:
            earlier[name] = where(_is_nan(value := before[name]), facts[name], value)
        return inner(earlier, scope)

    return prev


def _potential(compiler: Compiler, call: Apply) -> Compiled:
    phi, names = compiler(*call.arguments), _facts_beside_stages(call)
    earlier_phi = replace(compiler, is_earlier=True)(*call.arguments)

    def potential(facts: Mapping[str, Any], scope: Scope) -> Any:
        steps = scope.steps
        discount, before = scope.context.discount(steps), earlier_phi(steps.before, scope)
        if isinstance(before, np.ndarray) or before != before:
            for name in names:  # any value of the first step would let that step's action matter
                before = where(_is_nan(steps.before[name]) & _is_nan(before), 0.0, before)
        after = phi(facts, scope)
        if not scope.are_all_taken:
            after = where(steps.duration == 0, before, after)
        return where(discount == 0, 0.0, discount * after) - before

    return potential


def _python(compiler: Compiler, call: Apply) -> Compiled:
    function, arguments = call.function, [compiler(each) for each in call.arguments]
    constants = [constant(each) for each in call.arguments]
    assert function

    def python(facts: Mapping[str, Any], scope: Scope) -> Any:
        # Facts go in as flat copies, which the function is free to change.
        values = (
            np.array(each(facts, scope)).ravel() if value is None else value
            for each, value in zip(arguments, constants, strict=True)
        )
        return function(np.shape(scope.steps.duration), *values)

    return python


def _machine_reward(compiler: Compiler, call: Apply) -> Compiled:
    place = compiler.known.index(call.arguments[0])
    return lambda facts, scope: scope.known[place].reward


def _times(call: Apply) -> Machine:
    most = constant(call.arguments[1])
    if most is None or not (most >= 1 and most % 1 == 0):
        raise InputError("times(event, n) counts up to n, which must be a whole number from 1 up")
    return chain(int(most), True)


def _users_machine(call: Apply) -> Machine:
    assert call.machine
    return call.machine


def _stage(machine: Callable[[Apply], Machine], arity: tuple[int, float]) -> Operator:
    return Operator(machine=machine, arity=arity, reads=Reads.EPISODE, is_stage=True)


def _is_nan(values: Any) -> Any:
    return values != values


def _where(test: Any, yes: Any, no: Any) -> Any:
    return where(_is_nan(test), np.nan, where(test != 0, yes, no))


def _clip(values: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(values, low), high)


def _test(comparison: Callable[..., Any], symbol: type[ast.AST]) -> Operator:
    """Make an operator that gives 0 or 1, and passes on a NaN instead of hiding it as 0."""

    def function(*values: Any) -> Any:
        result = 1.0 * comparison(*values)
        for each in values:
            if (is_nan := each != each) is not False:  # as it is for a plain number
                result = where(is_nan, np.nan, result)
        return result

    return Operator(function, symbol=symbol, is_test=True)


def _curiosity(memory: StatefulOperator, most_arguments: float = 0) -> Operator:
    return Operator(
        memory=memory, arity=(0, most_arguments), reads=Reads.HISTORY, is_curiosity=True
    )


# No formula can spell these names.
PYTHON, TOGETHER = "a Python function", "several formulas"
MACHINE_STATE, MACHINE_REWARD = "a reward machine", "a machine's reward"
OPERATORS: dict[str, Operator] = {
    "+": Operator(op.add, symbol=ast.Add, is_linear=True),
    "-": Operator(op.sub, symbol=ast.Sub, is_linear=True),
    "*": Operator(op.mul, symbol=ast.Mult),
    # On a single step, Python's own would raise where NumPy's give what is not finite.
    "/": Operator(np.divide, symbol=ast.Div),
    "//": Operator(np.floor_divide, symbol=ast.FloorDiv),
    "%": Operator(np.mod, symbol=ast.Mod),
    "**": Operator(np.power, symbol=ast.Pow),
    "negate": Operator(op.neg, symbol=ast.USub, is_linear=True),
    "<": _test(op.lt, ast.Lt),
    "<=": _test(op.le, ast.LtE),
    ">": _test(op.gt, ast.Gt),
    ">=": _test(op.ge, ast.GtE),
    "==": _test(op.eq, ast.Eq),
    "!=": _test(op.ne, ast.NotEq),
    "and": _test(lambda *values: reduce(op.and_, [each != 0 for each in values]), ast.And),
    "or": _test(lambda *values: reduce(op.or_, [each != 0 for each in values]), ast.Or),
    "not": _test(lambda value: value == 0, ast.Not),
    "abs": Operator(abs),
    "sqrt": Operator(np.sqrt),
    "exp": Operator(np.exp),
    "log": Operator(np.log),
    "tanh": Operator(np.tanh),
    "sin": Operator(np.sin),
    "cos": Operator(np.cos),
    "sign": Operator(np.sign),
    "floor": Operator(np.floor),
    "round": Operator(np.rint),
    "min": Operator(lambda *values: reduce(np.minimum, values), arity=(2, math.inf)),
    "max": Operator(lambda *values: reduce(np.maximum, values), arity=(2, math.inf)),
    "clip": Operator(_clip, arity=(3, 3)),
    "where": Operator(_where, arity=(3, 3)),
    "prev": Operator(compile=_prev, reads=Reads.BEFORE, is_linear=True),
    "potential": Operator(
        compile=_potential, reads=Reads.BEFORE | Reads.DISCOUNT, is_linear=True, telescopes=True
    ),
    "once": Operator(machine=lambda call: ONCE, reads=Reads.EPISODE),
    "ever": _stage(lambda call: chain(1, True), (1, 1)),
    "in_order": _stage(lambda call: chain(len(call.arguments), False), (1, math.inf)),
    "times": _stage(_times, (2, 2)),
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
    PYTHON: Operator(compile=_python),
    TOGETHER: Operator(lambda *values: values),
    MACHINE_STATE: _stage(_users_machine, (1, math.inf)),
    MACHINE_REWARD: Operator(compile=_machine_reward, reads=Reads.EPISODE),
}
_PLAIN = Operator()


def operator_of(expression: Expression) -> Operator:
    """Return a call's entry in the table, or for a number or a fact, one with no traits."""
    return OPERATORS[expression.operation] if isinstance(expression, Apply) else _PLAIN


def machine_of(expression: Expression) -> Machine | None:
    """Return the finite automaton of a call that has one."""
    build = operator_of(expression).machine
    return build(expression) if build and isinstance(expression, Apply) else None


def memory_of(call: Apply) -> StatefulOperator | None:
    return operator_of(call).memory or machine_of(call)


def automata_in(expressions: Iterable[Expression]) -> list[Apply]:
    """Return the distinct calls that have a finite automaton."""
    found = (call for each in expressions for call in calls(each) if operator_of(call).machine)
    return list(dict.fromkeys(found))


def beside_stages(expression: Expression) -> Iterator[Expression]:
    """Walk a tree without entering a stage, whose arguments are events and no part of a state."""
    yield expression
    if isinstance(expression, Apply) and not operator_of(expression).is_stage:
        for argument in expression.arguments:
            yield from beside_stages(argument)


def _facts_beside_stages(expression: Expression) -> set[str]:
    return {node.name for node in beside_stages(expression) if isinstance(node, Fact)}


def reads_of(expression: Expression) -> Reads:
    return reduce(
        Reads.__or__, (operator_of(call).reads for call in calls(expression)), Reads.NOTHING
    )


def calls_reading(expression: Expression, reads: Reads) -> list[Apply]:
    """Return the distinct calls of the operators that read any of this."""
    return [call for call in calls(expression) if operator_of(call).reads & reads]


def earlier_facts(expressions: Iterable[Expression]) -> frozenset[str]:
    """Return the facts whose values before a step these expressions read."""
    reading = (call for each in expressions for call in calls_reading(each, Reads.BEFORE))
    return frozenset().union(*map(_facts_beside_stages, reading))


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
