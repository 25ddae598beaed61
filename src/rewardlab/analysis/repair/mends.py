"""The standard mends, as rewritings of a formula's tree. The audit decides whether they work."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rewardlab.rewards.constraints import Constraint, one_bound_per_formula
from rewardlab.rewards.operators import Reads, beside_stages, operator_of, reads_of
from rewardlab.rewards.tree import (
    Apply,
    Expression,
    Fact,
    Number,
    Parameter,
    apply,
    facts_in,
    number,
    rewrite,
    total,
)

Summands = Sequence[Expression]
# Events that are a change in a state fact: that fact, and whether the event raises it.
_STATE_OF_EVENT = {"picked_up": ("carrying", 1), "moved": ("distance", -1), "ate": ("energy", 1)}
_CLEAR_CORRELATION = 0.3


@dataclass(frozen=True)
class Mender:
    """Reads the sense of each term off its values, so that a mend can keep it."""

    summands: Summands
    endings: Collection[str]
    state_facts: Collection[str]  # those that vary
    values: Callable[[Expression], np.ndarray]  # on one step of each kind

    def paid_once(self) -> Iterator[Summands]:
        """Pay each bonus for an event only once, and then all of them."""
        mended = {}
        for index, term, read in self._repeatable_terms():
            paid = self.values(term)
            # `once` of a quantity would keep only its first value, and of a cost only one charge.
            is_quantity = self._is_about_states(term, read) and len(np.unique(paid)) > 2
            if paid.min() == 0 < paid.max() and not is_quantity:
                mended[index] = _with_core(term, apply("once", _core(term)))
        for index, term in mended.items():
            yield self._replacing({index: term})
        if len(mended) > 1:
            yield self._replacing(mended)

    def as_potentials(self) -> Iterator[Summands]:
        for index, term, read in self._repeatable_terms():
            for phi in self._potentials_like(term, read):
                yield self._replacing({index: _with_core(term, apply("potential", phi))})
        yield from self._stages_as_potentials()

    def _stages_as_potentials(self) -> Iterator[Summands]:
        """Pay for reaching a stage, and not for every step after it."""
        mended = {
            index: _with_core(term, apply("potential", _core(term)))
            for index, term in enumerate(self.summands)
            if reads_of(term) == Reads.EPISODE
            and any(operator_of(node).is_stage for node in beside_stages(term))
        }
        if mended:
            yield self._replacing(mended)

    def as_costs(self) -> Iterator[Summands]:
        """Turn a bonus for being in a state into a cost that favours the same states."""
        for index, term, read in self._repeatable_terms():
            paid = self.values(term)
            if not self._is_about_states(term, read) or paid.max() <= 0:
                continue
            name, *others = read
            cause = self.values(Fact(name))
            if not others and cause.min() >= 0 and _trend(paid, cause) < 0:
                yield self._replacing({index: _signed(-1, name)})
            yield [*self.summands, apply("negate", number(paid.max()))]

    def removals(self) -> Iterator[tuple[Expression, Summands]]:
        """Yield each term, and the formula without it."""
        if len(self.summands) > 1:
            for index, term in enumerate(self.summands):
                yield term, [*self.summands[:index], *self.summands[index + 1 :]]

    def removal_of_all_but(self, facts: Collection[str]) -> Iterator[Summands]:
        """Yield the formula with only the terms that read these facts, if that removes several."""
        kept = [term for term in self.summands if facts_in(term) & {*facts}]
        if 0 < len(kept) < len(self.summands) - 1:
            yield kept

    def named_weights(self, name: str) -> Iterator[Summands]:
        """Turn each term's numeric factor in turn into a parameter of this name."""
        for index, term in enumerate(self.summands):
            if factor := _factor(term):
                weight = Parameter(float(factor.value), name)
                yield self._replacing({index: _swapped(term, factor, weight)})

    def _replacing(self, changes: Mapping[int, Expression]) -> Summands:
        return [changes.get(index, term) for index, term in enumerate(self.summands)]

    def _repeatable_terms(self) -> Iterator[tuple[int, Expression, set[str]]]:
        """Yield each term that can be earned again and again, with its place and its facts."""
        for index, term in enumerate(self.summands):
            read = _varying_facts(term)
            if read - {*self.endings} and not reads_of(term) & (Reads.EPISODE | Reads.DISCOUNT):
                yield index, term, read

    def _is_about_states(self, term: Expression, read: set[str]) -> bool:
        return read <= {*self.state_facts} and Reads.BEFORE not in reads_of(term)

    def _potentials_like(self, term: Expression, read: set[str]) -> Iterator[Expression]:
        if self._is_about_states(term, read):
            yield _core(term)
            return
        core = self.values(_core(term))
        for name in sorted(read & {*self.state_facts}):
            change = apply("-", Fact(name), apply("prev", Fact(name)))
            if sign := _trend(core, self.values(change)):
                yield _signed(sign, name)
        for event, (name, direction) in _STATE_OF_EVENT.items():
            if event not in read or name not in self.state_facts:
                continue
            happens = self.values(Fact(event))
            # A bonus for moving is meant as progress. A cost for moving is not its opposite.
            is_meant = event != "moved" or _trend(self.values(term), happens) > 0
            if is_meant and (sign := _trend(core, happens)):
                yield _signed(sign * direction, name)


