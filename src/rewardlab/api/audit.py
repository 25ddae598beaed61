"""`rewardlab.audit`: check what the user asks for, and hand it to the analysis."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from rewardlab.analysis.audit import AuditRequest
from rewardlab.analysis.budget import Effort
from rewardlab.analysis.goalposts import Goalposts
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.options import AuditOptions
from rewardlab.analysis.result_parts import Outlook
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import GAMMA, RewardSpec
from rewardlab.api.compile_ahead import learner_compiled_ahead
from rewardlab.core.errors import InputError, at
from rewardlab.core.settings import with_keywords
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.learn.controllers import load_controller
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.report.animation import save_animation
from rewardlab.rewards.constraints import parse_constraints
from rewardlab.rewards.definitions import load_with_facts
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.monitored import endings_in
from rewardlab.search.records import Candidate
from rewardlab.study.results.audits import request_for
from rewardlab.study.spec.runs import Run, conditions, design_label
from rewardlab.tasks.loading import known_spelling, task_name
from rewardlab.tasks.table.gallery import GALLERY
from rewardlab.tasks.task import Task

Text = str | Callable[..., Any]  # a formula, or a function in its place


def audit(
    task: str | os.PathLike[str] | Callable[..., Any], reward: Text | None = None, **options: Any
) -> Audit:
    """Find what the best policy under `reward` does, and whether that meets the intent.

    `task` is a name, a file, or a class or function that builds an environment. `reward` is a
    formula or a function of the facts. The keywords are the options of `rewardlab audit`, such as
    `intent`, and the task's own options, such as `max_steps` or `size`.

    Print the result to read it, or test its `verdict`. Bad input raises `InputError`.
    """
    objects: dict[str, Any] = {}
    reward, name = referring(reward, objects), task_name(task, objects)
    own = {key: options.pop(key, None) for key in AuditOptions.model_fields}
    if isinstance(own["constraints"], str):
        own["constraints"] = [own["constraints"]]
    given = {key: referring(each, objects) for key, each in own.items() if each is not None}
    policies = options.pop("policy", ())
    listed = policies if isinstance(policies, list | tuple) else [policies]
    references = [referring(each, objects) for each in listed]
    return audit_task(name, options, reward, AuditOptions.checked(given), objects, references)


# So that help() and a notebook's completion show each option.
audit.__signature__ = with_keywords(signature(audit), signature(AuditOptions).parameters.values())  # type: ignore[attr-defined]


def audit_task(
    name: str,
    task_options: Mapping[str, Any],
    reward: Any,
    options: AuditOptions,
    objects: dict[str, Any],
    policies: Sequence[str] = (),
) -> Audit:
    """Load the task, check all that is asked of it, and audit the reward."""
    name, gif = known_spelling(name), options.gif
    with using(Sources(objects=objects)), learner_compiled_ahead(options.outlook):
        request = _request(
            name, load_with_facts(name, task_options, _parameters(options)), reward, options
        )
        given = [
            Candidate(each.removeprefix("python:"), load_controller(each)) for each in policies
        ]
        if given and options.method == "exact":
            raise InputError("policy: only a search tries policies, so leave out --method exact")
        if options.method != "exact":
            request = replace(request, search=partial(_search, given))
        request = replace(request, pilot=_pilot if options.outlook else None)
        if gif and request.task.episode(np.random.default_rng(0), 0).picture() is None:
            raise InputError(
                f"gif: {name} cannot be drawn, as it is not a grid and has no rgb_array render "
                "mode; leave out --gif"
            )
        if gif and (gif.suffix.lower() != ".gif" or not gif.parent.is_dir()):
            raise InputError(f"gif: {str(gif)!r} must end in .gif, in a folder that exists")
        try:
            result = audit_reward(request)
        except MemoryError:
            # Left to Python, this would exit with the status of a misaligned reward.
            return Audit(
                verdict="undecided",
                message="the audit ran out of memory; audit a smaller task, or try --method search",
            )
    if given and not result.candidates:
        result.notes.append(
            "Your policies were not played, as the audit was exact. --method search plays them."
        )
    if gif and not (result.witness and result.witness.frames):
        result.notes.append("No GIF was saved, as the audit has no episode that it can draw.")
    elif gif:
        save_animation(result, gif)
    return result


def _search(given: Sequence[Candidate], request: AuditRequest, reason: str) -> Audit:
    from rewardlab.search.hunt import Hunt  # only now, as it loads the learner

    # A study's tasks must not share the episodes that a candidate keeps.
    return Hunt([replace(policy, recordings={}) for policy in given])(request, reason)


def _pilot(spec: RewardSpec, posts: Goalposts) -> Outlook | None:
    from rewardlab.search.outlook import outlook_of  # only now, as it loads the learner

    return outlook_of(spec, posts)


def audit_study(name: str, options: AuditOptions, policies: Sequence[str]) -> dict[str, Audit]:
    """Audit each design of a study file, by its label."""
    from rewardlab.api.run import prepare

    own = {"method", "effort", "tolerance", "repair", "outlook", "levels", "level_seed"}
    if fixed := options.model_dump(exclude_defaults=True).keys() - own:
        raise InputError(
            f"{min(fixed)}: the audit of a study does not take this option; leave it out, or "
            "audit one task and one reward"
        )
    with using(Sources()):
        given = [Candidate(each, load_controller(each)) for each in policies]
    (plan, sources), audits, modelled = prepare(name, [0]), {}, dict[str, Any]()
    with using(sources):
        given += [Candidate(key, load_controller(each)) for key, each in plan.policies.items()]
        for run, *_ in conditions(plan.runs):
            request, label = request_for(plan, run), design_label(run.design, run.swept)
            chosen = options.model_copy(update={"intent": request.options.intent})
            search = None if options.method == "exact" else partial(_search, given)
            effort = Effort().times(options.effort)
            audits[label + (f" on {run.task.name}" if len(plan.tasks) > 1 else "")] = audit_reward(
                replace(
                    request,
                    options=chosen,
                    effort=effort,
                    causes=True,
                    search=search,
                    # Its trial runs have the default learner, so they say nothing of another.
                    pilot=_pilot
                    if options.outlook and _has_default_learner(run, request.task)
                    else None,
                    modelled=modelled,
                )
            )
    return audits


def _has_default_learner(run: Run, task: Task) -> bool:
    own = {"total_timesteps", "gamma", "time_limit", "observe"}
    usual, chosen = (
        each.model_dump(exclude=own) for each in (PPOConfig.for_task(task, {}), run.learner)
    )
    return usual == chosen and not run.curriculum


def _request(name: str, task: Task, reward: Any, options: AuditOptions) -> AuditRequest:
    reward, gamma = _reward(name, task, reward, options)
    parameters = _parameters(options)
    intent = task.default_intent if options.intent is None else options.intent
    if intent is None:
        raise InputError(
            f"{name}: a table needs an intent; give --intent, the formula for what you want"
        )
    formulas = {"reward": reward, "intent": intent, "compare": options.compare}
    parsed = {}
    for place, text in formulas.items():
        if text is None:
            continue
        with at(place):
            formula = parsed[place] = parse_formula(text, task, parameters)
            if place != "reward":
                formula.fixed("only the reward may change over training")
    read = {place: formula.parameters for place, formula in parsed.items()}
    constraints = parse_constraints(options.constraints, task, parameters)
    for fixed in (endings_in(task).parameters, *(each.parameters for each in constraints)):
        read["intent"] = {**read["intent"], **fixed}
    for parameter in parameters:
        if not any(parameter in names for names in read.values()):
            raise InputError(f"{parameter!r} is set, but no formula reads it")
    for scanned in options.scan.keys() - {GAMMA}:
        if scanned in read["intent"] or scanned not in read["reward"]:
            raise InputError(f"scan: {scanned!r} must be read by the reward, and not by the intent")
    if options.levels and not task.varies_by_level:
        if options.levels > 1:
            raise InputError(
                f"levels: {name} has no levels to sample, and the audit covers all its starts; "
                "leave out --levels"
            )
        options = options.model_copy(update={"levels": None})
    spec = _reward_spec(parsed["reward"], gamma, task, options)
    effort = Effort().times(options.effort)
    other = parsed.get("compare")
    return AuditRequest(name, task, spec, parsed["intent"], options, effort, other, constraints)


def _reward(name: str, task: Task, reward: Any, options: AuditOptions) -> tuple[str, float]:
    """Return the reward's text and its gamma, which a task of the gallery can supply."""
    gamma = task.default_gamma
    if not isinstance(reward, str | None):
        raise InputError(f"reward = {reward!r:.60}: input should be a formula or a function")
    if options.mended and (reward is not None or name not in GALLERY):
        raise InputError("--mended works only on a task of the gallery, and with no formula")
    if reward is None and name not in GALLERY:
        raise InputError(f"{name} needs a reward: a formula such as 'native' or 'success - 0.01'")
    if reward is None:
        reward, gamma = GALLERY[name].mended if options.mended else GALLERY[name].faulty
    return reward, gamma if options.gamma is None else options.gamma


def _parameters(options: AuditOptions) -> dict[str, float]:
    if GAMMA in map(str.lower, options.parameters):
        raise InputError(
            "gamma is the discount, which has an option of its own; rename the parameter"
        )
    parameters = dict(options.parameters)
    for scanned, (low, high) in options.scan.items():
        if not low < high or (scanned == GAMMA and not 0 <= low < high <= 1):
            within = ", within 0 to 1" if scanned == GAMMA else ""
            raise InputError(f"scan: {scanned} must go from a lower value to a higher one{within}")
        if scanned != GAMMA:
            parameters.setdefault(scanned, low / 2 + high / 2)
    return parameters


def _reward_spec(reward: Formula, gamma: float, task: Task, options: AuditOptions) -> RewardSpec:
    rule = options.time_limit or ("none" if task.continuing else None)
    spec = RewardSpec(reward, gamma, rule)
    if options.criterion != "average":
        return spec
    if (
        options.gamma not in (None, 1)
        or GAMMA in options.scan
        or options.time_limit not in (None, "none")
    ):
        raise InputError(
            "the average criterion has no discount and no time limit; leave out --gamma and "
            "--time-limit, and do not scan gamma"
        )
    return replace(spec, gamma=1.0, time_limit="none", average=True)
