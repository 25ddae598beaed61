"""What a trial run of the learner is measured against."""

from collections.abc import Callable
from typing import NamedTuple

from rewardlab.analysis.result_parts import Learnability, Outlook
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import Formula
from rewardlab.tasks.task import Task


class Goalposts(NamedTuple):
    task: Task
    intent: Formula
    possible: float  # this and the next are means over the audited levels
    stake: float
    learnability: Learnability | None = None  # of the reward that is tried, if it is known


# The analysis knows no learner, so its caller supplies this.
Pilot = Callable[[RewardSpec, Goalposts], Outlook | None]
