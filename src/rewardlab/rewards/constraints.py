"""A constraint: a bound on the expected sum of a formula over an episode."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from rewardlab.core.errors import InputError, at
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.operators import constant, operator_of
from rewardlab.rewards.parsing import Vocabulary

_SIGNS = {
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "=<": "<=",
    "=>": ">=",
}
_MIRRORED = {"<=": ">=", ">=": "<="}
_FORMS = "write it as FORMULA <= NUMBER, FORMULA >= NUMBER or NUMBER <= FORMULA <= NUMBER"
_AMBIGUOUS = (
    "it has several comparisons; give each bound as a constraint of its own, or put the formula "
    "in brackets, as in (x > 3 and y > 2) <= 0.1"
)
_ROUNDING = 1e-12


class Bound(NamedTuple):
    sign: int  # 1 for an upper bound, and -1 for a lower one
    limit: float

    def excess(self, mean: float) -> float:
        """Return how far a mean is on the wrong side. Within rounding that is 0."""
        excess = self.sign * (mean - self.limit)
        return 0.0 if abs(excess) <= _ROUNDING * abs(self.limit) else excess


class Constraint(NamedTuple):
    text: str
    formula: Formula
    bound: Bound
    parameters: Mapping[str, float]  # that either side reads


def parse_measure(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    return parse_formula(text, task, parameters).fixed(
        "a constraint or a metric must stay the same throughout training"
    )


def parse_constraints(
    texts: Iterable[str], task: Vocabulary, parameters: Mapping[str, float]
) -> list[Constraint]:
    """Parse each text. A range, such as `2 <= picked_up <= 5`, gives two constraints."""
    constraints = {}
    for text in texts:
        with at(f"constraint {text!r:.60}"):
            for constraint in _parse(text, task, parameters):
                constraints[constraint.text] = constraint
    return list(constraints.values())


def one_bound_per_formula(constraints: Iterable[Constraint]) -> Iterator[tuple[Constraint, ...]]:
    """Yield each choice of a side for every range, as charges for both sides would cancel."""
    by_formula: dict[str, dict[int, Constraint]] = {}
    for constraint in constraints:
        by_formula.setdefault(constraint.formula.text, {})[constraint.bound.sign] = constraint
    return product(*(sides.values() for sides in by_formula.values()))


def _parse(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> list[Constraint]:
    """Tell the formula from its bounds by which sides are numbers. Refuse what has two readings."""

    def parsed(side: str) -> Formula:
        return parse_measure(side, task, parameters)

    def is_number(side: str) -> bool:
        return constant(parsed(side).expression) is not None

    def bounded(measure: str, relation: str, limit: str) -> Constraint:
        if relation not in _MIRRORED:
            raise InputError(f"a constraint takes <= or >=, and not {relation}; {_FORMS}")
        formula, bound = parsed(measure), parsed(limit)
        value = constant(bound.expression)
        if value is None or operator_of(bound.expression).is_test or not abs(value) <= 1e308:
            raise InputError(f"the bound must be a number, not {limit!r:.40}")
        return Constraint(
            f"{measure} {relation} {limit}",
            formula,
            Bound(1 if relation == "<=" else -1, value),
            {**formula.parameters, **bound.parameters},
        )

    match _split(text):
        case [left, relation, right]:
            if is_number(left) and not is_number(right):
                return [bounded(right, _MIRRORED.get(relation, relation), left)]
            return [bounded(left, relation, right)]
        case [left, first, middle, second, right] if is_number(left) and is_number(right):
            if {first, second} == _MIRRORED.keys():
                raise InputError(f"the two signs of a range must point the same way; {_FORMS}")
            one = bounded(middle, _MIRRORED.get(first, first), left)
            other = bounded(middle, second, right)
            if other.bound.excess(one.bound.limit) > 0:
                raise InputError(
                    f"no number is both {_MIRRORED[first]} {left} and {second} {right}"
                )
            return [one, other]
        case [left, first, middle, second, right] if is_number(middle):
            return [bounded(f"{left} {first} {middle}", second, right)]  # as in `x > 3 <= 0.1`
        case [_]:
            raise InputError(_FORMS)
    raise InputError(_AMBIGUOUS)


def _split(text: str) -> list[str]:
    """Split a constraint at the comparisons outside brackets, into sides and signs by turns.

    Python's parser cannot do that, since a side may name a function, as in `costs.py:fuel`.
    """
    for typed, meant in _SIGNS.items():
        text = text.replace(typed, meant)
    depths = accumulate((character == "(") - (character == ")") for character in text)
    outside = "".join("_" if depth else char for char, depth in zip(text, depths, strict=True))
    cuts = [place for sign in re.finditer("[<>=!]=|[<>=]", outside) for place in sign.span()]
    parts = [text[start:stop].strip() for start, stop in pairwise([0, *cuts, len(text)])]
    if len(parts) > 3 and re.search(r"\b(and|or|not)\b|[,;&|]", outside):
        raise InputError(_AMBIGUOUS)
    return parts
