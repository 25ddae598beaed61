"""The endings that a user defines: `success`, `failure`, and those of reward machines."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rewardlab.core.errors import InputError, at
from rewardlab.rewards.machine_file import DONE, NO_EDGE, STATE
from rewardlab.rewards.operators import Reads, reads_of
from rewardlab.rewards.parsing import Parser, Vocabulary, check_calls, names_in
from rewardlab.rewards.tree import (
    Expression,
    Fact,
    Number,
    apply,
    facts_in,
    number,
    parameters_in,
    rewrite,
    total,
)
from rewardlab.tasks.facts import FactNames

OUTCOMES = ("success", "failure")


@dataclass(frozen=True)
class Endings:
    """The user's endings, as trees.

    Each reads the task's own facts, even a `success` or `failure` that the user has redefined.
    """

    outcomes: Mapping[str, Expression] = field(default_factory=dict)
    ends: Expression | None = None  # it terminates an episode where it is not 0

    @property
    def trees(self) -> list[Expression]:
        return [self.ends, *self.outcomes.values()] if self.ends else []

    @property
    def parameters(self) -> dict[str, float]:
        return {name: value for each in self.trees for name, value in parameters_in(each).items()}

    def timed(self, task: FactNames) -> list[str]:
        """Return the outcomes that read the clock."""
        clock = {*task.clock_facts}
        return [name for name, each in self.outcomes.items() if facts_in(each) & clock]


def parse_endings(
    task: Vocabulary, definitions: Mapping[str, str], parameters: Mapping[str, float]
) -> Endings:
    """Parse the endings among the user's `definitions` and the task's machines."""
    _check_order(definitions)

    def tree(name: str, place: str = "") -> Expression:
        with at(place or f"facts.{name}"):
            parsed = total([each for _, each in Parser(task, parameters, definitions).terms(name)])
            check_calls(parsed, task.prev_facts)
            if reads_of(parsed) & (Reads.TRAINING | Reads.DISCOUNT):
                raise InputError(
                    "this fact ends episodes, so it cannot read a potential, a schedule or "
                    "curiosity"
                )
        return parsed

    states = [tree(name + STATE, "machines") for name in task.machines]
    outcomes = {name: tree(name) for name in OUTCOMES if name in definitions}
    reasons = [*outcomes.values(), *(tree(name + DONE, "machines") for name in task.machines)]
    if states:
        # In that format a step with no edge ends the episode, and it is how a task is failed.
        lost = apply("or", *(apply("==", each, number(NO_EDGE)) for each in states))
        own = {name: Fact(name) if name in task.facts else Number(0) for name in OUTCOMES}
        success, failure = (own | outcomes).values()
        outcomes["failure"] = apply("or", failure, apply("and", lost, apply("not", success)))
        reasons.append(lost)
    if not reasons:
        return Endings()
    # An outcome that only the time limit brings about leaves the step a timeout. As a termination
    # it would cut off the value that follows, and the agent would learn to avoid it.
    ends = rewrite(
        apply("or", *reasons), lambda node: Number(0) if node == Fact("timeout") else None
    )
    return Endings(outcomes, ends)


def _check_order(definitions: Mapping[str, str]) -> None:
    later = {*OUTCOMES} & definitions.keys()
    for name, text in definitions.items():
        later.discard(name)
        with at(f"facts.{name}"):
            if early := later & names_in(text):
                raise InputError(
                    f"it reads {min(early)}, which is defined below it; move {min(early)} up"
                )
