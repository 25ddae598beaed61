"""Puts a study's designs in order, and says which parts of that order the tests confirm."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import (
    EndAndSpeed,
    PairwiseTest,
    Ranking,
    rank_against,
    rank_groups,
)
from rewardlab.study.results.statistics import (
    interquartile_mean,
    seeds_needed,
    without_rounding_noise,
)

_TIE = 0.1  # of the span of two designs' curves


class DesignRankings(NamedTuple):
    """The designs against each other, on one task or over all."""

    final_intent: Ranking
    area_under_curve: Ranking

    def to_json(self) -> dict[str, Any]:
        return {name: ranking.to_json() for name, ranking in self._asdict().items()}


@dataclass(frozen=True, eq=False)
class ComparedDesign:
    """One design on one task, or on all. Each list has an entry for each task."""

    outcomes: list[Outcome]
    finals: list[np.ndarray]  # each seed's final intent
    areas: list[np.ndarray]  # each seed's mean intent over training

    @property
    def label(self) -> str:
        return self.outcomes[0].label

    @property
    def is_barred(self) -> bool:
        return any(each.breaks_a_constraint for each in self.outcomes)

    @cached_property
    def solved(self) -> float | None:
        """The share of its seeds that solved, on the tasks that have a goal."""
        counted = [each for each in self.outcomes if each.seeds_solved is not None]
        shares = [(each.seeds_solved or 0) / len(each.seeds) for each in counted]
        return fmean(shares) if shares else None

    @property
    def steps_to_solve(self) -> float:
        """The median. It is infinite over several tasks, whose steps cannot be compared."""
        return self.outcomes[0].steps_to_solve.value if len(self.outcomes) == 1 else math.inf

    @cached_property
    def has_learnt(self) -> bool:
        if self.solved is not None:
            return self.solved > 0
        ends = (np.median(each.curves("intent"), axis=0) for each in self.outcomes)
        return any(curve[-1] > curve[0] for curve in ends)

    def ties_with(self, other: "ComparedDesign") -> bool:
        return all(
            tie_at_the_end(
                ours.curves("intent") + theirs.curves("intent"),
                (ours.seeds_solved, theirs.seeds_solved) == (len(ours.seeds), len(theirs.seeds)),
            )
            for ours, theirs in zip(self.outcomes, other.outcomes, strict=True)
        )


def tie_at_the_end(curves: Sequence[Sequence[float]], all_solved: bool) -> bool:
    """Tell whether two designs end level, from the curves of all their seeds, pooled.

    They do if every seed solved, or if the middle half of the final intents lies within a tenth
    of the span that the curves cover. Neither rule depends on the intent's units.
    """
    if all_solved:
        return True
    low, high = np.quantile([curve[-1] for curve in curves], [0.25, 0.75])
    return bool(high - low <= _TIE * np.ptp(np.concatenate(curves)) * (1 + 1e-9))


@dataclass(frozen=True)
class Standings:
    """The designs of one task, or of all tasks, with the tests between them."""

    designs: dict[str, ComparedDesign]  # by label
    rankings: DesignRankings
    baseline: str | None
    seeds_needed_with_a_baseline: int

    @cached_property
    def wins(self) -> dict[tuple[str, str], PairwiseTest]:
        """The confirmed wins, by winner and loser. Speed counts only between designs that tie."""
        ends, speeds = (
            {(each.first, each.second): each for each in ranking.differences}
            for ranking in self.rankings
        )
        for (first, second), test in speeds.items():
            faster, slower = self.designs[first], self.designs[second]
            is_level = faster.ties_with(slower) and (faster.solved or 0) >= (slower.solved or 0)
            if is_level and faster.has_learnt and (second, first) not in ends:
                ends.setdefault((first, second), test)
        return ends

    @cached_property
    def _scores(self) -> dict[str, tuple[float, float]]:
        """Each design's final intent and its mean over training, rid of rounding noise."""
        ends, areas = (
            without_rounding_noise([interquartile_mean(np.concatenate(each)) for each in samples])
            for samples in (
                [design.finals for design in self.designs.values()],
                [design.areas for design in self.designs.values()],
            )
        )
        return dict(zip(self.designs, zip(ends, areas, strict=True), strict=True))

    def _end(self, design: ComparedDesign) -> tuple[float, ...]:
        return design.is_barred, -(design.solved or 0), -self._scores[design.label][0]

    def _speed(self, design: ComparedDesign) -> tuple[float, ...]:
        return design.steps_to_solve, -self._scores[design.label][1]

    def _are_level(self, one: ComparedDesign, other: ComparedDesign) -> bool:
        return self._end(one)[:2] == self._end(other)[:2] and one.ties_with(other)

    @cached_property
    def order(self) -> list[ComparedDesign]:
        """The designs by seeds solved, then by final intent, and where they tie, by speed."""
        tiers: list[list[ComparedDesign]] = []
        for design in sorted(self.designs.values(), key=lambda d: (self._end(d), self._speed(d))):
            if tiers and design.has_learnt and self._are_level(tiers[-1][0], design):
                tiers[-1].append(design)
            else:
                tiers.append([design])
        waiting = [design for tier in tiers for design in sorted(tier, key=self._speed)]
        # No design stands above one that is confirmed to beat it.
        wins = [pair for pair in self.wins if not self.designs[pair[0]].is_barred]
        defeats, order = Counter(loser for _, loser in wins), []
        while waiting:
            free = (each for each in waiting if not defeats[each.label] and not each.is_barred)
            order.append(design := next(free, waiting[0]))
            waiting.remove(design)
            defeats.subtract(loser for winner, loser in wins if winner == design.label)
        return order

    @property
    def allowed(self) -> list[ComparedDesign]:
        """The designs that keep the constraints, in order."""
        return [design for design in self.order if not design.is_barred]

    @cached_property
    def level_at_the_top(self) -> list[ComparedDesign]:
        """The first design, and those that tie with it and are not confirmed to end lower."""
        if not self.allowed:
            return []
        first, *rest = self.allowed
        ends = self.rankings.final_intent.differences
        lower = {each.second for each in ends if each.first == first.label}
        return [first, *(d for d in rest if d.label not in lower and self._are_level(first, d))]

    @cached_property
    def unconfirmed(self) -> list[str]:
        """The designs that the first is not confirmed to beat."""
        labels = [design.label for design in self.allowed]
        return [label for label in labels[1:] if (labels[0], label) not in self.wins]

    @property
    def winner(self) -> str | None:
        """The design that is confirmed to beat every other."""
        return self.allowed[0].label if len(self.allowed) > 1 and not self.unconfirmed else None

    @property
    def leader(self) -> str | None:
        """The design that came first on these seeds, if it learnt and is ahead of the second."""
        if self.winner or len(self.allowed) < 2:
            return self.winner
        first, second = self.allowed[:2]
        is_same = self._end(first) == self._end(second) and self._speed(first) == self._speed(
            second
        )
        return first.label if first.has_learnt and not is_same else None

    def to_json(self) -> dict[str, Any]:
        order = [design.label for design in self.order]
        return {"order": order, "leader": self.leader, "winner": self.winner}


