"""The tree of a formula, and what each of its nodes is worth on a batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from rewardlab.rewards import schedules
from rewardlab.rewards.functions import Function
from rewardlab.rewards.terms import RewardContext
from rewardlab.tasks.facts import Batch


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Fact:
    name: str


@dataclass(frozen=True)
class Apply:
    operation: str
    arguments: tuple["Expression", ...]
    function: Function | None = None  # the user's, for the operation "python"


Expression = Number | Fact | Apply


def _test(comparison: Callable[..., Any]) -> Callable[..., Any]:
    """A test gives 0 or 1, and passes on a NaN instead of hiding it as 0."""
    return lambda *values: np.where(
        np.isnan(reduce(np.maximum, values)), np.nan, comparison(*values)
    )


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "negate": np.negative,
    "<": _test(np.less),
    "<=": _test(np.less_equal),
    ">": _test(np.greater),
    ">=": _test(np.greater_equal),
    "==": _test(np.equal),
    "!=": _test(np.not_equal),
    "and": _test(lambda *values: reduce(np.logical_and, values)),
    "or": _test(lambda *values: reduce(np.logical_or, values)),
    "not": _test(np.logical_not),
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "clip": np.clip,
    "where": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)),
}


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from walk(argument)


def calls(expression: Expression, operation: str) -> list[Apply]:
    """Return the distinct calls of one operation."""
    found = (node for node in walk(expression) if isinstance(node, Apply))
    return list(dict.fromkeys(node for node in found if node.operation == operation))


def operations_in(expression: Expression) -> set[str]:
    return {node.operation for node in walk(expression) if isinstance(node, Apply)}


def facts_in(expression: Expression) -> set[str]:
    return {node.name for node in walk(expression) if isinstance(node, Fact)}


def facts_of(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset().union(*map(facts_in, expressions))


def earlier_facts(expressions: Iterable[Expression]) -> frozenset[str]:
    """The facts that they read from before a step."""
    return facts_of(
        c for each in expressions for c in calls(each, "prev") + calls(each, "potential")
    )


@dataclass(frozen=True)
class Evaluator:
    batch: Batch
    context: RewardContext
    facts: Mapping[str, np.ndarray]
    fixed: Mapping[Expression, Any]  # calls whose values the caller has worked out

    def __call__(self, expression: Expression) -> Any:
        match expression:
            case Number(value):
                return np.float64(value)
            case Fact(name):
                return self.facts[name]
            case Apply(operation) if operation not in OPERATIONS and expression in self.fixed:
                return self.fixed[expression]
            case Apply(schedules.PROGRESS):
                return np.float64(self.context.progress)
            case Apply(schedules.SUCCESS):
                return np.float64(self.context.success)
            case Apply("prev", (inner,)):
                return self._before(inner)
            case Apply("potential", (phi,)):
                discount = self.context.discount(self.batch)
                before = self._before(phi)
                after = np.where(self.batch.duration == 0, before, self(phi))
                return np.where(discount == 0, 0, discount * after) - before
            case Apply(_, arguments, Function() as function):
                return function(self.batch.duration.shape, *map(self, arguments))
            case Apply(operation, arguments):
                return OPERATIONS[operation](*map(self, arguments))

    def _before(self, expression: Expression) -> Any:
        return replace(self, facts=self.batch.before)(expression)
