"""Builds candidate rewards from what a survey has found. Nothing here knows a task by its name.

Each weight is a share of the survey's unit, so the intent's own units do not matter.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from rewardlab.rewards.constraints import Constraint, one_bound_per_formula
from rewardlab.rewards.tree import Expression, Fact, apply, number, total
from rewardlab.search.designing.recipes import Addend, Form, Recipe, filled_in
from rewardlab.search.designing.survey import Quantity, Survey
from rewardlab.tasks.task import Task

Ingredient = list[Addend]

_MILESTONE, _FIRST_VISIT, _PROGRESS, _NOVELTY, _COST = 0.2, 0.01, 0.02, 0.02, 0.002
_POTENTIAL, _MAGNITUDE = 0.1, 0.003  # for one standard deviation of a fact
_CHARGES = (1, 0.1, 10)
_MOST_EVENTS, _MOST_BINNED, _MOST_QUANTITIES, _MOST_SIDES = 6, 3, 8, 4
# What the facts of grids and rooms are known to mean.
_NO_MILESTONES = ("moved", "bumped", "dropped", "closed", "carrying")
_DISTANCES = ("to_finish", "distance")  # the first that a task has is used
_PLACE = ("x", "y")
_OTHER_PLACE_FACTS = ("to_subgoal", "cell_x", "cell_y")


class CandidateBuilder:
    def __init__(
        self, task: Task, survey: Survey, constraints: Sequence[Constraint], can_audit: bool
    ) -> None:
        """Unless each candidate can be audited, every term fades or is a potential."""
        self._task, self._survey, self._constraints = task, survey, constraints
        self._lasts: Form = "lasts" if can_audit else "fades"
        self._bounded = frozenset().union(*(each.formula.facts for each in constraints))
        self._quantities = {each.name: each for each in survey.quantities}
        self._is_spatial = {*_PLACE} <= self._quantities.keys()

    def recipes(self, bases: Sequence[Recipe]) -> Iterator[Recipe]:
        """Yield the candidates, the most promising first. Sums lead, as hard tasks need them."""
        milestones, visits, progress = self._milestones(), self._first_visits(), self._progress()
        counts, failure = self._counts(), self._failure_charge()
        sums = [
            milestones + visits + progress,
            self._each_once("opened") + self._first_views(),
            milestones + visits,
            milestones + counts,
            milestones + visits + progress + failure,
            milestones + progress,
            milestones + self._rare_first_visits(),
        ]
        singles = [milestones, counts, visits, progress, failure, self._rnd_bonus()]
        others = chain.from_iterable(zip_longest(self._shaping(), self._others()))
        ingredients = [*sums, *singles, *filter(None, others)]
        charged = [base.plus(each) for each in self._constraint_charges() for base in bases]
        yield from charged
        for index, each in enumerate(filter(None, ingredients)):
            yield charged[index % len(charged) if index >= len(sums) else 0].plus(each)

    def _addend(self, share: float, *factors: Expression, form: Form = "fades") -> Addend:
        return Addend(factors, 1, form).times(share * self._survey.unit)

    def _constraint_charges(self) -> list[Ingredient]:
        """Return a few prices on what the constraints bound. They last, or they would not hold."""
        priced = [
            constraint for constraint in self._constraints if not constraint.formula.is_python
        ]
        return [
            [
                self._addend(-bound.sign * price, filled_in(formula, {}).expression, form="lasts")
                for _, formula, bound, _ in chosen
            ]
            for price in (_CHARGES if priced else [0])
            for chosen in islice(one_bound_per_formula(priced), _MOST_SIDES)
        ]

    def _milestones(self) -> Ingredient:
        """Pay for each stage as it is reached, or without stages, for each rare event once."""
        survey = self._survey
        if survey.stages:
            reached = (apply(">", stage, apply("prev", stage)) for stage in survey.stages)
            form: Form = "fades" if self._task.machines else self._lasts  # a machine may go back
            return [self._addend(_MILESTONE, test, form=form) for test in reached]
        events = [e for e in survey.events if e not in _NO_MILESTONES and e not in self._bounded]
        return [
            self._addend(_MILESTONE, apply("once", Fact(event)), form=self._lasts)
            for event in events[:_MOST_EVENTS]
        ]

    def _place(self) -> list[Expression]:
        """Return the arguments that say where an agent is. With none, its observation does."""
        survey = self._survey
        where = [self._quantities[name] for name in _PLACE] if self._is_spatial else []
        if not where and self._task.layout.kind != "state":
            where = [each for each in survey.quantities if not each.is_whole][:_MOST_BINNED]
        if not where:
            return []
        carried = [Fact("carrying")] if "carrying" in survey.switches else []
        return [*map(_binned, where), *carried, *survey.stages]

    def _first_visits(self) -> Ingredient:
        return [self._addend(_FIRST_VISIT, _is_first_visit(*self._place()))]

    def _first_views(self) -> Ingredient:
        """Pay for each new view of a grid. This needs no fact that the agent cannot see."""
        is_grid = self._task.layout.num_cells > 0
        return [self._addend(_FIRST_VISIT / 3, _is_first_visit())] if is_grid else []

    def _each_once(self, event: str) -> Ingredient:
        """Pay for each door or object once, by the place from which it is handled."""
        if not (self._is_spatial and event in self._survey.events) or event in self._bounded:
            return []
        place = (apply("*", Fact(event), Fact(axis)) for axis in _PLACE)
        return [self._addend(_MILESTONE, Fact(event), _is_first_visit(*place))]

    def _rare_first_visits(self) -> Ingredient:
        """Pay a first visit by how seldom training has made it, much as NovelD does."""
        return [self._addend(5 * _FIRST_VISIT, apply("counts"), _is_first_visit(*self._place()))]

    def _counts(self) -> Ingredient:
        repeats = self._task.layout.kind != "numbers" or self._task.layout.num_cells
        return [self._addend(_NOVELTY, apply("counts", *([] if repeats else self._place())))]

    def _rnd_bonus(self) -> Ingredient:
        return [self._addend(_NOVELTY, apply("rnd"))]

    def _distance(self) -> Quantity | None:
        known = (self._quantities.get(name) for name in _DISTANCES)
        return next(filter(None, known), None)

    def _progress(self) -> Ingredient:
        if not (distance := self._distance()):
            return []
        cell = 1 if distance.is_whole else distance.spread / 3
        gain = apply("-", apply("prev", Fact(distance.name)), Fact(distance.name))
        return [self._addend(_PROGRESS / cell, gain)]

    def _failure_charge(self) -> Ingredient:
        if not self._survey.can_fail:
            return []
        failure: Expression = Fact("terminated")
        if "failure" in self._task.facts:
            failure = Fact("failure")
        elif self._task.has_goal:
            failure = apply("and", failure, apply("not", Fact("success")))
        return [self._addend(-_MILESTONE, failure, form=self._lasts)]

    def _others(self) -> Iterator[Ingredient]:
        yield [self._addend(-_COST, form=self._lasts)]
        if stages := self._survey.stages:
            yield [self._addend(_MILESTONE, total(stages), form="potential")]
        if distance := self._distance():
            nearness = apply("negate", Fact(distance.name))
            yield [self._addend(_POTENTIAL / distance.spread, nearness, form="potential")]
        yield self._each_once("opened") + self._first_visits() + self._progress()
        yield self._each_once("opened") + self._each_once("picked_up")

    def _shaping(self) -> Iterator[Ingredient]:
        """Shape each other quantity and its magnitude. Those most like the intent come first."""
        known = (*_DISTANCES, *_OTHER_PLACE_FACTS, *(_PLACE if self._distance() else ()))
        unknown = [quantity for quantity in self._survey.quantities if quantity.name not in known]
        options: list[tuple[float, float, Ingredient]] = []  # with what orders them
        for quantity in unknown[:_MOST_QUANTITIES]:
            fact, spread = Fact(quantity.name), quantity.spread
            centre = float(f"{quantity.centre / spread:.0f}") * spread
            size = apply("abs", total([fact, number(-centre, 2)]) if centre else fact)
            for shaped, values in (
                (size, np.abs(quantity.values - centre)),
                (fact, quantity.values),
            ):
                agreement = _correlation(values, self._survey.intents)
                for sign in (1, -1):
                    bonus = self._addend(_MAGNITUDE * sign / spread, shaped)
                    potential = self._addend(_POTENTIAL * sign / spread, shaped, form="potential")
                    addends = [bonus, potential] if shaped is size else [potential]
                    options += [(round(-sign * agreement, 1), -sign, [a]) for a in addends]
        return (ingredient for *_, ingredient in sorted(options, key=lambda option: option[:2]))


def _is_first_visit(*place: Expression) -> Expression:
    return apply("==", apply("episode_counts", *place), number(1))


def _binned(quantity: Quantity) -> Expression:
    if quantity.is_whole and quantity.spread < 20:
        return Fact(quantity.name)
    return apply("//", Fact(quantity.name), number(quantity.spread / 2, 1))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if not (first.std() and second.std()):
        return 0.0
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])
