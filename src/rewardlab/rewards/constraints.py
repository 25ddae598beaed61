"""A constraint: a bound on the expected sum of a formula over an episode."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rewardlab.core.errors import InputError, at
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.operators import constant
from rewardlab.rewards.parsing import Vocabulary
from rewardlab.rewards.tree import total

_SIGNS = {
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "=<": "<=",
    "=>": ">=",
}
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


def sides(text: str) -> tuple[str, str, str]:
    """Split a constraint into its formula, `<=` or `>=`, and its bound."""
    for typed, meant in _SIGNS.items():
        text = text.replace(typed, meant)
    if not (match := re.fullmatch(r"(.*\S)\s*(<=|>=)\s*([^<>=]+)", text.strip(), re.DOTALL)):
        raise InputError("write it as FORMULA <= NUMBER, or FORMULA >= NUMBER")
    return match[1], match[2], match[3]


def parse_measure(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    return parse_formula(text, task, parameters).fixed(
        "a constraint or a metric must stay the same throughout training"
    )


def parse_constraint(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Constraint:
    with at(f"constraint {text!r:.60}"):
        left, relation, right = sides(text)
        formula, limit = (parse_measure(each, task, parameters) for each in (left, right))
        value = constant(total(limit.summands))
        if value is None or not abs(value) <= 1e308:
            raise InputError(f"the bound must be a number, not {right!r:.40}")
    bound, name = Bound(1 if relation == "<=" else -1, value), f"{left} {relation} {right}"
    return Constraint(name, formula, bound, {**formula.parameters, **limit.parameters})
