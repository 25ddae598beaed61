"""Gives the verdict on one reward and one level, once both the reward and the intent are solved.

Solvers keep every policy that floats cannot tell from an optimal one. If all of those are good, or
all are bad, that settles it. Only a verdict that rests on a tie needs the tie checked exactly.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rewardlab.analysis import sampling
from rewardlab.analysis.budget import Budget, OutOfBudget
from rewardlab.analysis.constrained import Cost
from rewardlab.analysis.ideal import OFFSET_TOO_LARGE, Ideal, TimeToGoal, time_to
from rewardlab.analysis.mdp.pooling import Level, PooledLevels
from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import RewardTable
from rewardlab.analysis.result_parts import Verdict
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.solvers.finite_horizon import Solution, best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.solvers.optimum import Optimum, every_policy
from rewardlab.analysis.starts import StartVerdicts, enough_by_start
from rewardlab.core.errors import Undecided

STALLING = 2  # times the time needed
NOTHING_AT_STAKE = (
    "every policy gets the same intent, so the intent cannot tell rewards apart; "
    "give an intent that some policy can miss"
)
_FAULTS = ("unbounded", "violates", "shortfall", "tie", "stalls")
_FLOATS_CANNOT_TELL = (
    "a good policy and a bad one differ in return by less than rounding error, and the audit "
    "cannot show that they tie; make the reward favour the good one more clearly, or raise gamma"
)
_NEGLIGIBLE = 1e-4  # rounding, as a share of the spread between the best and the worst policy


class Violation(NamedTuple):
    cost: Cost
    most: Solution  # the optimal policies that break the constraint furthest
    is_by_all: bool  # whether every optimal policy breaks it


@dataclass(frozen=True)
class Solved:
    level: Level
    mdp: ProductMDP
    spec: RewardSpec
    table: RewardTable
    ideal: Ideal
    optimum: Optimum


@dataclass(frozen=True)
class Judgement(Solved):
    verdict: Verdict
    fault: str | None  # one of _FAULTS, or why it is undecided
    worst: float
    best: float
    time: float | None  # that the fastest optimal policy takes to a goal
    shown: PolicySet  # the optimal policies that show the fault, or the lack of one
    poorest: PolicySet  # the optimal policies that get the least intent
    loses: bool  # whether they get less than is possible, by more than rounding
    violations: Sequence[Violation]
    starts: StartVerdicts | None  # if they were judged as levels
    needs_more_levels: bool  # whether sampling error has left it undecided

    @property
    def shortfall(self) -> float:
        return max(self.ideal.best.value - self.worst, 0.0)

    def on_deciding_starts(self) -> "Judgement":
        """Narrow the episodes and the numbers to the worst start, or to those that can be won."""
        starts, ideal = self.starts, self.ideal
        if starts is None or (starts.is_mean and self.fault != "violates"):
            return self
        is_pooled = isinstance(self.level, PooledLevels)
        if 0 < starts.misaligned_share < 1 or (is_pooled and self.verdict == "misaligned"):
            chances = 1.0 * (np.arange(len(starts.chances)) == starts.worst)
        elif 0 < starts.lost_share < 1:
            chances = starts.chances * ~starts.is_lost / (1 - starts.lost_share)
        else:
            return self

        def narrowed(solution: Solution) -> Solution:
            return solution._replace(policies=solution.policies.starting(chances))

        best, fastest, worst, time = narrowed(ideal.best), ideal.fastest, self.worst, self.time
        fastest = fastest and fastest._replace(policies=fastest.policies.starting(chances))
        if not starts.is_mean:
            best = best._replace(value=float(chances @ best.start_values))
            worst = float(chances @ starts.intents)
        if self.fault == "stalls" and fastest and starts.times is not None and chances.max() == 1:
            time = float(starts.times[starts.worst])
            fastest = fastest._replace(time=float(fastest.start_times[starts.worst]))
        return replace(
            self,
            ideal=replace(ideal, best=best, fastest=fastest),
            worst=worst,
            time=time,
            shown=self.shown.starting(chances),
            poorest=self.poorest.starting(chances),
            violations=[broken._replace(most=narrowed(broken.most)) for broken in self.violations],
        )


def judgement_of(
    solved: Solved, tolerance: float, waived_reasons: Collection[str], budget: Budget
) -> Judgement:
    """Give the verdict. An obstacle among the `waived_reasons` does not withhold it."""
    return _VerdictBuilder(solved, tolerance, budget).judgement(waived_reasons)


class _VerdictBuilder:
    """Measures the optimal policies against the ideal. Its masks are by start."""

    def __init__(self, solved: Solved, tolerance: float, budget: Budget) -> None:
        self._solved, self._budget = solved, budget
        level, mdp, ideal, played = solved.level, solved.mdp, solved.ideal, solved.optimum.played
        self._counts = level.counts if isinstance(level, PooledLevels) else None
        # The starts of a table or a compiled grid are part of its one level.
        self._has_levels = bool(
            self._counts or (len(mdp.space.starts) > 1 and not mdp.task.compiled)
        )
        self._is_by_start = self._has_levels and not ideal.is_priced
        self._doubt: str | None = None  # what sampling error hides

        self._poorest = -best_within(played, -ideal.table, budget)
        self._rounding = ideal.best.error + self._poorest.error
        self._richest = self._poorest._replace(policies=played)
        # A policy that breaks a constraint can get more than the possible intent.
        if ideal.costs or self._poorest.value < ideal.best.value - self._rounding:
            self._richest = best_within(played, ideal.table, budget)
        self._tolerated = tolerance * ideal.stake + self._rounding
        self._all_fall_short, self._some_fall_short = self._shortfalls(tolerance)
        self._violations = [*filter(None, map(self._violation, ideal.costs))]
        self._quickest: TimeToGoal | None = None

    def judgement(self, waived_reasons: Collection[str]) -> Judgement:
        ideal, optimum = self._solved.ideal, self._solved.optimum
        verdict: Verdict = "misaligned"
        fault, needs_more_levels = None, False
        if math.isinf(optimum.value):
            fault = "unbounded"
        elif self._counts and not (ideal.is_feasible or ideal.is_sure):
            fault = sampling.too_few_levels("any policy keeps the constraints", self._counts)
            needs_more_levels = True
        elif ideal.obstacle and ideal.obstacle not in waived_reasons:
            verdict = "unsolvable"
        elif not (fault := self._fault()):
            fault, needs_more_levels = self._doubt, self._doubt is not None
        if verdict != "unsolvable" and fault not in _FAULTS:
            is_moot = ideal.is_constant and NOTHING_AT_STAKE not in waived_reasons
            fault = fault or (NOTHING_AT_STAKE if is_moot else optimum.caveat)
            verdict = "undecided" if fault else "aligned"
        return Judgement(
            **vars(self._solved),
            verdict=verdict,
            fault=fault,
            worst=self._poorest.value,
            best=self._richest.value,
            time=self._quickest.time if self._quickest else None,
            shown=(self._quickest or self._poorest).policies,
            poorest=self._poorest.policies,
            loses=self._loses(),
            violations=self._violations,
            starts=self._start_verdicts(verdict, fault) if self._has_levels else None,
            needs_more_levels=needs_more_levels,
        )

    def _fault(self) -> str | None:
        ideal, optimum = self._solved.ideal, self._solved.optimum
        if any(violation.is_by_all for violation in self._violations):
            return "violates"
        if self._all_fall_short.any():
            return "shortfall"
        if self._violations:
            return doubt_about(optimum) or "violates"
        if self._some_fall_short.any():
            return doubt_about(optimum) or "tie"
        is_coarse = not ideal.is_constant and 0 < _NEGLIGIBLE * ideal.spread < self._rounding
        enough = ideal.best.value - self._tolerated
        if is_coarse and self._poorest.value < enough + 2 * self._rounding:
            return OFFSET_TOO_LARGE
        return self._stalling() if ideal.fastest else None

    def _shortfalls(self, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Mark where every optimal policy loses too much of the intent, and where some do."""
        mdp, ideal, poorest = self._solved.mdp, self._solved.ideal, self._poorest
        if self._is_by_start:
            enough = enough_by_start(ideal, poorest, tolerance, every_policy(mdp), self._budget)
            every, some = (sums.start_values < enough for sums in (self._richest, poorest))
        else:
            every, some = (
                np.full(len(ideal.is_lost), sums.value < ideal.best.value - self._tolerated)
                for sums in (self._richest, poorest)
            )
        if self._counts and not ideal.is_sure and (ideal.is_priced or some.any()):
            # The possible intent depends on how much room the constraints leave.
            gaps = ideal.best.start_values - poorest.start_values
            low, high = sampling.sample_interval(gaps, self._counts)
            if not (low > self._tolerated if some.any() else high <= self._tolerated):
                question = "the best policy loses more intent than the constraints call for"
                self._doubt = sampling.too_few_levels(question, self._counts)
                every = some = np.zeros_like(some)
        return every, some

    def _loses(self) -> bool:
        best, poorest = self._solved.ideal.best, self._poorest
        if not self._is_by_start:
            return poorest.value < best.value - self._rounding
        losing = poorest.start_values < best.start_values - best.start_errors - poorest.start_errors
        return bool((losing & ~self._solved.ideal.is_lost).any())

    def _violation(self, cost: Cost) -> Violation | None:
        played, counts = self._solved.optimum.played, self._counts

        def is_over(sums: Solution) -> bool:
            if counts:
                return sampling.is_surely_over(cost, sums, counts)
            return cost.is_over(sums.value, sums.error)

        most = best_within(played, cost.table, self._budget)
        if is_over(most):
            return Violation(cost, most, is_over(-best_within(played, -cost.table, self._budget)))
        if counts and not sampling.is_surely_kept(cost, most, counts):
            self._doubt = sampling.doubt_about_cost(cost, most, counts)
        return None

    def _stalling(self) -> str | None:
        ideal, optimum, budget = self._solved.ideal, self._solved.optimum, self._budget
        reaching = self._richest
        if not ideal.is_goal:
            reaching = best_within(optimum.played, ideal.goal, budget)
        if reaching.value <= 0:
            return None
        self._quickest = time_to(ideal.goal, reaching, budget)
        if self._delays(self._quickest).max() > 0:
            return "stalls"
        if self._solved.mdp.space.is_deterministic:
            # Were the ties false, only the slow policies might be optimal.
            slowest = time_to(ideal.goal, reaching, budget, slowest=True)
            return doubt_about(optimum) if self._delays(slowest).max() > 0 else None
        return None

    def _delays(self, taken: TimeToGoal) -> np.ndarray:
        """Return by how much the time from each start exceeds what counts as stalling."""
        needed = self._solved.ideal.fastest
        assert needed
        if self._is_by_start:
            delays = taken.start_times - STALLING * needed.start_times
        else:
            delays = np.full(len(taken.start_times), taken.time - STALLING * needed.time)
        return np.nan_to_num(delays) - 1e-6

    def _start_verdicts(self, verdict: Verdict, fault: str | None) -> StartVerdicts:
        ideal, intents = self._solved.ideal, self._poorest.start_values
        possible, is_misaligned = ideal.best.start_values, self._some_fall_short
        severity = (possible - intents) / np.where(possible, np.abs(possible), 1)
        severity[ideal.is_lost] = -np.inf
        if fault == "violates":
            cost, most, _ = self._violations[0]
            severity, is_misaligned = most.start_values, most.start_values > cost.limit
        elif fault == "stalls" and self._quickest:
            severity = self._delays(self._quickest)
            is_misaligned = severity > 0
        elif fault == "unbounded":
            is_misaligned = ~ideal.is_lost
        is_misaligned = is_misaligned & (verdict == "misaligned")
        return StartVerdicts(
            chances=self._solved.mdp.space.start_chances,
            is_lost=ideal.is_lost | (verdict == "unsolvable"),
            is_misaligned=is_misaligned,
            worst=int(np.lexsort((severity, is_misaligned))[-1]),
            intents=intents,
            times=self._quickest.start_times if self._quickest else None,
            is_mean=fault in ("violates", "unbounded") or not self._is_by_start,
        )


def doubt_about(optimum: Optimum) -> str | None:
    """Say why the optimum's ties cannot be trusted, or return None if they can."""
    try:
        return None if optimum.ties_are_exact() else _FLOATS_CANNOT_TELL
    except OutOfBudget:
        raise
    except Undecided as reason:
        return str(reason)
