"""Rewrites a formula that changes over training as the fixed formula of one moment."""

from collections.abc import Callable

from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import Reads, constant, operator_of
from rewardlab.rewards.schedules import Schedule
from rewardlab.rewards.tree import Apply, Expression, Number, Parameter, number, rewrite
from rewardlab.rewards.weights import weights_of

PROGRESS = "_progress"  # the parameter that stands for the share of training that is done


def at_start(formula: Formula) -> Formula:
    return _frozen(formula, 0.0, lambda schedule, arguments: arguments[0])


def at_end(formula: Formula, success: float) -> Formula:
    """Return the formula at the end of training, once the success rate has reached `success`."""
    return _frozen(formula, success, lambda schedule, arguments: arguments[schedule.last])


def over_training(formula: Formula, success: float) -> Formula:
    """Return the formula in terms of the parameter PROGRESS, which can then be scanned."""
    progress = Parameter(0.0, PROGRESS)
    return _frozen(formula, success, lambda schedule, each: schedule.expand(progress, *each))


def at_progress(formula: Formula, progress: float, success: float) -> Formula:
    """Return the formula with each schedule replaced by its value at this share of training."""

    def value(schedule: Schedule, arguments: tuple[Expression, ...]) -> Expression:
        return number(constant(schedule.expand(Number(progress), *arguments)) or 0.0, 12)

    return _frozen(formula, success, value)


def without_bonuses(formula: Formula) -> Formula:
    """Put 0 for curiosity and for refunds, and drop the terms that this leaves empty."""
    kept = []
    for summand in formula.summands:
        rest = rewrite(
            summand, lambda node: Number(0) if Reads.HISTORY in operator_of(node).reads else None
        )
        if rest == summand or weights_of([rest], 1):
            kept.append(rest)
    return formula.with_summands(kept or [Number(0)])


def _frozen(
    formula: Formula,
    success: float,
    timed: Callable[[Schedule, tuple[Expression, ...]], Expression],
) -> Formula:
    def change(node: Expression) -> Expression | None:
        if not (isinstance(node, Apply) and (schedule := operator_of(node).schedule)):
            return None
        if Reads.PROGRESS in operator_of(node).reads:
            return timed(schedule, node.arguments)
        before, after, threshold = node.arguments
        return after if success >= (constant(threshold) or 0) else before

    return formula.rewritten(change)
