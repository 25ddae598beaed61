"""The parts of an audit's result. docs/reference/audit.md describes each field."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rewardlab.analysis.explain.wording import Ranges, counted
from rewardlab.rewards.time_limits import LimitRule

Verdict = Literal["aligned", "misaligned", "suspect", "unsolvable", "undecided"]
Ending = Literal["success", "terminated", "truncated", "timeout"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class IntentRange(_Part):
    possible: float | None = None
    worst: float | None = None
    best: float | None = None


class SuccessRates(_Part):
    """The chances of the task's own `success`."""

    possible: float
    intended: float  # the highest among the intent's own best policies
    worst: float | None = None  # the lowest among the reward's optimal policies

    @property
    def is_given_up(self) -> bool:
        """Whether the intent would rather fail a task that can be won."""
        return self.intended < self.possible / 2


class Payment(_Part):
    term: str
    discounted: float
    undiscounted: float


class Witness(_Part):
    """One episode, and what the reward paid along it."""

    actions: list[int]
    summary: str
    ending: Ending
    time: int
    intent: float
    discounted: float
    undiscounted: float
    terms: list[Payment]
    # For an animation of a grid: the first scenes, and the reward for the step into each.
    frames: list[tuple[Any, float]] = Field([], exclude=True, repr=False)


class PolicyScore(_Part):
    """A policy that a search has tried, with means and 95% intervals over the same episodes."""

    name: str
    paid: float  # the discounted return, without potentials
    paid_interval: list[float] | None
    intent: float
    intent_interval: list[float] | None


class Finding(_Part):
    kind: str
    message: str
    witness: Witness | None = None  # a study's summary leaves both out
    intended: Witness | None = None


class Stages(_Part):
    """The automata that the reward and the endings read."""

    names: list[str]
    are_needed: bool  # whether the best action in some state of the task depends on them

    def in_words(self) -> str:
        names = " and ".join(self.names)
        if not self.are_needed:
            return f"rewardlab's learner observes {names}. The best policy here does not need that."
        return (
            f"The best policy depends on {names}, which rewardlab's learner observes. Another "
            "trainer needs it too: Reward(..., observe=True) adds it to the observation."
        )


class AuditedReward(_Part):
    """A reward as it was audited."""

    reward: str
    parameters: dict[str, float]
    gamma: float
    time_limit: LimitRule
    criterion: Literal["discounted", "average"]


class Outlook(_Part):
    """Whether the default learner will learn an aligned reward."""

    label: Literal["likely", "doubtful", "unlikely"]
    reason: str


def outlook_rank(outlook: Outlook | None) -> int:
    """Return a key that sorts outlooks from best to worst. A missing one counts as doubtful."""
    return ("likely", "doubtful", "unlikely").index(outlook.label) if outlook else 1


class Repair(AuditedReward):
    kind: str
    message: str
    outlook: Outlook | None = None


class Levels(_Part):
    seeds: list[int]
    distinct: int
    misaligned: float
    unsolvable: float
    undecided: float
    worst: int
    mean_possible: float | None
    mean_stake: float | None = None
    mean_success: float | None = None  # of the intent's best policy
    possible_error: float | None = None  # the standard error of `mean_possible`
    are_pooled: bool = False  # whether they were solved as a whole, as constraints need


class Coverage(AuditedReward):
    task: str
    method: Literal["exact", "search"] = "exact"
    intent: str
    intent_is_default: bool = False
    constraints: list[str] = []
    max_steps: int
    has_fixed_limit: bool = True  # or else the environment truncates at no fixed step
    time_unit: str
    tolerance: float
    levels: Levels | None = None
    starts: int | None = None
    misaligned_starts: float | None = None  # these two shares, if each start was judged as a level
    unsolvable_starts: float | None = None
    states: int | None = None
    transitions: int | None = None
    chance: bool | None = None
    intent_is_goal: bool | None = None

    @property
    def has_chance(self) -> bool:
        """Whether one deterministic policy can give different episodes."""
        return bool(self.chance) or self.levels is not None


class Learnability(_Part):
    random_intent: float
    random_success: float | None
    trying_return: float
    idle_return: float | None
    quitting_return: float | None
    doing_nothing_wins: bool
    quitting_wins: bool


class RewardComparison(_Part):
    other: str
    time_limit: LimitRule
    equivalent: bool
    same_optimal_policies: bool | None
    same_from_start: bool | None
    regret: float | None
    reverse_regret: float | None
    explanation: str


class PhaseVerdict(_Part):
    reward: str
    verdict: Verdict
    message: str


class Timeline(_Part):
    aligned: Ranges  # shares of training
    levels: int  # the worst ones, on which that was worked out
    is_partial: bool  # whether the sample has more

    @property
    def aligned_from(self) -> float | None:
        """The share of training from which it stays aligned."""
        return self.aligned[-1][0] if self.aligned and self.aligned[-1][1] == 1 else None

    @property
    def reservation(self) -> str:
        return f" on the worst {counted(self.levels, 'level')}" if self.is_partial else ""

    def since(self, start: float) -> "Timeline":
        later = [(max(low, start), high) for low, high in self.aligned if high >= start]
        return self.model_copy(update={"aligned": later})


class ScheduleAudit(_Part):
    """A scheduled reward, from the start of training to its end."""

    start: PhaseVerdict
    end: PhaseVerdict
    timeline: Timeline | None
    threshold: float | None  # the highest success rate that the end has waited for
