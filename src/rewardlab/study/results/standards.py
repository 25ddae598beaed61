"""Finds the standard by which a task's designs are judged: the best possible, and "solved"."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rewardlab.analysis.results import Audit
from rewardlab.core.usercode import is_reference
from rewardlab.learn.episodes import Score
from rewardlab.rewards.parsing import names_in
from rewardlab.study.results.solving import SOLVED_SHARE, SolvedRule, Target, pooled
from rewardlab.study.results.statistics import share
from rewardlab.study.results.trained_design import TrainedDesign
from rewardlab.study.storage.evidence import Evidence

_ENDINGS = ("success", "failure", "terminated", "timeout", "native")


class Standard(NamedTuple):
    possible: float | None
    stake: float | None
    target: Target | None  # for the intent, if its optimum is known
    rule: SolvedRule | None  # None with no goal, or if no count of solved seeds would be true


def standard_for(designs: Sequence[TrainedDesign], evidence: Sequence[Evidence]) -> Standard:
    """Return the one standard of a task's designs, from the audit that covered most levels."""
    widest = max(evidence, key=lambda gathered: _levels_solved(gathered.audit))
    audit, leader = widest.audit, max(designs, key=lambda design: fmean(design.final("intent")))
    target = _intent_target(leader, widest)
    if leader.median("success") is None:
        rule = None
    elif target:
        rule = SolvedRule.of(target, _best_success(audit))
    else:
        rule = _rule_without_an_optimum(designs, widest)
    if rule and not is_lost(audit):
        near = [score for design in designs for score in design.last_scores if rule.is_near(score)]
        rule = rule if all(rule.can_tell(score.episodes) for score in near) else None
    return Standard(audit.mean_possible, audit.mean_stake, target, rule)


def is_lost(audit: Audit) -> bool:
    """Tell whether no level can be won. Release 0.8 said `unsolvable` if one could not."""
    return audit.verdict == "unsolvable" and audit.unsolvable_share == 1


def _levels_solved(audit: Audit) -> int:
    levels = audit.coverage and audit.coverage.levels
    return 0 if audit.mean_possible is None else len(levels.seeds) if levels else 1


def _intent_target(leader: TrainedDesign, evidence: Evidence) -> Target | None:
    """The best design stands in for an optimal policy, where the variance of that is needed."""
    audit, random, coverage = evidence.audit, evidence.random_intent, evidence.audit.coverage
    if (possible := audit.mean_possible) is None:
        return None
    if coverage and coverage.intent_is_goal:
        return Target.rate(possible, audit.possible_error, random)
    variance = 0.0
    if coverage and coverage.has_chance:
        variance = fmean(stats.intent_sd**2 for stats in leader.training_stats.values())
    stake = abs(possible) if audit.mean_stake is None else audit.mean_stake
    return Target(possible, stake, math.sqrt(variance), audit.possible_error, random)


def _best_success(audit: Audit) -> float | None:
    """Return how often the intent's best policy succeeds, if that is known."""
    rates, levels = audit.success, audit.coverage and audit.coverage.levels
    if audit.mean_success is None and levels and rates and not rates.is_given_up:
        # Release 0.8 stored the rates of only the worst level, which may be a lost one.
        return (1 - levels.unsolvable) * (rates.intended or 1.0)
    return audit.mean_success


def _rule_without_an_optimum(
    designs: Sequence[TrainedDesign], evidence: Evidence
) -> SolvedRule | None:
    """Judge by success alone, where the unknown optimum cannot change the answer.

    That is so if some policy succeeds nearly always, or if no agent beats an untrained one.
    """
    if any(map(_asks_for_more_than_success, designs)):
        return None
    untrained = pooled([scores[0] for design in designs for scores in design.evaluations.values()])
    rates = [rate for design in designs for rate in design.final("success")]
    rates += [means.get("success", 0) for means in evidence.references.policies.values()]
    if all(design.curves("intent") == design.curves("success") for design in designs):
        rates += [policy.intent for policy in evidence.audit.candidates]
    if max(rates) >= SOLVED_SHARE:
        return SolvedRule(None, Target.rate(max(rates), random=untrained.success))
    if any(_succeeds_more(pooled(design.last_scores), untrained) for design in designs):
        return None
    return SolvedRule(None, Target.rate(1.0))


def _succeeds_more(score: Score, other: Score) -> bool:
    """Tell whether the 95% intervals of the two success rates lie apart."""
    higher, lower = (
        share(round((one.success or 0) * one.episodes), one.episodes).interval
        for one in (score, other)
    )
    return bool(higher and lower and higher[0] > lower[1])


def _asks_for_more_than_success(design: TrainedDesign) -> bool:
    intent = design.run.intent
    if is_reference(intent.formula):
        return design.curves("intent") != design.curves("success")
    defined = design.run.facts.formulas if design.run.facts else {}
    named = {name: text for name, text in defined.items() if name not in _ENDINGS}
    return bool(names_in(intent.formula, named) - {*_ENDINGS, *map(str.lower, intent.parameters)})
