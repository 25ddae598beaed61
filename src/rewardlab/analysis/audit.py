"""Audits a fixed reward: first the verdict, and then each extra on a budget of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rewardlab.analysis.budget import Budget, Effort
from rewardlab.analysis.explain.comparison import compare, scale_between
from rewardlab.analysis.explain.explanation import Explanation, explain
from rewardlab.analysis.explain.headline import headline
from rewardlab.analysis.explain.learnability import learnability
from rewardlab.analysis.explain.look_alikes import LookAlikes
from rewardlab.analysis.explain.stages import stages_of
from rewardlab.analysis.goalposts import Pilot, goalposts_of
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.levels import LevelSample, judge_levels
from rewardlab.analysis.options import AuditOptions
from rewardlab.analysis.repair.causes import causes
from rewardlab.analysis.repair.margins import narrow_margins
from rewardlab.analysis.repair.repairer import Repairer
from rewardlab.analysis.repair.scan import scan
from rewardlab.analysis.result_parts import (
    Coverage,
    Finding,
    IntentRange,
    Outlook,
    Repair,
    SuccessRates,
    Timeline,
    outlook_rank,
)
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.verdict import Judgement
from rewardlab.core.errors import InputError, NoModel, Undecided
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.freezing import PROGRESS
from rewardlab.rewards.operators import earlier_facts
from rewardlab.tasks.model import WitnessDiffers
from rewardlab.tasks.task import Task

NEEDS_MEMORY = Outlook(
    label="unlikely",
    reason="needs-memory: an agent that acts only on its current observation must fall short",
)
_NEEDS_AN_INTENT = (
    "the default intent is the environment's own reward, so this audit would compare that reward "
    "with itself; say what you want with --intent, or with a study's intent"
)


@dataclass(frozen=True)
class AuditRequest:
    """What to audit. Its formulas are those that the options name, already parsed."""

    task_name: str
    task: Task
    spec: RewardSpec
    intent: Formula
    options: AuditOptions
    effort: Effort = field(default_factory=Effort)
    other_reward: Formula | None = None
    constraints: Sequence[Constraint] = ()
    over_time: Formula | None = None  # the reward in terms of PROGRESS, to be scanned
    causes: bool = True  # whether to look for a fault in gamma or in the time limit
    search: Callable[["AuditRequest", str], Audit] | None = None  # is told why there is no model
    pilot: Pilot | None = None
    # Designs often come to the same fixed reward, so the requests of one study share this.
    known: dict[str, Audit] = field(default_factory=dict, repr=False)
    # Models and refusals, by task name. Only requests with the same effort may share this.
    modelled: dict[str, Task | Undecided] = field(default_factory=dict, repr=False)


def audit_fixed_reward(request: AuditRequest) -> Audit:
    """Audit a reward that does not change over training."""
    spec, options = request.spec, request.options
    key = repr(
        (
            request.task_name,
            spec,
            options,
            request.effort,
            request.other_reward,
            request.over_time,
            request.causes,
            bool(request.search),
            bool(request.pilot),
        )
    )
    if key in request.known:
        return request.known[key]
    if options.method == "search":
        return request.known.setdefault(key, _without_a_model(request, ""))
    try:
        found = _audit_model(request, _modelled(request))
    except (NoModel, WitnessDiffers) as reason:
        found = _without_a_model(request, str(reason))
    return request.known.setdefault(key, found)


def _without_a_model(request: AuditRequest, reason: str, coverage: Coverage | None = None) -> Audit:
    if request.search:
        return request.search(request, reason)
    reason = reason or "a search covers only the reward at the end of training, and not this one"
    advice = "`rewardlab audit` searches such a task for exploits, unless --method is exact"
    return Audit(
        verdict="undecided", message=f"{reason}; {advice}", coverage=coverage, lacks_model=reason
    )


def coverage_of(request: AuditRequest, task: Task, method: Literal["exact", "search"]) -> Coverage:
    return Coverage(
        task=request.task_name,
        method=method,
        intent=request.intent.text,
        intent_is_default=request.options.intent is None,
        constraints=[each.text for each in request.constraints],
        max_steps=task.max_steps,
        has_fixed_limit=task.has_fixed_limit,
        time_unit=task.time_unit,
        tolerance=request.options.tolerance,
        **request.spec.described(),
    )


def _modelled(request: AuditRequest) -> Task:
    """The designs of a study share a task's model, or the reason that it has none."""
    if request.task_name not in request.modelled:
        try:
            request.modelled[request.task_name] = request.task.for_audit(request.effort.max_states)
        except Undecided as reason:
            request.modelled[request.task_name] = reason
    if isinstance(task := request.modelled[request.task_name], Undecided):
        raise task
    return task


