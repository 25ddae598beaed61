"""The tree of a formula, and the functions that walk and rewrite it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from rewardlab.rewards.functions import Function
from rewardlab.rewards.machine import Machine


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Parameter(Number):
    """A number with a name, so that a scan or a search can give it another value."""

    name: str


@dataclass(frozen=True)
class Fact:
    name: str


@dataclass(frozen=True)
class Apply:
    operation: str  # a key of OPERATORS
    arguments: tuple["Expression", ...]
    function: Function | None = None  # the user's, for a reward in Python
    machine: Machine | None = None  # the user's, from a file
    label: str = field(default="", compare=False, repr=False)  # the name that the user gave it


Expression = Number | Fact | Apply


def apply(operation: str, *arguments: Expression) -> Apply:
    return Apply(operation, arguments)


def number(value: float, digits: int = 6) -> Expression:
    """Round a number, and return the tree that typing it would give."""
    size = float(f"{abs(value):.{digits}g}")
    node = Number(int(size) if size.is_integer() and size < 10**6 else size)
    return apply("negate", node) if value < 0 else node


def total(summands: Sequence[Expression]) -> Expression:
    """Return the sum as one tree, in which a negated summand is subtracted."""
    return reduce(_added, summands)


def _added(left: Expression, right: Expression) -> Apply:
    match right:
        case Apply("negate", (subtracted,), label=""):
            return apply("-", left, subtracted)
    return apply("+", left, right)


def summands_of(expression: Expression) -> list[Expression]:
    """Undo `total`: split a tree into the terms that the parser finds in its text."""
    match expression:
        case Apply("+", (left, right), label=""):
            return [*summands_of(left), right]
        case Apply("-", (left, right), label=""):
            return [*summands_of(left), apply("negate", right)]
    return [expression]


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from walk(argument)


def rewrite(
    expression: Expression, change: Callable[[Expression], Expression | None]
) -> Expression:
    """Replace each outermost node for which `change` returns another."""
    if (changed := change(expression)) is not None:
        return changed
    if not isinstance(expression, Apply):
        return expression
    arguments = tuple(rewrite(each, change) for each in expression.arguments)
    label = expression.label if arguments == expression.arguments else ""
    return replace(expression, arguments=arguments, label=label)


def calls(expression: Expression) -> list[Apply]:
    """Return the distinct calls of operators, outermost first."""
    return list(dict.fromkeys(node for node in walk(expression) if isinstance(node, Apply)))


def facts_in(expression: Expression) -> set[str]:
    return {node.name for node in walk(expression) if isinstance(node, Fact)}


def facts_of(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset().union(*map(facts_in, expressions))


def parameters_in(expression: Expression) -> dict[str, float]:
    return {node.name: node.value for node in walk(expression) if isinstance(node, Parameter)}
