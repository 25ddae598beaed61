"""What an audit returns. docs/reference/audit.md describes each field."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from rewardlab.analysis.explain import text
from rewardlab.analysis.explain.wording import Ranges, ranges_in_words
from rewardlab.analysis.result_parts import (
    Coverage,
    Finding,
    IntentRange,
    Learnability,
    Outlook,
    PolicyScore,
    Repair,
    RewardComparison,
    ScheduleAudit,
    Stages,
    SuccessRates,
    Timeline,
    Verdict,
    Witness,
)
from rewardlab.core.errors import printable

_MOST_SHOWN = 5


class Audit(BaseModel, frozen=True):
    """The result of an audit. Print it to read the whole explanation.

    `verdict` is aligned, misaligned, suspect, unsolvable or undecided, and `message` says why.
    `findings` name the faults, and `witness` is an episode that the reward prefers. `repairs`
    lists the mended rewards that passed. `outlook` predicts whether PPO will learn the reward.
    """

    verdict: Verdict
    message: str
    outlook: Outlook | None = None
    margins: list[str] = []  # the weights that are close to turning the verdict
    coverage: Coverage | None = None
    value: float | None = None
    intent: IntentRange = IntentRange()
    shortfall: float | None = None
    stake: float | None = None
    success: SuccessRates | None = None
    findings: list[Finding] = []
    witness: Witness | None = None
    intended: Witness | None = None
    repairs: list[Repair] | None = None
    scanned: dict[str, tuple[float, float]] = {}
    aligned_ranges: dict[str, Ranges] = {}
    stages: Stages | None = None
    course: ScheduleAudit | None = None
    timeline: Timeline | None = Field(None, exclude=True)  # until `course` takes it over
    learnability: Learnability | None = None
    comparison: RewardComparison | None = None
    evidence: list[PolicyScore] = []  # a search's exploit and its rival, on fresh episodes
    candidates: list[PolicyScore] = []  # all that it tried, the best-paid first
    lacks_model: str = Field("", exclude=True)  # why, if no search has followed
    notes: list[str] = []
    unfinished: list[str] = []

    @property
    def mean_possible(self) -> float | None:
        """The highest intent that a policy can reach, averaged over the audited levels."""
        levels = self.coverage and self.coverage.levels
        return levels.mean_possible if levels else self.intent.possible

    @property
    def mean_stake(self) -> float | None:
        levels = self.coverage and self.coverage.levels
        return levels.mean_stake if levels else self.stake

    @property
    def mean_success(self) -> float | None:
        """How often the intent's best policy succeeds, averaged over the audited levels."""
        if levels := self.coverage and self.coverage.levels:
            return levels.mean_success
        return self.success.intended if self.success else None

    @property
    def possible_error(self) -> float:
        """The standard error of `mean_possible`, which is 0 unless levels were sampled."""
        levels = self.coverage and self.coverage.levels
        return (levels and levels.possible_error) or 0.0

    @property
    def unsolvable_share(self) -> float:
        """The share of the levels, or of the starts, on which no reward can help."""
        if self.coverage and self.coverage.levels:
            return self.coverage.levels.unsolvable
        share = self.coverage and self.coverage.unsolvable_starts
        return share or float(self.verdict == "unsolvable")

    def finding(self, kind: str) -> Finding | None:
        """Return the first finding of this kind, such as "loop", or None if there is none."""
        return next((each for each in self.findings if each.kind == kind), None)

    def _first_lines(self) -> Iterator[str]:
        outlook, margins = self.outlook, "".join(f"; {each}" for each in self.margins[:1])
        if outlook and outlook.label != "likely":
            warning = "unlikely to be" if outlook.label == "unlikely" else "may not be"
            yield f"{self.verdict}, but {warning} learnt: {outlook.reason}{margins}"
            yield f"The reward is {self.verdict}: {self.message}"
        else:
            yield f"{self.verdict}: {self.message}{margins}"

    def __str__(self) -> str:
        head = list(self._first_lines())
        head += [
            ranges_in_words(name, each, self.scanned[name])
            for name, each in self.aligned_ranges.items()
        ]
        head += self.unfinished
        head += [self.stages.in_words()] if self.stages and self.stages.are_needed else []
        solution = self.value, self.intent, self.shortfall, self.stake
        is_search = self.coverage and self.coverage.method == "search"
        mends = (
            "Mends that stop the exploits found" if is_search else "Mends that pass their own audit"
        )
        sections = {
            "Over training": list(text.course_lines(self.course)),
            "Findings": [f"{each.kind}: {each.message}" for each in self.findings],
            "Solution": list(text.solution_lines(self.coverage, *solution)),
            "On fresh episodes": list(text.score_lines(self.evidence)),
            "The best-paid policies tried": list(text.score_lines(self.candidates[:_MOST_SHOWN])),
            "One episode": list(text.episode_lines(self.coverage, self.witness, self.intended)),
            mends: list(text.repair_lines(self.coverage, self.repairs)),
            "Before any learning": list(text.learnability_lines(self.learnability)),
            "Outlook": [
                f"Likely to be learnt: {o.reason}."
                for o in [self.outlook]
                if o and o.label == "likely"
            ],
            "Comparison": list(text.comparison_lines(self.comparison)),
            "Covered": [*text.coverage_lines(self.coverage), *self.notes],
        }
        blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
        return printable("\n\n".join(["\n".join(head), *blocks]))

    def brief_lines(self) -> Iterator[str]:
        """Yield what a study's report says under the verdict."""
        if self.verdict == "misaligned" and self.witness:
            yield f"An optimal episode: {self.witness.summary}."
        yield from text.score_lines(self.evidence)
        yield from text.course_lines(self.course)
        if self.stages:
            yield self.stages.in_words()
        yield from text.learnability_lines(self.learnability)
        yield from text.coverage_lines(self.coverage)
        yield from self.notes

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show the audit's text in a notebook."""
        printer.text(str(self))

    def to_json(self, episodes: bool = True) -> dict[str, Any]:
        """Return the audit as JSON data.

        Without `episodes`, the witnesses and their long lists of actions are left out.
        """
        left_out: dict[str, Any] = dict.fromkeys(() if episodes else ("witness", "intended"), True)
        return self.model_dump(mode="json", exclude=left_out | {"findings": {"__all__": left_out}})
