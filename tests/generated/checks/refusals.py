"""The reasons for which an interface may refuse a case, and what makes each of them true."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from generated.cases import Case, with_reward
from generated.styles.reports import INFOS
from generated.worlds import State


class Refusal(Exception):
    """An interface gave no answer. The message is its own."""


class Reason(NamedTuple):
    name: str
    pattern: str  # in the message
    is_true: Callable[[Case], bool]


REASONS = [
    Reason(
        "every policy gets the same intent",
        "every policy gets the same intent",
        lambda case: "undecided" in case.verdicts,
    ),
    Reason(
        "the vector cannot reset one copy at a user's ending",
        "must reset one copy at a time",
        lambda case: bool(case.problem.endings) and case.style.vector.startswith("by hand"),
    ),
    Reason(
        "no trial episode reached the environment's own limit",
        "trial episodes was truncated, so it needs max_steps",
        lambda case: "max_steps" not in case.task_options() and _seldom_times_out(case),
    ),
    Reason(
        "a mean over sampled levels is too near a bound",
        "is too small to tell whether",
        lambda case: case.style.reset_draw == "normal" and bool(case.problem.constraints),
    ),
    Reason(
        "an ending reads a `success` that a whole episode did not report",
        "unknown fact 'success'.*report it on every step",
        lambda case: (
            "success" in INFOS[case.style.info].rare
            and "success" in case.problem.endings.get("success", "")
        ),
    ),
    Reason(
        "a state truncates the episode, and the learner would bootstrap there",
        "reports `truncated` in some states",
        lambda case: case.world.truncates_by_state and case.problem.rule == "bootstrap",
    ),
    Reason(
        "trials missed the environment's own limit, so the count of steps is in the state",
        "reports `truncated` in some states",
        lambda case: (
            "max_steps" not in case.task_options()
            and case.problem.rule == "bootstrap"
            and _seldom_times_out(case)
        ),
    ),
    Reason(
        "rounded probabilities hide that a good and a bad policy tie",
        "cannot show that they tie",
        lambda case: case.answer.worst < case.answer.best,
    ),
    Reason(
        "the task is unsolvable",
        "No reward can teach this task",
        lambda case: case.verdict == "unsolvable",
    ),
    Reason(
        "the intent is misaligned as a reward, and no candidate passed the audit",
        "The audit rejected the intent itself",
        lambda case: with_reward(case, case.problem.intent).verdict == "misaligned",
    ),
    Reason(
        "the fuel is a clock of the state's own",
        "states hold the time",
        lambda case: case.world.fuel > 0 and case.problem.rule == "bootstrap",
    ),
    Reason(
        "a history is read for a truncation that also depends on the state",
        "holds the episode's history",
        lambda case: (
            case.style.counter == "history"
            and case.style.limit.startswith("own")
            and case.world.truncates_by_state
        ),
    ),
]


def _seldom_times_out(case: Case) -> bool:
    """Tell whether the limit is undeclared, and under 1% of random episodes reach it."""
    world, alive = case.world, case.world.first_states()
    for _ in range(world.limit):
        following = defaultdict[State, float](float)
        for state, action, luck in product(alive, world.actions, range(len(world.luck))):
            after, _, terminated, _ = world.step(state, action, luck)
            if not terminated:
                following[after] += alive[state] * world.luck[luck] / len(world.actions)
        alive = following
    # A vector that is written by hand shows nothing of its copies' wrappers.
    is_undeclared = case.style.limit.startswith("own") or case.style.vector.startswith("by hand")
    return is_undeclared and sum(alive.values()) < 0.01


def true_reason(case: Case, message: str) -> str | None:
    reasons = (reason for reason in REASONS if re.search(reason.pattern, message))
    return next((reason.name for reason in reasons if reason.is_true(case)), None)
