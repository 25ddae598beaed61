"""A whole audit: the verdict, and then whatever else was asked for, each on a budget of its own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rewardlab.analysis.budget import Budget, Effort
from rewardlab.analysis.explain.comparison import compare, scale_between
from rewardlab.analysis.explain.findings import Account, account_for
from rewardlab.analysis.explain.headline import headline
from rewardlab.analysis.explain.learnability import learnability
from rewardlab.analysis.judge import Judge, Judgement
from rewardlab.analysis.levels import DEFAULT_LEVELS, Survey, survey
from rewardlab.analysis.repair.causes import causes
from rewardlab.analysis.repair.repairer import Repairer
from rewardlab.analysis.repair.scan import scan
from rewardlab.analysis.result_parts import Coverage, IntentRange, SuccessRates, Timeline
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import Proposal
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.core.errors import InputError, Undecided
from rewardlab.rewards.expressions import earlier_facts
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.schedules import PROGRESS
from rewardlab.tasks.task import Task

DEFAULT_TOLERANCE = 0.02
_NEEDS_AN_INTENT = (
    "the default intent is the environment's own reward, which cannot vouch for itself; "
    "say what you want with --intent, or with a study's intent"
)


@dataclass(frozen=True)
class Brief:
    """What to audit, already checked."""

    task_name: str
    task: Task
    proposal: Proposal
    intent: str
    intent_parameters: Mapping[str, float]
    intent_is_default: bool = False  # whether the user left it to the task
    tolerance: float = DEFAULT_TOLERANCE
    level_seeds: Sequence[int] | None = None  # None leaves the sample to the effort
    effort: Effort = field(default_factory=Effort)
    scans: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    other_reward: str | None = None
    over_time: str | None = None  # the reward in terms of PROGRESS, to be scanned
    causes: bool = True
    repair: bool = True
    # Designs often come to the same fixed reward, so the briefs of one study share this.
    known: dict[str, Audit] = field(default_factory=dict, repr=False)


def audit_fixed(brief: Brief) -> Audit:
    """Of a reward that does not change over training."""
    asked = brief.scans, brief.other_reward, brief.over_time, brief.causes, brief.repair
    key = repr((brief.task_name, brief.proposal, *asked))
    if key not in brief.known:
        brief.known[key] = _audit(brief)
    return brief.known[key]


def _audit(brief: Brief) -> Audit:
    try:
        task = _modelled(brief)
    except Undecided as reason:
        return Audit(verdict="undecided", message=str(reason))
    intent = parse_formula(brief.intent, task, brief.intent_parameters)
    judge = Judge(task, intent, brief.tolerance, brief.effort.max_states)
    sample = range(DEFAULT_LEVELS) if task.varies_by_level else [None]
    seeds: Sequence[int | None] = brief.level_seeds or sample
    surveyed = survey(judge, brief.proposal, seeds, brief.effort, brief.level_seeds is not None)
    coverage = Coverage(
        task=brief.task_name,
        intent=brief.intent,
        intent_is_default=brief.intent_is_default,
        max_steps=task.max_steps,
        time_unit=task.time_unit,
        tolerance=brief.tolerance,
        levels=surveyed.levels(),
        **brief.proposal.settled(task),
    )
    if isinstance(surveyed.worst, Undecided):
        return Audit(verdict="undecided", message=str(surveyed.worst), coverage=coverage)
    return _Inquiry(brief, judge, surveyed, surveyed.worst).result(coverage)


def _modelled(brief: Brief) -> Task:
    task, parameters = brief.task.for_audit(), brief.proposal.parameters
    formulas = [(brief.intent, brief.intent_parameters), (brief.proposal.reward, parameters)]
    formulas += [(brief.other_reward, parameters)] if brief.other_reward else []
    for text, values in formulas:
        for fact in sorted(parse_formula(text, brief.task, values).facts - {*task.facts}):
            raise Undecided(f"the fact {fact!r} is not in the task's model")
    return task


@dataclass
class _Inquiry:
    brief: Brief
    judge: Judge
    survey: Survey
    worst: Judgement
    found: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)

    def result(self, coverage: Coverage) -> Audit:
        brief, worst, effort = self.brief, self.worst, self.brief.effort
        account = self._account()
        findings = account.findings if account else []
        if worst.verdict == "misaligned" and brief.repair:
            repairs = self.found["repairs"] = []
            with self._part("Not every mend was tried", effort.extra) as budget:
                levels = self.survey.winnable
                for repair in Repairer(
                    self.judge, brief.proposal, worst, brief.intent, levels, budget
                ):
                    repairs.append(repair)
        with self._part("Random play was not worked out", effort.extra) as budget:
            self.found["learnability"] = learnability(worst, budget)
        for name, span in brief.scans.items():
            with self._part(f"{name} was not scanned", effort.requested, asked_for=True) as budget:
                self._scan(name, span, budget)
        if brief.over_time:
            self._scan_training(brief.over_time)
        if brief.other_reward is not None:
            with self._part("They were not compared", effort.requested, asked_for=True) as budget:
                levels = self.survey.winnable or [worst.level]
                self.found["comparison"] = compare(
                    self.judge, brief.proposal, brief.other_reward, levels, budget
                )
        success = self._success()
        self._note_limits()
        verdict, message = worst.verdict, headline(worst, account, coverage)
        if verdict == "aligned" and _is_its_own_yardstick(brief, worst):
            verdict, message = "undecided", _NEEDS_AN_INTENT
        space, value = worst.arena.space, worst.optimum.value
        sizes = {
            "starts": len(space.starts),
            "states": space.num_states,
            "transitions": space.num_outcomes,
            "chance": space.has_chance,
            "intent_is_goal": worst.ideal.is_goal,
        }
        return Audit(
            verdict=verdict,
            message=message,
            coverage=coverage.model_copy(update=sizes),
            value=value + 0.0 if math.isfinite(value) else None,
            intent=IntentRange(possible=worst.ideal.best.value, worst=worst.worst, best=worst.best),
            shortfall=worst.shortfall,
            stake=worst.ideal.stake,
            success=success,
            findings=findings,
            scanned=dict(brief.scans),
            notes=self.notes,
            unfinished=self.unfinished,
            **self.found,
        )

    @contextmanager
    def _part(self, lack: str, work: float, asked_for: bool = False) -> Iterator[Budget]:
        """The verdict stands even if this part is beyond reach."""
        try:
            yield Budget(work)
        except Undecided as reason:
            (self.unfinished if asked_for else self.notes).append(f"{lack}: {reason}.")

    def _success(self) -> SuccessRates | None:
        worst, rates = self.worst, self.worst.ideal.success
        if rates is None or (wins := worst.arena.success()) is None:
            return None
        lowest = worst.worst if worst.ideal.is_success else None
        if lowest is None:
            with self._part("Its rate of success is unknown", self.brief.effort.extra) as budget:
                lowest = 0.0 - best_within(worst.optimum.played, -wins, budget).value
        return rates.model_copy(update={"worst": lowest})

    def _account(self) -> Account | None:
        brief, worst, account = self.brief, self.worst, None
        with self._part("No witness was drawn up", brief.effort.level) as budget:
            account = account_for(worst, self.judge.intent, budget)
        if account is None:
            return None
        self.found |= {"witness": account.witness, "intended": account.intended}
        messages = {}
        if worst.verdict == "misaligned" and worst.fault != "unbounded" and brief.causes:
            with self._part("Not every larger gamma was tried", brief.effort.extra) as budget:
                rule = worst.objective.rule
                for kind, message in causes(self.judge, brief.proposal, rule, worst.level, budget):
                    messages[kind] = message
        account.findings.extend(account.finding(*each) for each in messages.items())
        return account

    def _scan(self, name: str, span: tuple[float, float], budget: Budget) -> None:
        levels = self.survey.winnable or [self.worst.level]
        found = scan(self.judge, self.brief.proposal, name, span, levels, budget)
        self.found.setdefault("aligned_ranges", {})[name] = found.ranges
        if found.resolution:
            self.notes.append(
                f"A range of {name} narrower than {found.resolution:.2g} may have been missed."
            )
        for low, high in dict.fromkeys(found.undecided):
            self.notes.append(f"It is undecided for {name} from {low:.5g} to {high:.5g}.")

    def _scan_training(self, reward: str) -> None:
        """The worst level first, and then as many others as the effort allows."""
        proposal, effort = replace(self.brief.proposal, reward=reward), self.brief.effort
        levels, ranges = self.survey.winnable or [self.worst.level], [(0.0, 1.0)]
        budgets = [Budget(effort.level), *[Budget(effort.extra)] * (len(levels) - 1)]
        with suppress(Undecided, InputError):
            for done, (level, budget) in enumerate(zip(levels, budgets, strict=True), 1):
                scans = (
                    scan(self.judge, proposal, PROGRESS, span, [level], budget) for span in ranges
                )
                ranges = [span for each in scans for span in each.ranges]
                self.found["timeline"] = Timeline(
                    aligned=ranges, levels=done, is_partial=done < len(levels)
                )

    def _note_limits(self) -> None:
        worst, cap = self.worst, self.worst.arena.model.cap
        unknown = worst.arena.task.unknown_at_start
        read = earlier_facts(term.expression for term in worst.formula.terms)
        for name in sorted(read & unknown.keys()):
            self.notes.append(
                "Its potential takes 0 at the start, which shifts every return alike: "
                f"{unknown[name]}."
            )
        if cap and worst.objective.rule == "deadline":
            self.notes.append(f"The model caps {cap.fact} at {cap.value}, which changes nothing.")
        elif cap:
            self.notes.append(
                f"The model caps {cap.fact} at {cap.value}, which changes no intent, and the "
                f"return by at most {1.05 * worst.optimum.error:.2g}. The verdict allows for that."
            )


def _is_its_own_yardstick(brief: Brief, judgement: Judgement) -> bool:
    """Whether nobody has said what is meant, and the reward is `native` in any scale or shaping."""
    if not (brief.intent_is_default and brief.task.default_intent == "native"):
        return False
    return scale_between(judgement.ideal.prices, judgement.prices) is not None
