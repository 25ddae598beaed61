"""What a trial run of the learner is measured against."""

from collections.abc import Callable
from typing import NamedTuple

from rewardlab.analysis.result_parts import Learnability, Outlook
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import Formula
from rewardlab.tasks.task import Task


class Goalposts(NamedTuple):
    task: Task
    intent: Formula
    possible: float  # this and the next are means over the audited levels
    stake: float
    learnability: Learnability | None = None  # of the reward that is tried, if it is known
    success: float | None = None  # of the intent's best policy, as a mean over the levels
    possible_error: float = 0.0  # the standard error of `possible`
    has_chance: bool = False  # whether one deterministic policy can give different episodes


def goalposts_of(audit: Audit, task: Task, intent: Formula) -> Goalposts | None:
    """Return None if the audit has not found what is possible."""
    possible, stake, coverage = audit.mean_possible, audit.mean_stake, audit.coverage
    if possible is None or stake is None or coverage is None:
        return None
    return Goalposts(
        task,
        intent,
        possible,
        stake,
        None,
        audit.mean_success,
        audit.possible_error,
        coverage.has_chance,
    )


# The analysis knows no learner, so its caller supplies this.
Pilot = Callable[[RewardSpec, Goalposts], Outlook | None]
