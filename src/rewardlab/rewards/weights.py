"""A formula as a weighted sum of parts, with the weights as exact fractions."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from rewardlab.rewards.operators import OPERATORS
from rewardlab.rewards.tree import (
    Apply,
    Expression,
    Fact,
    Number,
    Parameter,
    parameters_in,
)

ONE = Number(1.0)
Weights = dict[Expression, Fraction]

_ROUNDING = Fraction(1, 2**50)
_LARGEST_WEIGHT = 10**300


def nearest_fraction(value: float) -> Fraction:
    """Return the number that a float stands for: 3/10 for 0.1 + 0.2, and 1/3 for 1 / 3."""
    exact = Fraction(value)
    margin = abs(exact) * _ROUNDING
    guess, denominator = Fraction(f"{value:.11e}"), 1000
    while abs(guess - exact) > margin:
        guess = exact.limit_denominator(denominator)
        denominator *= 1000
    return guess


def weights_of(terms: Iterable[Expression], max_steps: int) -> Weights:
    """Multiply out constant factors. The constant part is a weight of ONE."""
    total: Weights = {}
    for term in terms:
        for part, weight in _weights(term, max_steps).items():
            total[part] = total.get(part, Fraction(0)) + weight
    return {part: weight for part, weight in total.items() if weight}


def _weights(expression: Expression, max_steps: int) -> Weights:
    match expression:
        case Number(value):
            return {ONE: nearest_fraction(float(value))}
        case Fact("max_steps"):
            return {ONE: Fraction(max_steps)}
        case Apply("+", arguments):
            return weights_of(arguments, max_steps)
        case Apply("-", (left, right)):
            return weights_of((left, Apply("negate", (right,))), max_steps)
        case Apply(operation, arguments) if OPERATORS[operation].function:
            scaled = _scaled(operation, [_weights(each, max_steps) for each in arguments])
            if scaled is not None and all(abs(each) < _LARGEST_WEIGHT for each in scaled.values()):
                return scaled
    return {expression: Fraction(1)}


def _scaled(operation: str, arguments: list[Weights]) -> Weights | None:
    """Apply an operation to weighted sums.

    Return None unless the result is a constant, or a multiple of one argument.
    """
    constants = [each.get(ONE, Fraction(0)) if each.keys() <= {ONE} else None for each in arguments]
    match operation, constants:
        case "negate", _:
            factor, rest = Fraction(-1), arguments[0]
        case "*", [Fraction() as factor, _]:
            rest = arguments[1]
        case "*", [_, Fraction() as factor]:
            rest = arguments[0]
        case "/", [_, Fraction() as divisor] if divisor:
            factor, rest = 1 / divisor, arguments[0]
        case _ if None not in constants and (function := OPERATORS[operation].function):
            with np.errstate(all="ignore"):
                value = float(function(*np.array(constants, np.float64)))
            return {ONE: nearest_fraction(value)} if math.isfinite(value) else None
        case _:
            return None
    return {part: factor * weight for part, weight in rest.items() if factor}


def is_linear_in(expression: Expression, parameter: str) -> bool:
    if parameter not in parameters_in(expression):
        return True
    match expression:
        case Parameter():
            return True
        case Apply(operation, arguments) if OPERATORS[operation].is_linear:
            return all(is_linear_in(each, parameter) for each in arguments)
        case Apply("*", (left, right)) if parameter not in parameters_in(left):
            return is_linear_in(right, parameter)
        case Apply("*" | "/", (left, right)) if parameter not in parameters_in(right):
            return is_linear_in(left, parameter)
    return False
