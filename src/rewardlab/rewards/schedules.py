"""Weights that change over training. Each is shorthand for a formula over how far training is."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from rewardlab.core.errors import InputError
from rewardlab.rewards.tree import Expression, Number, apply

_MOST_STEPS = 20


class Schedule(NamedTuple):
    usage: str
    # Takes how far training is, and then the arguments. Returns the weight's tree.
    expand: Callable[..., Expression]
    counts: Sequence[int] = (2, 3)  # of arguments
    last: int = 1  # the argument that is the weight at the end
    turns: slice = slice(2, None)  # the arguments at which the weight jumps or comes to rest
    turns_are: str = "rising shares of training"
    keeps_sign: bool = False

    def check(self, name: str, values: Sequence[float]) -> None:
        if len(values) not in self.counts:
            raise InputError(f"write {name}() as {self.usage}")
        shares = values[self.turns]
        if not all(earlier < later <= 1 for earlier, later in pairwise([0, *shares])):
            found = ", ".join(f"{share:g}" for share in shares)
            raise InputError(
                f"{name}() needs {self.turns_are} over 0 and up to 1, but was given {found}"
            )
        if self.keeps_sign and not values[0] * values[1] > 0:
            raise InputError(f"{name}() cannot reach or cross 0; use linear()")


def _share(progress: Expression, until: Sequence[Expression]) -> Expression:
    return apply("min", apply("/", progress, *until), Number(1)) if until else progress


def _linear(
    progress: Expression, first: Expression, last: Expression, *until: Expression
) -> Expression:
    return apply("+", first, apply("*", apply("-", last, first), _share(progress, until)))


def _exponential(
    progress: Expression, first: Expression, last: Expression, *until: Expression
) -> Expression:
    return apply("*", first, apply("**", apply("/", last, first), _share(progress, until)))


def _steps(progress: Expression, first: Expression, *rest: Expression) -> Expression:
    if not rest:
        return first
    return apply("where", apply("<", progress, rest[0]), first, _steps(progress, *rest[1:]))


def _on_success(
    rate: Expression, before: Expression, after: Expression, threshold: Expression
) -> Expression:
    return _steps(rate, before, threshold, after)


LINEAR = Schedule("linear(first, last) or linear(first, last, until)", _linear)
EXPONENTIAL = Schedule(
    "exponential(first, last) or exponential(first, last, until)", _exponential, keeps_sign=True
)
STEPS = Schedule(
    "steps(first, from, second, from, third, ...)",
    _steps,
    range(3, 2 * _MOST_STEPS, 2),
    last=-1,
    turns=slice(1, None, 2),
)
ON_SUCCESS = Schedule(
    "on_success(before, after, threshold)", _on_success, (3,), turns_are="a success rate"
)