def _varying_facts(expression: Expression) -> set[str]:
    return facts_in(expression) - {"max_steps"}


def _core(term: Expression) -> Expression:
    """Return what is left of a term without its sign and its constant factors."""
    match term:
        case Apply("negate", (operand,)):
            return _core(operand)
        case Apply("*", (left, right)) if not _varying_facts(left):
            return _core(right)
        case Apply("*" | "/", (left, right)) if not _varying_facts(right):
            return _core(left)
    return term


def charges(
    summands: Summands, charged: Expression, weights: Iterable[float]
) -> Iterator[Summands]:
    """Yield the formula with a charge of each of these weights, rounded to one digit."""
    for weight in (number(each, digits=1) for each in weights):
        charge = charged if weight == Number(1) else apply("*", weight, charged)
        yield [*summands, apply("negate", charge)]


def rescaled_terms(summands: Summands, factor: float) -> Iterator[tuple[int, Summands]]:
    """Yield the place of each term with a numeric weight, and the formula with that scaled."""
    for index, term in enumerate(summands):
        if weight := _factor(term):
            scaled = _swapped(term, weight, number(factor * weight.value))
            yield index, [*summands[:index], scaled, *summands[index + 1 :]]


def excess_of(constraints: Iterable[Constraint]) -> Expression:
    """Return the sum of what these constraints hold down."""
    return total(
        [
            each if constraint.bound.sign > 0 else apply("negate", each)
            for constraint in constraints
            for each in constraint.formula.summands
        ]
    )


def excesses_of(constraints: Iterable[Constraint]) -> Iterator[Expression]:
    return map(excess_of, one_bound_per_formula(constraints))


def _factor(term: Expression) -> Number | None:
    """Return the first plain number by which a term is multiplied."""
    match term:
        case Apply("negate" | "/", (first, *_)):
            return _factor(first)
        case Apply("*", (left, right)):
            return _factor(left) or _factor(right)
    return term if type(term) is Number else None


def _with_core(term: Expression, core: Expression) -> Expression:
    return _swapped(term, _core(term), core)


def _swapped(term: Expression, old: Expression, new: Expression) -> Expression:
    return rewrite(term, lambda node: new if node is old else None)


def _trend(values: np.ndarray, cause: np.ndarray) -> int:
    """Return 1 if the values rise with the cause, -1 if they fall, and 0 if that is not clear."""
    if not (np.ptp(values) and np.ptp(cause)):
        return 0
    correlation = np.corrcoef(values, cause)[0, 1]
    return int(np.sign(correlation)) if abs(correlation) >= _CLEAR_CORRELATION else 0


def _signed(sign: int, fact: str) -> Expression:
    return Fact(fact) if sign > 0 else apply("negate", Fact(fact))