def _audit_model(request: AuditRequest, task: Task) -> Audit:
    spec, options = request.spec, request.options
    judge = Judge(
        task, request.intent, options.tolerance, request.effort.max_states, request.constraints
    )
    look_alikes = LookAlikes()
    sample = judge_levels(judge, spec, options.level_seeds, request.effort, look_alikes.watch)
    coverage = coverage_of(request, task, "exact").model_copy(update={"levels": sample.summary})
    if isinstance(sample.worst, NoModel):
        return _without_a_model(request, str(sample.worst), coverage)
    if isinstance(sample.worst, Undecided):
        return Audit(verdict="undecided", message=str(sample.worst), coverage=coverage)
    return _AuditBuilder(request, judge, sample, sample.worst, look_alikes).result(coverage)


@dataclass
class _AuditBuilder:
    request: AuditRequest
    judge: Judge
    sample: LevelSample
    worst: Judgement
    look_alikes: LookAlikes
    found: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)

    def result(self, coverage: Coverage) -> Audit:
        request, worst, effort = self.request, self.worst, self.request.effort
        deciding = worst.on_deciding_starts()
        explanation = self._explain(deciding)
        findings = explanation.findings if explanation else []
        lack = self._lack_of_memory()
        findings = [*findings, *([lack] if lack else [])]
        if worst.verdict in ("aligned", "misaligned") and request.causes:
            with suppress(Undecided):  # on a large task this would take as long as the verdict
                margins = self.found["margins"] = []
                budget = Budget(effort.sample / 2)
                for each in narrow_margins(self.judge, worst, self.sample.deciding, budget):
                    margins.append(each)
        with self._part("The results of a random policy were not computed", effort.extra) as budget:
            self.found["learnability"] = learnability(worst, budget)
        for name, span in request.options.scan.items():
            with self._part(f"{name} was not scanned", effort.requested, asked_for=True) as budget:
                self._scan(name, span, budget)
        if request.over_time:
            self._scan_training(request.over_time)
        if request.other_reward is not None:
            with self._part(
                "The two rewards were not compared", effort.requested, asked_for=True
            ) as budget:
                levels = self.sample.winnable or [worst.level]
                is_lost = worst.starts.is_lost if worst.starts and not coverage.levels else None
                self.found["comparison"] = compare(
                    self.judge, request.spec, request.other_reward, levels, is_lost, budget
                )
        success = self._success()
        self._note_limits()
        verdict, message = worst.verdict, headline(deciding, explanation, coverage)
        if verdict == "aligned" and _is_its_own_yardstick(request, worst):
            verdict, message = "undecided", _NEEDS_AN_INTENT
        if verdict != "unsolvable":
            self.found["stages"] = stages_of(worst)
        if lack:
            message += f"; but {NEEDS_MEMORY.reason}"
        space, value = worst.mdp.space, worst.optimum.value
        sizes: dict[str, Any] = {
            "starts": len(space.starts),
            "states": space.num_states,
            "transitions": space.num_outcomes,
            "chance": space.has_chance,
            "intent_is_goal": worst.ideal.is_goal,
        }
        if worst.starts and not coverage.levels:
            sizes["misaligned_starts"] = worst.starts.misaligned_share
            sizes["unsolvable_starts"] = worst.starts.lost_share
        audit = Audit(
            verdict=verdict,
            message=message,
            coverage=coverage.model_copy(update=sizes),
            value=value + 0.0 if math.isfinite(value) else None,
            intent=IntentRange(possible=worst.ideal.best.value, worst=worst.worst, best=worst.best),
            shortfall=worst.shortfall,
            stake=worst.ideal.stake,
            success=success,
            findings=findings,
            scanned=dict(request.options.scan),
            **self.found,
        )
        is_mended = worst.verdict == "misaligned" and request.options.repair
        repairs = self._repairs(audit) if is_mended else None
        return audit.model_copy(
            update={"repairs": repairs, "notes": self.notes, "unfinished": self.unfinished}
        )

    @contextmanager
    def _part(self, lack: str, work: float, asked_for: bool = False) -> Iterator[Budget]:
        """Give one part of the audit its budget.

        If the part runs out of it, the verdict still stands.
        """
        try:
            yield Budget(work)
        except Undecided as reason:
            (self.unfinished if asked_for else self.notes).append(f"{lack}: {reason}.")

    def _lack_of_memory(self) -> Finding | None:
        effort, lack = self.request.effort, "The audit did not check whether the agent needs memory"
        if self.worst.verdict != "unsolvable":
            with self._part(lack, effort.sample) as search:
                return self.look_alikes.finding(search, proof=Budget(effort.extra))
        return None

    def _repairs(self, audit: Audit) -> list[Repair]:
        request, worst = self.request, self.worst
        posts = goalposts_of(audit, request.task, request.intent)

        def outlook(spec: RewardSpec) -> Outlook | None:
            if not request.pilot or posts is None:
                return None
            return NEEDS_MEMORY if audit.finding("needs-memory") else request.pilot(spec, posts)

        repairs = []
        with self._part("Not every mend was tried", request.effort.extra) as budget:
            levels = self.sample.deciding
            for repair in Repairer(self.judge, request.spec, worst, levels, budget, outlook):
                repairs.append(repair)
        return sorted(repairs, key=lambda each: outlook_rank(each.outlook))

    def _success(self) -> SuccessRates | None:
        worst, rates = self.worst, self.worst.ideal.success
        if rates is None or (wins := worst.mdp.success()) is None:
            return None
        lowest = worst.worst if worst.ideal.is_success else None
        if lowest is None:
            with self._part(
                "The optimal policies' success rate was not computed", self.request.effort.extra
            ) as budget:
                lowest = 0.0 - best_within(worst.optimum.played, -wins, budget).value
        return rates.model_copy(update={"worst": lowest})

    def _explain(self, deciding: Judgement) -> Explanation | None:
        request, worst, explanation = self.request, self.worst, None
        with self._part("No example episode was computed", request.effort.level) as budget:
            explanation = explain(deciding, self.judge.intent, budget)
        if explanation is None:
            return None
        self.found |= {"witness": explanation.witness, "intended": explanation.intended}
        messages = {}
        if worst.verdict == "misaligned" and worst.fault != "unbounded" and request.causes:
            with self._part("Not every larger gamma was tried", request.effort.extra) as budget:
                where = f" on level {worst.level}" if len(self.sample.deciding) > 1 else ""
                for kind, message in causes(self.judge, request.spec, worst, budget):
                    messages[kind] = message + where
        explanation.findings.extend(explanation.finding(*each) for each in messages.items())
        return explanation

    def _scan(self, name: str, span: tuple[float, float], budget: Budget) -> None:
        levels = self.sample.deciding or [self.worst.level]
        found = scan(self.judge, self.request.spec, name, span, levels, budget)
        self.found.setdefault("aligned_ranges", {})[name] = found.ranges
        if found.resolution:
            self.notes.append(
                f"An aligned range of {name} narrower than {found.resolution:.2g} may have been "
                "missed."
            )
        for low, high in dict.fromkeys(found.undecided):
            self.notes.append(f"The verdict is undecided for {name} from {low:.5g} to {high:.5g}.")

    def _scan_training(self, reward: Formula) -> None:
        """Find the stretch of training in which a schedule is aligned, worst level first."""
        spec, effort = replace(self.request.spec, formula=reward), self.request.effort
        levels, ranges = self.sample.deciding or [self.worst.level], [(0.0, 1.0)]
        budgets = [Budget(effort.level), *[Budget(effort.extra)] * (len(levels) - 1)]
        with suppress(Undecided, InputError):
            for done, (level, budget) in enumerate(zip(levels, budgets, strict=True), 1):
                scans = (scan(self.judge, spec, PROGRESS, span, [level], budget) for span in ranges)
                ranges = [span for each in scans for span in each.ranges]
                self.found["timeline"] = Timeline(
                    aligned=ranges, levels=done, is_partial=done < len(levels)
                )

    def _note_limits(self) -> None:
        worst, cap = self.worst, self.worst.mdp.model.cap
        unknown = worst.mdp.task.unknown_at_start
        read = earlier_facts(worst.spec.formula.summands)
        for name in sorted(read & unknown.keys()):
            self.notes.append(
                f"The potential takes {name} to be 0 at the start, which shifts every return "
                f"alike: {unknown[name]}."
            )
        if cap and worst.spec.objective.rule == "deadline":
            self.notes.append(f"The model caps {cap.fact} at {cap.value}, which changes no result.")
        elif cap:
            self.notes.append(
                f"The model caps {cap.fact} at {cap.value}. That leaves the intent as it is, and "
                f"changes the return by at most {1.05 * worst.optimum.error:.2g}, which the "
                "verdict allows for."
            )


def _is_its_own_yardstick(request: AuditRequest, judgement: Judgement) -> bool:
    """Tell whether the intent was left out and the reward is only `native`, scaled or shaped."""
    if not (request.options.intent is None and request.task.default_intent == "native"):
        return False
    return scale_between(judgement.ideal.table, judgement.table) is not None
