"""A candidate reward: the intent or the user's formula, and the terms that are added to it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from rewardlab.rewards.formula import Formula
from rewardlab.rewards.printing import text_of
from rewardlab.rewards.tree import Expression, Parameter, number

FADED_BY = 0.7  # the share of training
_STEP = 3  # the factor by which a weight is varied


class Addend(NamedTuple):
    """A weight times a formula. Only one that lasts can change the optimum."""

    core: str  # in brackets if it needs them, and empty for a constant
    weight: float
    form: Literal["lasts", "fades", "potential"]

    def times(self, factor: float) -> "Addend":
        """Scale the weight, and round it to one digit."""
        return self._replace(weight=float(f"{self.weight * factor:.1g}"))

    def __str__(self) -> str:
        size = text_of(number(abs(self.weight), digits=1))
        factors = [f"linear({size}, 0, {FADED_BY})" if self.form == "fades" else size]
        factors += [f"potential({self.core})" if self.form == "potential" else self.core]
        return f" {'-' if self.weight < 0 else '+'} {' * '.join(filter(None, factors))}"


class Recipe(NamedTuple):
    base: str
    addends: tuple[Addend, ...] = ()

    def __str__(self) -> str:
        return self._text(self.addends)

    @property
    def lasting(self) -> str:
        """The part that decides the optimum at the end of training."""
        return self._text([each for each in self.addends if each.form == "lasts"])

    def _text(self, addends: Iterable[Addend]) -> str:
        added = "".join(map(str, addends))
        is_test = any(word in self.base for word in ("<", ">", "=", " and ", " or ", "not "))
        return (f"({self.base})" if added and is_test else self.base) + added

    def plus(self, addends: Iterable[Addend]) -> "Recipe":
        """Return the recipe with these terms added. A term that it has already keeps its weight."""
        joined = {each.core: each for each in (*addends, *self.addends)}
        order = dict.fromkeys(each.core for each in (*self.addends, *joined.values()))
        return self._replace(addends=tuple(joined[core] for core in order))

    def without(self, addend: Addend) -> "Recipe":
        return self._replace(addends=tuple(each for each in self.addends if each != addend))

    def rescaled(self) -> Iterator["Recipe"]:
        """Yield the recipe with its added weights scaled up and down: all together, then singly."""
        for changed in (self.addends, *((each,) for each in self.addends)) if self.addends else ():
            for factor in (_STEP, 1 / _STEP):
                weights = {each: each.times(factor) for each in changed}
                yield self._replace(addends=tuple(weights.get(a, a) for a in self.addends))


def filled_in(formula: Formula, values: Mapping[str, float]) -> str:
    """Write a formula with numbers in place of its parameters. `values` replace their own."""

    def change(node: Expression) -> Expression | None:
        return (
            number(values.get(node.name, node.value), 15) if isinstance(node, Parameter) else None
        )

    return formula.rewritten(change).text if formula.parameters else formula.text.strip()
