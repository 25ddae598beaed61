"""Builds candidate rewards from what a survey has found. Nothing here knows a task by its name.

Each weight is a share of the survey's unit, so the intent's own units do not matter.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.printing import text_of
from rewardlab.rewards.tree import number
from rewardlab.search.designing.recipes import Addend, Recipe
from rewardlab.search.designing.survey import Quantity, Survey
from rewardlab.tasks.task import Task

Ingredient = list[Addend]

_MILESTONE, _FIRST_VISIT, _PROGRESS, _NOVELTY, _COST = 0.2, 0.01, 0.02, 0.02, 0.002
_POTENTIAL, _MAGNITUDE = 0.1, 0.003  # for one standard deviation of a fact
_CHARGES = (1, 0.1, 10)
_MOST_EVENTS, _MOST_BINNED, _MOST_QUANTITIES = 6, 3, 8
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
        self._lasts: Any = "lasts" if can_audit else "fades"
        self._bounded = frozenset().union(*(each.formula.facts for each in constraints))
        self._quantities = {each.name: each for each in survey.quantities}
        self._is_spatial = {*_PLACE} <= self._quantities.keys()

    def recipes(self, bases: Sequence[str]) -> Iterator[Recipe]:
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
        charged = [Recipe(base).plus(each) for each in self._constraint_charges() for base in bases]
        yield from charged
        for index, each in enumerate(filter(None, ingredients)):
            yield charged[index % len(charged) if index >= len(sums) else 0].plus(each)

    def _addend(self, core: str, share: float, form: Any = "fades") -> Addend:
        return Addend(core, 1, form).times(share * self._survey.unit)

    def _constraint_charges(self) -> list[Ingredient]:
        """Return a few prices on what the constraints bound. They last, or they would not hold."""
        priced = [each for each in self._constraints if not each.formula.is_python]
        return [
            [
                self._addend(_bracketed(c.formula.text), -c.bound.sign * price, "lasts")
                for c in priced
            ]
            for price in (_CHARGES if priced else [0])
        ]

    def _milestones(self) -> Ingredient:
        """Pay for each stage as it is reached, or without stages, for each rare event once."""
        survey = self._survey
        if survey.stages:
            reached = (f"({each} > prev({each}))" for each in survey.stages)
            form = "fades" if self._task.machines else self._lasts  # a machine may go back
            return [self._addend(each, _MILESTONE, form) for each in reached]
        events = [e for e in survey.events if e not in _NO_MILESTONES and e not in self._bounded]
        return [self._addend(f"once({e})", _MILESTONE, self._lasts) for e in events[:_MOST_EVENTS]]

    def _place(self) -> str:
        """Return the arguments that say where an agent is. With none, its observation does."""
        survey = self._survey
        where = [self._quantities[name] for name in _PLACE] if self._is_spatial else []
        if not where and self._task.layout.kind != "state":
            where = [each for each in survey.quantities if not each.is_whole][:_MOST_BINNED]
        if not where:
            return ""
        carried = [each for each in survey.switches if each == "carrying"]
        return ", ".join([*map(_binned, where), *carried, *survey.stages])

    def _first_visits(self) -> Ingredient:
        return [self._addend(f"(episode_counts({self._place()}) == 1)", _FIRST_VISIT)]

    def _first_views(self) -> Ingredient:
        """Pay for each new view of a grid. This needs no fact that the agent cannot see."""
        is_grid = self._task.layout.num_cells > 0
        return [self._addend("(episode_counts() == 1)", _FIRST_VISIT / 3)] if is_grid else []

    def _each_once(self, event: str) -> Ingredient:
        """Pay for each door or object once, by the place from which it is handled."""
        if not (self._is_spatial and event in self._survey.events) or event in self._bounded:
            return []
        first = f"(episode_counts({event} * x, {event} * y) == 1)"
        return [self._addend(f"{event} * {first}", _MILESTONE)]

    def _rare_first_visits(self) -> Ingredient:
        """Pay a first visit by how seldom training has made it, much as NovelD does."""
        core = f"counts() * (episode_counts({self._place()}) == 1)"
        return [self._addend(core, 5 * _FIRST_VISIT)]

    def _counts(self) -> Ingredient:
        repeats = self._task.layout.kind != "numbers" or self._task.layout.num_cells
        return [self._addend(f"counts({'' if repeats else self._place()})", _NOVELTY)]

    def _rnd_bonus(self) -> Ingredient:
        return [self._addend("rnd()", _NOVELTY)]

    def _distance(self) -> Quantity | None:
        known = (self._quantities.get(name) for name in _DISTANCES)
        return next(filter(None, known), None)

    def _progress(self) -> Ingredient:
        if not (distance := self._distance()):
            return []
        cell = 1 if distance.is_whole else distance.spread / 3
        return [self._addend(f"(prev({distance.name}) - {distance.name})", _PROGRESS / cell)]

    def _failure_charge(self) -> Ingredient:
        if not self._survey.can_fail:
            return []
        failure = "failure" if "failure" in self._task.facts else "terminated"
        if failure == "terminated" and self._task.has_goal:
            failure = "(terminated and not success)"
        return [self._addend(failure, -_MILESTONE, self._lasts)]

    def _others(self) -> Iterator[Ingredient]:
        yield [self._addend("", -_COST, self._lasts)]
        if stages := self._survey.stages:
            yield [self._addend(" + ".join(stages), _MILESTONE, "potential")]
        if distance := self._distance():
            yield [self._addend(f"-{distance.name}", _POTENTIAL / distance.spread, "potential")]
        yield self._each_once("opened") + self._first_visits() + self._progress()
        yield self._each_once("opened") + self._each_once("picked_up")

    def _shaping(self) -> Iterator[Ingredient]:
        """Shape each other quantity and its magnitude. Those most like the intent come first."""
        known = (*_DISTANCES, *_OTHER_PLACE_FACTS, *(_PLACE if self._distance() else ()))
        forms = []
        for each in [q for q in self._survey.quantities if q.name not in known][:_MOST_QUANTITIES]:
            centre = float(f"{each.centre / each.spread:.0f}") * each.spread
            offset = f" {'-+'[centre < 0]} {text_of(number(abs(centre), 2))}" if centre else ""
            for core, values in (
                (f"abs({each.name}{offset})", np.abs(each.values - centre)),
                (each.name, each.values),
            ):
                agreement = _correlation(values, self._survey.intents)
                forms += [(-sign * agreement, core, sign / each.spread) for sign in (1, -1)]
        forms.sort(key=lambda each: (round(each[0], 1), each[2] < 0))
        for _, core, scale in forms:
            if core.startswith("abs"):
                yield [self._addend(core, _MAGNITUDE * scale)]
            yield [self._addend(core, _POTENTIAL * scale, "potential")]


def _bracketed(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


def _binned(quantity: Quantity) -> str:
    if quantity.is_whole and quantity.spread < 20:
        return quantity.name
    return f"{quantity.name} // {text_of(number(quantity.spread / 2, 1))}"


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if not (first.std() and second.std()):
        return 0.0
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])