def standings_of(
    tasks: Mapping[str, Sequence[Outcome]], baseline: str | None
) -> dict[str | None, Standings]:
    """Compare the designs on each task, and under the key None on all, as one family of tests."""
    tables: dict[str | None, dict[str, ComparedDesign]] = {
        task: _on_one_task(outcomes) for task, outcomes in tasks.items()
    }
    if len(tasks) > 1 and len(overall := _on_all_tasks(list(tables.values()), baseline)) > 1:
        tables = {None: overall, **tables}
    entries = [_measures(designs, baseline) for designs in tables.values()]
    if baseline is None:
        found = rank_groups([groups for each in entries for groups in (each.end, each.speed)])
    else:
        found = rank_against(baseline, entries)
    rankings, standings = iter(found), {}
    needed = seeds_needed(sum(max(len(each.end) - 1, 0) for each in entries))
    for task, designs in tables.items():
        barred = {label for label, design in designs.items() if design.is_barred}
        both = DesignRankings(*(replace(next(rankings), barred=barred) for _ in range(2)))
        standings[task] = Standings(designs, both, baseline, needed)
    return standings


def _measures(designs: Mapping[str, ComparedDesign], baseline: str | None) -> EndAndSpeed:
    """Leave out the designs that break a constraint, apart from the baseline."""
    kept = {label: d for label, d in designs.items() if not d.is_barred or label == baseline}
    return EndAndSpeed(
        end={label: design.finals for label, design in kept.items()},
        speed={label: design.areas for label, design in kept.items()},
        tie=lambda first, second: designs[first].ties_with(designs[second]),
    )


def _on_one_task(outcomes: Sequence[Outcome]) -> dict[str, ComparedDesign]:
    def by_design(scores: list[list[float]]) -> list[np.ndarray]:
        ends = np.cumsum([len(each) for each in scores])[:-1]
        return np.split(without_rounding_noise(np.concatenate(scores)), ends)

    finals = by_design([each.final("intent") for each in outcomes])
    areas = by_design([each.areas for each in outcomes])
    return {
        outcome.label: ComparedDesign([outcome], [final], [area])
        for outcome, final, area in zip(outcomes, finals, areas, strict=True)
    }


def _on_all_tasks(
    tables: Sequence[Mapping[str, ComparedDesign]], baseline: str | None
) -> dict[str, ComparedDesign]:
    """Join the designs that are ranked on every task, with each task's scores scaled."""
    tables = [
        {k: d for k, d in each.items() if not d.is_barred or k == baseline} for each in tables
    ]
    common = [label for label in tables[0] if all(label in table for table in tables)]
    if not common:
        return {}
    scaled = [(table, partial(_scaled, *_scale(list(table.values())))) for table in tables]
    return {
        label: ComparedDesign(
            outcomes=[table[label].outcomes[0] for table in tables],
            finals=[scale(table[label].finals[0]) for table, scale in scaled],
            areas=[scale(table[label].areas[0]) for table, scale in scaled],
        )
        for label in common
    }


def _scale(designs: Sequence[ComparedDesign]) -> tuple[Any, Any]:
    """Return the random policy's intent and the optimum, or else the worst and the best seed's."""
    for (outcome,) in (design.outcomes for design in designs):
        if outcome.of_optimum is not None:
            return outcome.evidence.random_intent, outcome.possible
    finals = np.concatenate([design.finals[0] for design in designs])
    areas = np.concatenate([design.areas[0] for design in designs])
    # If every seed ends level, the areas must still lose their units.
    return finals.min(), finals.max() if np.ptp(finals) else finals.min() + np.ptp(areas)


def _scaled(low: float, high: float, scores: np.ndarray) -> np.ndarray:
    return (scores - low) / (high - low or 1)
