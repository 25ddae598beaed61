"""Audits a reward that changes over training, by reducing it to fixed rewards."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from rewardlab.analysis.audit import NEEDS_MEMORY, AuditRequest, audit_fixed_reward
from rewardlab.analysis.explain.wording import share
from rewardlab.analysis.goalposts import goalposts_of
from rewardlab.analysis.result_parts import IntentRange, PhaseVerdict, ScheduleAudit
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.freezing import (
    PROGRESS,
    at_end,
    at_progress,
    at_start,
    over_training,
    without_bonuses,
)
from rewardlab.rewards.operators import Reads, calls_reading, operator_of
from rewardlab.rewards.weights import weights_of

# An agent needs time to unlearn, so a schedule must be aligned from this share of training on.
_LAST_FIFTH = 0.8
_PROBES = (_LAST_FIFTH, 0.85, 0.9, 0.95, 0.99)
_JUST_BEFORE = 1e-6


def audit_reward(request: AuditRequest) -> Audit:
    """Audit any reward. An aligned one gets an outlook, if the request has a pilot."""
    found = _verdict_on(request)
    posts = goalposts_of(found, request.task, request.intent)
    if found.verdict != "aligned" or not request.pilot or posts is None:
        return found
    # What the audit knows of random play is about the reward at the end of training.
    posts = posts._replace(learnability=None if found.course else found.learnability)
    outlook = NEEDS_MEMORY if found.finding("needs-memory") else request.pilot(request.spec, posts)
    return found.model_copy(update={"outlook": outlook})


def _verdict_on(request: AuditRequest) -> Audit:
    spec = request.spec
    if not spec.formula.reads & Reads.TRAINING:
        return audit_fixed_reward(request)
    # What is left of the formula must be solved under the rule that training has.
    request = replace(request, spec=replace(spec, time_limit=spec.objective.rule))
    if spec.formula.reads & (Reads.PROGRESS | Reads.SUCCESS_RATE):
        return _audit_schedule(request, spec.formula)
    return _audit_beside_bonuses(request, spec.formula, advises=True)


def _audit_schedule(request: AuditRequest, formula: Formula) -> Audit:
    success, notes = _last_switch(request)
    first, last = at_start(formula), at_end(formula, success)
    scanning, is_timed = _only_verdict(request), Reads.PROGRESS in formula.reads
    if is_timed:
        scanning = replace(scanning, over_time=over_training(without_bonuses(formula), success))
    start = _audit_beside_bonuses(scanning, first)
    end = _audit_beside_bonuses(request, last, advises=True)
    course = ScheduleAudit(
        start=PhaseVerdict(reward=first.text, verdict=start.verdict, message=start.message),
        end=PhaseVerdict(reward=last.text, verdict=end.verdict, message=end.message),
        timeline=start.timeline and start.timeline.since(_settled_from(request, success)),
        threshold=success or None,
    )
    message = f"at the end of training, {end.message}. {_when(course)}"
    if is_timed and end.verdict in ("aligned", "undecided"):
        for progress, late in _late_rewards(request, course, success):
            verdict = _audit_beside_bonuses(_only_verdict(request), late).verdict
            if verdict not in ("aligned", end.verdict):
                end = _audit_beside_bonuses(request, late)
                message = (
                    f"at {share(progress)} of training, {end.message}. The reward must be aligned "
                    "for the whole last fifth of training, so let its schedule end sooner"
                )
                if verdict != "undecided":
                    break
    changes = {"message": message, "course": course, "notes": notes + end.notes}
    return end.model_copy(update=changes)


def _late_rewards(
    request: AuditRequest, course: ScheduleAudit, success: float
) -> Iterator[tuple[float, Formula]]:
    """Yield the distinct rewards of the last fifth of training, each with its first moment."""
    formula, limit = request.spec.formula, request.task.max_steps
    turns = formula.turning_points(Reads.PROGRESS)
    moments = {point + side for point in turns for side in (-_JUST_BEFORE, 0)}
    aligned = course.timeline.aligned if course.timeline else []
    moments |= {(earlier[1] + later[0]) / 2 for earlier, later in pairwise(aligned)}
    seen = [weights_of(at_end(formula, success).summands, limit)]
    for progress in sorted(each for each in {*_PROBES, *moments} if _LAST_FIFTH <= each < 1):
        late = at_progress(formula, progress, success)
        if (parts := weights_of(late.summands, limit)) not in seen:
            seen.append(parts)
            yield progress, late


def _last_switch(request: AuditRequest) -> tuple[float, list[str]]:
    """Return the highest threshold of success that the reward before it lets an agent reach."""
    success, formula = 0.0, request.spec.formula
    for threshold in formula.turning_points(Reads.SUCCESS_RATE):
        waiting = _audit_beside_bonuses(_only_verdict(request), at_end(formula, success))
        reached = (waiting.success and waiting.success.worst) or 0.0
        if (levels := waiting.coverage and waiting.coverage.levels) and not levels.are_pooled:
            reached *= 1 - levels.unsolvable  # it was the rate on a level that can be won
        if waiting.verdict != "aligned" and reached < threshold:
            note = f"The reward may never switch, as success may stay below {share(threshold)}."
            return success, [note]
        success = threshold
    return success, []


def _settled_from(request: AuditRequest, success: float) -> float:
    """Return the share of training after which no bonus is paid, to a hundredth.

    It may be over 1.
    """
    formula = over_training(request.spec.formula, success)
    paying = (
        n
        for n in range(100, -1, -1)
        if _unsettling(request, formula.with_parameter(PROGRESS, n / 100))
    )
    return (next(paying, -1) + 1) / 100


def _when(course: ScheduleAudit) -> str:
    words = f"At the start the reward is {course.start.verdict}"
    conditions = []
    if course.timeline and (onset := course.timeline.aligned_from):
        conditions.append(f"from {onset:.0%} of training{course.timeline.reservation}")
    if course.threshold and course.start.verdict != "aligned":
        conditions.append(f"once success has reached {share(course.threshold)}")
    if course.end.verdict != "aligned" or not conditions:
        return words
    return f"{words}. It stays aligned {' and '.join(conditions)}"


def _only_verdict(request: AuditRequest) -> AuditRequest:
    options = request.options.model_copy(update={"scan": {}, "repair": False})
    return replace(request, options=options, other_reward=None, causes=False, search=None)


def _unsettling(request: AuditRequest, formula: Formula) -> list[str]:
    """Return the operators that leave a formula without a fixed optimum."""
    is_deadline = request.spec.time_limit == "deadline"
    return sorted(
        call.operation
        for part in weights_of(formula.summands, request.task.max_steps)
        if not (is_deadline and operator_of(part).telescopes)
        for call in calls_reading(part, Reads.HISTORY)
    )


def _remedy(operator: str) -> str:
    if operator == "refund":
        return "add refund() as a term of its own, and keep the time limit a deadline"
    return f"fade the bonus out early, as in linear(1, 0, 0.5) * {operator}(), or refund() it"


def _audit_beside_bonuses(request: AuditRequest, formula: Formula, advises: bool = False) -> Audit:
    """Audit a reward that has no schedule, and may have curiosity or refunds."""
    has_bonuses = Reads.HISTORY in formula.reads
    lasting = without_bonuses(formula) if has_bonuses else formula
    rest = replace(request, spec=replace(request.spec, formula=lasting))
    if not (culprits := _unsettling(request, formula)):
        found = audit_fixed_reward(rest)
        if not has_bonuses:
            return found
        note = (
            "The audit leaves out bonuses that are refunded or have a weight of 0, as they "
            "change no optimum."
        )
        return found.model_copy(update={"notes": [note, *found.notes]})
    reason = f"{culprits[0]}() depends on the agent's history, so the reward has no fixed optimum"
    advice = f". To get a verdict, {_remedy(culprits[0])}" if advises else ""
    try:
        found = audit_fixed_reward(_only_verdict(rest))
    except InputError:  # as where it divides by a bonus
        return Audit(verdict="undecided", message=reason + advice)
    return Audit(
        verdict="undecided",
        message=f"{reason}; {lasting.text!r} alone is {found.verdict}{advice}",
        coverage=found.coverage,
        intent=IntentRange(possible=found.intent.possible),
        stake=found.stake,
        success=found.success and found.success.model_copy(update={"worst": None}),
        timeline=found.timeline,
    )
