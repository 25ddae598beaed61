"""A candidate reward: the intent or the user's formula, and the terms that are added to it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import Literal, NamedTuple

from rewardlab.rewards.formula import Formula
from rewardlab.rewards.printing import text_of, text_of_sum
from rewardlab.rewards.tree import Expression, Parameter, apply, number

FADED_BY = 0.7  # the share of training
_STEP = 3  # the factor by which a weight is varied

Form = Literal["lasts", "fades", "potential"]


class Addend(NamedTuple):
    """A weight times some factors. Only one that lasts can change the optimum."""

    factors: tuple[Expression, ...]  # none for a constant, and one for a potential
    weight: float
    form: Form

    def times(self, factor: float) -> "Addend":
        """Scale the weight, and round it to one digit."""
        return self._replace(weight=float(f"{self.weight * factor:.1g}"))

    @property
    def term(self) -> Expression:
        size, factors = number(abs(self.weight), digits=1), self.factors
        if self.form == "fades":
            size = apply("linear", size, number(0), number(FADED_BY))
        elif self.form == "potential":
            factors = (apply("potential", *factors),)
        product = reduce(partial(apply, "*"), factors, size)
        return apply("negate", product) if self.weight < 0 else product

    def __str__(self) -> str:
        return text_of(self.term)


class Recipe(NamedTuple):
    base: tuple[Expression, ...]  # the terms of a formula
    addends: tuple[Addend, ...] = ()

    @classmethod
    def of(cls, formula: Formula, values: Mapping[str, float] | None = None) -> "Recipe":
        """Start from a formula. `values` replace those of its parameters."""
        return cls(tuple(filled_in(formula, values or {}).summands))

    def __str__(self) -> str:
        return text_of_sum([*self.base, *(addend.term for addend in self.addends)])

    @property
    def lasting(self) -> "Recipe":
        """The part that decides the optimum at the end of training."""
        return self._replace(addends=tuple(a for a in self.addends if a.form == "lasts"))

    def plus(self, addends: Iterable[Addend]) -> "Recipe":
        """Return the recipe with these terms added. A term that it has already keeps its weight."""
        joined = {addend.factors: addend for addend in (*addends, *self.addends)}
        order = dict.fromkeys(addend.factors for addend in (*self.addends, *joined.values()))
        return self._replace(addends=tuple(joined[factors] for factors in order))

    def without(self, addend: Addend) -> "Recipe":
        return self._replace(addends=tuple(other for other in self.addends if other != addend))

    def rescaled(self) -> Iterator["Recipe"]:
        """Yield the recipe with its added weights scaled up and down: all together, then singly."""
        for changed in (self.addends, *((a,) for a in self.addends)) if self.addends else ():
            for factor in (_STEP, 1 / _STEP):
                weights = {addend: addend.times(factor) for addend in changed}
                yield self._replace(addends=tuple(weights.get(a, a) for a in self.addends))


def filled_in(formula: Formula, values: Mapping[str, float]) -> Formula:
    """Put numbers in place of a formula's parameters. `values` replace their own."""

    def change(node: Expression) -> Expression | None:
        return (
            number(values.get(node.name, node.value), 15) if isinstance(node, Parameter) else None
        )

    return formula.rewritten(change)
