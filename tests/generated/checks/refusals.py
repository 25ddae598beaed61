"""The reasons for which an interface may refuse a case, and what makes each of them true."""

import re
from collections.abc import Callable
from typing import NamedTuple

from generated.cases import Case


class Refusal(Exception):
    """An interface gave no answer. The message is its own."""


class Reason(NamedTuple):
    name: str
    pattern: str  # in the message
    is_true: Callable[[Case], bool]


REASONS = [
    Reason(
        "every policy gets the same intent",
        "every policy reaches the goal equally often",
        lambda case: "undecided" in case.verdicts,
    ),
    Reason(
        "the vector cannot reset one copy at a user's ending",
        "must reset one copy at a time",
        lambda case: bool(case.problem.endings) and case.style.vector.startswith("by hand"),
    ),
]


def true_reason(case: Case, message: str) -> str | None:
    reasons = (reason for reason in REASONS if re.search(reason.pattern, message))
    return next((reason.name for reason in reasons if reason.is_true(case)), None)
