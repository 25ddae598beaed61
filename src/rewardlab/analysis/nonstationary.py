"""Audits a reward that changes over training, by reducing it to fixed rewards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from rewardlab.analysis.audit import AuditRequest, audit_fixed_reward
from rewardlab.analysis.explain.wording import share
from rewardlab.analysis.result_parts import IntentRange, PhaseVerdict, ScheduleAudit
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
_JUST_BEFORE = 1e-6


def audit(request: AuditRequest) -> Audit:
    formula, spec = request.spec.formula(request.task), request.spec
    if not formula.changing:
        return audit_fixed_reward(request)
    # What is left of the formula must be solved under the rule that training has.
    spec = replace(spec, time_limit=spec.objective(formula).rule)
    request = replace(request, spec=spec)
    if formula.is_scheduled:
        return _audit_schedule(request, formula)
    return _audit_beside_bonuses(request, spec.reward)


def _audit_schedule(request: AuditRequest, formula: Formula) -> Audit:
    reward, parameters = request.spec.reward, request.spec.parameters
    success, notes = _last_switch(request, formula.thresholds)
    first, last = (
        at_moment(reward, parameters, False, 0.0),
        at_moment(reward, parameters, True, success),
    )
    over_time, scanning = at_moment(reward, parameters, None, success), _only_verdict(request)
    is_timed = PROGRESS in formula.operations
    if is_timed:
        lasting = without_bonuses(reward, request.task, parameters)
        scanning = replace(scanning, over_time=at_moment(lasting, parameters, None, success))
    start, end = _audit_beside_bonuses(scanning, first), _audit_beside_bonuses(request, last)
    course = ScheduleAudit(
        start=PhaseVerdict(reward=first, verdict=start.verdict, message=start.message),
        end=PhaseVerdict(reward=last, verdict=end.verdict, message=end.message),
        timeline=start.timeline and start.timeline.since(_settled_from(request, over_time)),
        threshold=success or None,
    )
    message = f"{end.message} {_when(course)}"
    if is_timed and end.verdict in ("aligned", "undecided"):
        for progress, text in _late_rewards(request, course, success):
            verdict = _audit_beside_bonuses(_only_verdict(request), text).verdict
            if verdict not in ("aligned", end.verdict):
                end = _audit_beside_bonuses(request, text)
                message = (
                    f"at {share(progress)} of training, {end.message}. "
                    "A schedule must be aligned for the whole last fifth, so let it end sooner"
                )
                if verdict != "undecided":
                    break
    changes = {"message": message, "course": course, "notes": notes + end.notes}
    return end.model_copy(update=changes)


def _late_rewards(
    request: AuditRequest, course: ScheduleAudit, success: float
) -> Iterator[tuple[float, str]]:
    """Return the distinct rewards of the last fifth of training, each with its first moment."""
    reward, parameters = request.spec.reward, request.spec.parameters
    moments = {
        point + side for point in turning_points(reward, parameters) for side in (-_JUST_BEFORE, 0)
    }
    aligned = course.timeline.aligned if course.timeline else []
    moments |= {(earlier[1] + later[0]) / 2 for earlier, later in pairwise(aligned)}
    seen = [_parts(request, course.end.reward)]
    for progress in sorted(each for each in {*_PROBES, *moments} if _LAST_FIFTH <= each < 1):
        text = at_progress(reward, parameters, progress, success)
        if (parts := _parts(request, text)) not in seen:
            seen.append(parts)
            yield progress, text


def _last_switch(request: AuditRequest, thresholds: Sequence[float]) -> tuple[float, list[str]]:
    """Return the highest threshold of success that the reward before it lets an agent reach."""
    success, spec = 0.0, request.spec
    for threshold in thresholds:
        text = at_moment(spec.reward, spec.parameters, True, success)
        waiting = _audit_beside_bonuses(_only_verdict(request), text)
        reached = waiting.success.worst if waiting.success else None
        if waiting.verdict != "aligned" and (reached or 0) < threshold:
            return success, [f"It may never reach {share(threshold)} success, and never switch."]
        success = threshold
    return success, []


def _settled_from(request: AuditRequest, over_time: str) -> float:
    """Return the share of training after which no bonus is paid, to a hundredth.

    It may be over 1.
    """
    paying = (n for n in range(100, -1, -1) if _unsettling(_at(request, n / 100), over_time))
    return (next(paying, -1) + 1) / 100


def _when(course: ScheduleAudit) -> str:
    words = f"at the end of training; at the start it is {course.start.verdict}"
    conditions = []
    if course.timeline and (onset := course.timeline.aligned_from):
        conditions.append(f"from {onset:.0%} of training{course.timeline.reservation}")
    if course.threshold and course.start.verdict != "aligned":
        conditions.append(f"once success has reached {share(course.threshold)}")
    if course.end.verdict != "aligned" or not conditions:
        return words
    return f"{words}, and it stays aligned {' and '.join(conditions)}"


def _at(request: AuditRequest, progress: float) -> AuditRequest:
    return replace(request, spec=request.spec.setting(PROGRESS, progress))


def _only_verdict(request: AuditRequest) -> AuditRequest:
    return replace(request, scans={}, other_reward=None, causes=False, repair=False)


def _parts(request: AuditRequest, text: str) -> Weights:
    formula = parse_formula(text, request.task, request.spec.parameters)
    return weights_of((term.expression for term in formula.terms), request.task.max_steps)


def _unsettling(request: AuditRequest, text: str) -> list[str]:
    """Return the functions that leave a formula without a fixed optimum."""
    is_deadline = request.spec.time_limit == "deadline"
    return sorted(
        name
        for part in _parts(request, text)
        if not (is_deadline and isinstance(part, Apply) and part.operation == "refund")
        for name in operations_in(part) & {*BONUSES, "refund"}
    )


def _audit_beside_bonuses(request: AuditRequest, text: str) -> Audit:
    """Audit a reward that has no schedule, and may have curiosity or refunds."""
    task, parameters = request.task, request.spec.parameters
    has_bonuses = bool(parse_formula(text, task, parameters).changing)
    lasting = without_bonuses(text, task, parameters) if has_bonuses else text
    rest = replace(request, spec=replace(request.spec, reward=lasting))
    if not (culprits := _unsettling(request, text)):
        found = audit_fixed_reward(rest)
        if not has_bonuses:
            return found
        note = "Bonuses that are refunded or have no weight are left out: they change no optimum."
        return found.model_copy(update={"notes": [note, *found.notes]})
    reason = f"{culprits[0]}() depends on what has gone before, so there is no fixed optimum"
    try:
        found = audit_fixed_reward(_only_verdict(rest))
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
