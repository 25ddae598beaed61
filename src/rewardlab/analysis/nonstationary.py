"""The audit of a reward that changes over training: by a schedule, or through curiosity."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from rewardlab.analysis.audit import Brief, audit_fixed
from rewardlab.analysis.explain.wording import share
from rewardlab.analysis.result_parts import Course, IntentRange, Moment
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError
from rewardlab.rewards.expressions import Apply, operations_in
from rewardlab.rewards.formula import BONUSES, Formula, parse_formula
from rewardlab.rewards.moments import at_moment, at_progress, turning_points, without_bonuses
from rewardlab.rewards.schedules import PROGRESS
from rewardlab.rewards.weights import Weights, weights_of

# An agent needs time to unlearn, so a schedule must be aligned from this share of training on.
_LAST_FIFTH = 0.8
_PROBES = (_LAST_FIFTH, 0.85, 0.9, 0.95, 0.99)
_JUST = 1e-6


def audit(brief: Brief) -> Audit:
    formula, proposal = brief.proposal.formula(brief.task), brief.proposal
    if not formula.changing:
        return audit_fixed(brief)
    # What is left of the formula must be solved under the rule that training has.
    proposal = replace(proposal, time_limit=proposal.objective(formula).rule)
    brief = replace(brief, proposal=proposal)
    if formula.is_scheduled:
        return _audit_schedule(brief, formula)
    return _audit_beside_bonuses(brief, proposal.reward)


def _audit_schedule(brief: Brief, formula: Formula) -> Audit:
    reward, parameters = brief.proposal.reward, brief.proposal.parameters
    success, notes = _last_switch(brief, formula.thresholds)
    first, last = (
        at_moment(reward, parameters, False, 0.0),
        at_moment(reward, parameters, True, success),
    )
    over_time, scanning = at_moment(reward, parameters, None, success), _only_verdict(brief)
    is_timed = PROGRESS in formula.operations
    if is_timed:
        lasting = without_bonuses(reward, brief.task, parameters)
        scanning = replace(scanning, over_time=at_moment(lasting, parameters, None, success))
    start, end = _audit_beside_bonuses(scanning, first), _audit_beside_bonuses(brief, last)
    course = Course(
        start=Moment(reward=first, verdict=start.verdict, message=start.message),
        end=Moment(reward=last, verdict=end.verdict, message=end.message),
        timeline=start.timeline and start.timeline.since(_settled_from(brief, over_time)),
        threshold=success or None,
    )
    message = f"{end.message} {_when(course)}"
    if is_timed and end.verdict in ("aligned", "undecided"):
        for progress, text in _late_rewards(brief, course, success):
            verdict = _audit_beside_bonuses(_only_verdict(brief), text).verdict
            if verdict not in ("aligned", end.verdict):
                end = _audit_beside_bonuses(brief, text)
                message = (
                    f"at {share(progress)} of training, {end.message}. "
                    "A schedule must be aligned for the whole last fifth, so let it end sooner"
                )
                if verdict != "undecided":
                    break
    changes = {"message": message, "course": course, "notes": notes + end.notes}
    return end.model_copy(update=changes)


def _late_rewards(brief: Brief, course: Course, success: float) -> Iterator[tuple[float, str]]:
    """The distinct rewards of the last fifth of training, each with its first moment."""
    reward, parameters = brief.proposal.reward, brief.proposal.parameters
    moments = {point + side for point in turning_points(reward, parameters) for side in (-_JUST, 0)}
    aligned = course.timeline.aligned if course.timeline else []
    moments |= {(earlier[1] + later[0]) / 2 for earlier, later in pairwise(aligned)}
    seen = [_parts(brief, course.end.reward)]
    for progress in sorted(each for each in {*_PROBES, *moments} if _LAST_FIFTH <= each < 1):
        text = at_progress(reward, parameters, progress, success)
        if (parts := _parts(brief, text)) not in seen:
            seen.append(parts)
            yield progress, text


def _last_switch(brief: Brief, thresholds: Sequence[float]) -> tuple[float, list[str]]:
    """The highest threshold of success that the reward before it does not stand in the way of."""
    success, proposal = 0.0, brief.proposal
    for threshold in thresholds:
        text = at_moment(proposal.reward, proposal.parameters, True, success)
        waiting = _audit_beside_bonuses(_only_verdict(brief), text)
        reached = waiting.success.worst if waiting.success else None
        if waiting.verdict != "aligned" and (reached or 0) < threshold:
            return success, [f"It may never reach {share(threshold)} success, and never switch."]
        success = threshold
    return success, []


def _settled_from(brief: Brief, over_time: str) -> float:
    """The share of training after which no bonus is paid, to a hundredth. It may be over 1."""
    paying = (n for n in range(100, -1, -1) if _unsettling(_at(brief, n / 100), over_time))
    return (next(paying, -1) + 1) / 100


def _when(course: Course) -> str:
    words = f"at the end of training; at the start it is {course.start.verdict}"
    conditions = []
    if course.timeline and (onset := course.timeline.aligned_from):
        conditions.append(f"from {onset:.0%} of training{course.timeline.reservation}")
    if course.threshold and course.start.verdict != "aligned":
        conditions.append(f"once success has reached {share(course.threshold)}")
    if course.end.verdict != "aligned" or not conditions:
        return words
    return f"{words}, and it stays aligned {' and '.join(conditions)}"


def _at(brief: Brief, progress: float) -> Brief:
    return replace(brief, proposal=brief.proposal.setting(PROGRESS, progress))


def _only_verdict(brief: Brief) -> Brief:
    return replace(brief, scans={}, other_reward=None, causes=False, repair=False)


def _parts(brief: Brief, text: str) -> Weights:
    formula = parse_formula(text, brief.task, brief.proposal.parameters)
    return weights_of((term.expression for term in formula.terms), brief.task.max_steps)


def _unsettling(brief: Brief, text: str) -> list[str]:
    """The functions that leave a formula without a fixed optimum."""
    is_deadline = brief.proposal.time_limit == "deadline"
    return sorted(
        name
        for part in _parts(brief, text)
        if not (is_deadline and isinstance(part, Apply) and part.operation == "refund")
        for name in operations_in(part) & {*BONUSES, "refund"}
    )


def _audit_beside_bonuses(brief: Brief, text: str) -> Audit:
    """`text` has no schedule."""
    task, parameters = brief.task, brief.proposal.parameters
    has_bonuses = bool(parse_formula(text, task, parameters).changing)
    lasting = without_bonuses(text, task, parameters) if has_bonuses else text
    rest = replace(brief, proposal=replace(brief.proposal, reward=lasting))
    if not (culprits := _unsettling(brief, text)):
        found = audit_fixed(rest)
        note = "Bonuses that are refunded or have no weight are left out: they change no optimum."
        return found.model_copy(update={"notes": [note] * has_bonuses + found.notes})
    reason = f"{culprits[0]}() depends on what has gone before, so there is no fixed optimum"
    try:
        found = audit_fixed(_only_verdict(rest))
    except InputError:  # as where it divides by a bonus
        return Audit(verdict="undecided", message=reason)
    return Audit(
        verdict="undecided",
        message=f"{reason}; {lasting!r} alone is {found.verdict}",
        coverage=found.coverage,
        intent=IntentRange(possible=found.intent.possible),
        stake=found.stake,
        success=found.success and found.success.model_copy(update={"worst": None}),
        timeline=found.timeline,
    )
