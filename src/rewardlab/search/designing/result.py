"""What `rewardlab design` returns."""

from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from rewardlab.analysis.result_parts import Verdict
from rewardlab.core.errors import printable
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import operator_of
from rewardlab.rewards.tree import Apply, Expression, Fact
from rewardlab.study.results.answers import number
from rewardlab.study.results.outcomes import Outcome

Assurance = Literal["exact", "same-optimum", "search", "none"]
_ASSURANCES: dict[Assurance, str] = {
    "exact": "The exact audit says that this reward is aligned: {audit}.",
    "same-optimum": "There is no exact verdict. But by the end of training, the added terms no "
    "longer change which policies are best, so this reward is as safe as the baseline.",
    "search": "There is no exact verdict, and this reward may have other best policies than the "
    "baseline. A search found no exploit, but it cannot show that there is none.",
    "none": "This reward may have other best policies than the baseline, and the audit could not "
    "decide whether they do what is meant: {audit}.",
}


class Scores(BaseModel):
    """The last evaluations of one reward, on the confirmation's seeds."""

    solved: int | None  # None where the report leaves it out
    intent: float  # this and `mean_over_training` are interquartile means, as in the report
    by_seed: list[float]
    mean_over_training: float
    steps_to_solve: float | None  # the median
    constraints: dict[str, float]

    @classmethod
    def of(cls, outcome: Outcome) -> "Scores":
        steps = outcome.steps_to_solve.value
        return cls(
            solved=outcome.seeds_solved,
            intent=outcome.final_intent.value,
            by_seed=outcome.final("intent"),
            mean_over_training=outcome.area.value,
            steps_to_solve=steps if steps <= outcome.steps[-1] else None,
            constraints={
                c.name: fmean(outcome.final_metric(c.name)) for c in outcome.run.constraints
            },
        )

    def in_words(self) -> str:
        parts = [
            f"final intent {number(self.intent)}",
            f"mean over training {number(self.mean_over_training)}",
        ]
        if self.solved is not None:
            when = (
                f", in a median of {self.steps_to_solve:,.0f} steps" if self.steps_to_solve else ""
            )
            parts.insert(0, f"{self.solved} of {len(self.by_seed)} seeds solved{when}")
        parts += [f"{number(mean)} for {name}" for name, mean in self.constraints.items()]
        return "; ".join(parts)


class Confirmation(Scores):
    seeds: int
    steps: int
    baseline: Scores


class Tried(BaseModel):
    reward: str
    intent: float  # in its last round, on the search's own seeds
    seeds: int
    steps: int


class Design(BaseModel):
    reward: str | None  # None if no reward passed the audit
    verdict: Verdict
    message: str
    baseline: str
    beats_baseline: bool = False
    assurance: Assurance | None = None
    audit: str = ""  # the message that goes with the verdict
    unseen: dict[str, list[str]] = {}  # by term, the facts that the agent cannot see
    confirmation: Confirmation | None = None
    candidates: list[Tried] = []
    steps_searched: int = 0
    notes: list[str] = []
    study: Path | None = None
    report: Path | None = None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def __str__(self) -> str:
        return printable("\n".join(self._lines()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _lines(self) -> Iterator[str]:
        yield from (f"Pay: {self.reward}", "") if self.reward else ()
        yield self.message
        if found := self.confirmation:
            yield f"\nOn {found.seeds} fresh seeds of {found.steps:,} steps"
            if self.reward != self.baseline:
                yield f"  this reward: {found.in_words()}"
            yield f"  the baseline, {self.baseline}: {found.baseline.in_words()}\n"
        yield from self.caveats()
        yield from (f"{k}: {v}" for k, v in (("Study", self.study), ("Report", self.report)) if v)

    def caveats(self) -> Iterator[str]:
        """Yield what the audit assures, what the agent cannot see, and the search's notes."""
        if self.assurance == "exact" or (self.assurance and self.reward != self.baseline):
            yield _ASSURANCES[self.assurance].format(audit=self.audit)
        for term, facts in self.unseen.items():
            yield f"The term {term} reads {', '.join(facts)}, which the agent cannot see."
        yield from self.notes


def unseen_facts(
    reward: Formula, intent: Formula, unobserved: Collection[str]
) -> dict[str, list[str]]:
    """Return the unobserved facts of each added term that reads any."""

    def facts(node: Expression) -> set[str]:
        if isinstance(node, Apply) and not operator_of(node).machine:  # an automaton is shown
            return set().union(*map(facts, node.arguments))
        return {node.name} if isinstance(node, Fact) and node.name in unobserved else set()

    added = (term for term in reward.terms if term.expression not in intent.summands)
    return {term.name: sorted(names) for term in added if (names := facts(term.expression))}
