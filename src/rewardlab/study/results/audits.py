"""A quick audit of every design, before it is trained."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from rich.console import Console

from rewardlab.analysis.audit import AuditRequest
from rewardlab.analysis.budget import SECOND, Effort
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.options import AuditOptions
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.errors import InputError, Undecided
from rewardlab.core.terminal import say
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.monitored import endings_in, monitored
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import Run, design_label
from rewardlab.tasks.task import Task

QUICK_EFFORT = Effort(level=10 * SECOND, sample=SECOND / 4, extra=2 * SECOND, max_states=400_000)
_MOST_AT_FULL_EFFORT = 12


def audit_key(run: Run) -> Hashable:
    """Return a key that is equal for runs with the same audit."""
    reward = (run.reward.formula, *run.reward.parameters.items())
    return run.task.name, reward, run.learner.gamma, run.learner.time_limit


def audit_designs(plan: Plan, wanted: Iterable[Run], console: Console) -> dict[Hashable, Audit]:
    runs: dict[Hashable, Run] = {}
    for run in wanted:
        runs.setdefault(audit_key(run), run)
    portion = min(1.0, _MOST_AT_FULL_EFFORT / len({audit_key(run) for run in plan.runs}))
    effort = replace(QUICK_EFFORT.times(portion), max_states=int(portion * QUICK_EFFORT.max_states))
    audits: dict[Hashable, Audit] = {}
    known: dict[str, Audit] = {}
    modelled: dict[str, Task | Undecided] = {}
    for key, run in runs.items():
        with console.status("Auditing"):
            found = audits[key] = _audit(plan, run, effort=effort, known=known, modelled=modelled)
        name = f"{design_label(run.design, run.swept)} on {run.task.name}"
        say(console, f"{name} is {found.verdict}: {found.message}")
    return audits


def request_for(plan: Plan, run: Run) -> AuditRequest:
    problem, is_default = (
        run.problem([plan.tasks[run.task.name]]),
        run.task.name in plan.default_intents,
    )
    return AuditRequest(
        task_name=run.task.name,
        task=monitored(problem.task, endings_in(problem.task)),
        spec=RewardSpec(problem.reward, run.learner.gamma, run.learner.time_limit),
        intent=problem.intent,
        options=AuditOptions(intent=None if is_default else run.intent.formula, repair=False),
        constraints=[
            Constraint(each.name, problem.metrics[each.name], each.bound, each.parameters)
            for each in run.constraints
        ],
        causes=False,
    )


def _audit(plan: Plan, run: Run, **shared: Any) -> Audit:
    try:
        return audit_reward(replace(request_for(plan, run), **shared))
    except InputError as error:
        # Training may never take the step on which the formula fails.
        return Audit(verdict="undecided", message=str(error))
