"""`rewardlab.audit`: check what the user asks for, and hand it to the analysis."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from rewardlab.analysis.audit import DEFAULT_TOLERANCE, AuditRequest
from rewardlab.analysis.budget import Effort
from rewardlab.analysis.mdp.reward_table import LimitRule
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import GAMMA, RewardSpec
from rewardlab.core.errors import InputError, at
from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.report.animation import save_animation
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.tasks.loading import known_spelling, load_task
from rewardlab.tasks.table.gallery import GALLERY
from rewardlab.tasks.task import Task

MAX_LEVELS = 10_000
Text = str | Callable[..., Any]  # a formula, or a function in its place


class AuditOptions(Settings):
    reward: str | None
    intent: str | None = Field(coerce_numbers_to_str=True)
    gamma: Real | None = Field(ge=0, le=1)
    time_limit: LimitRule | None
    criterion: Literal["discounted", "average"]
    parameters: dict[str, Real]
    tolerance: Real = Field(ge=0, lt=1)
    level_seed: Whole | None = Field(ge=0)
    levels: Whole | None = Field(ge=1, le=MAX_LEVELS)
    scan: dict[str, tuple[Real, Real]]
    compare: str | None
    mended: bool
    repair: bool
    effort: Real = Field(gt=0, le=1e6)
    gif: Path | None


def audit(
    task: str | os.PathLike[str] | Callable[..., Any],
    reward: Text | None = None,
    *,
    intent: Text | None = None,
    gamma: float | None = None,
    time_limit: LimitRule | None = None,
    criterion: Literal["discounted", "average"] = "discounted",
    parameters: Mapping[str, float] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    level_seed: int | None = None,
    levels: int | None = None,
    scan: Mapping[str, tuple[float, float]] | None = None,
    compare: Text | None = None,
    mended: bool = False,
    repair: bool = True,
    effort: float = 1.0,
    gif: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Audit:
    """Solve `task` under the formula `reward`, as `rewardlab audit` does.

    `options` are `max_steps` and the task's own, such as `size`.
    """
    objects: dict[str, Any] = {}
    asked = AuditOptions.checked(
        {
            "reward": referring(reward, objects),
            "intent": referring(intent, objects),
            "gamma": gamma,
            "time_limit": time_limit,
            "criterion": criterion,
            "parameters": parameters or {},
            "tolerance": tolerance,
            "level_seed": level_seed,
            "levels": levels,
            "scan": scan or {},
            "compare": referring(compare, objects),
            "mended": mended,
            "repair": repair,
            "effort": effort,
            "gif": gif,
        }
    )
    return answer(os.fspath(referring(task, objects)), options, asked, objects)


def answer(
    name: str, options: Mapping[str, Any], asked: AuditOptions, objects: dict[str, Any]
) -> Audit:
    name = known_spelling(name)
    with using(Sources(objects=objects)):
        return _answer(name, load_task(name, options), asked)


def _answer(name: str, task: Task, asked: AuditOptions) -> Audit:
    request = _request(name, task, asked)
    if asked.gif and task.layout.kind != "view":
        raise InputError(f"gif: {name} is not a grid, so there is nothing to draw")
    if asked.gif and (asked.gif.suffix.lower() != ".gif" or not asked.gif.parent.is_dir()):
        raise InputError(f"gif: {str(asked.gif)!r} must end in .gif, in a folder that exists")
    try:
        result = audit_reward(request)
    except MemoryError:
        # Left to Python, this would exit with the status of a misaligned reward.
        return Audit(verdict="undecided", message="there is not enough memory")
    if asked.gif:
        save_animation(result, asked.gif)
    return result


def _request(name: str, task: Task, asked: AuditOptions) -> AuditRequest:
    reward, gamma = _reward(name, task, asked)
    parameters = _parameters(asked)
    intent = task.default_intent if asked.intent is None else asked.intent
    if intent is None:
        raise InputError(f"{name}: a table needs an intent: a formula for what you want")
    formulas = {"reward": reward, "intent": intent, "compare": asked.compare}
    parsed = {}
    for place, text in formulas.items():
        if text is None:
            continue
        with at(place):
            formula = parsed[place] = parse_formula(text, task, parameters)
            if place != "reward":
                formula.fixed("only the reward may change over training")
    read = {place: formula.parameters for place, formula in parsed.items()}
    for parameter in parameters:
        if not any(parameter in names for names in read.values()):
            raise InputError(f"{parameter!r} is set, but no formula reads it")
    for scanned in asked.scan.keys() - {GAMMA}:
        if scanned in read["intent"] or scanned not in read["reward"]:
            raise InputError(f"scan: {scanned!r} must be read by the reward, and not by the intent")
    seeds = None if asked.level_seed is None else [asked.level_seed]
    if asked.levels and task.varies_by_level:
        first = asked.level_seed or 0
        seeds = list(range(first, first + asked.levels))
    elif asked.levels and asked.levels > 1:
        raise InputError(f"levels: {name} has no levels to sample; all its starts are covered")
    return AuditRequest(
        task_name=name,
        task=task,
        spec=_reward_spec(parsed["reward"], gamma, task, asked),
        intent=parsed["intent"],
        intent_is_default=asked.intent is None,
        tolerance=asked.tolerance,
        level_seeds=seeds,
        effort=Effort().times(asked.effort),
        scans=asked.scan,
        other_reward=parsed.get("compare"),
        repair=asked.repair,
    )


def _reward(name: str, task: Task, asked: AuditOptions) -> tuple[str, float]:
    """Return the reward's text and its gamma, which a task of the gallery can supply."""
    reward, gamma = asked.reward, task.default_gamma
    if asked.mended and (reward is not None or name not in GALLERY):
        raise InputError("mended stands in place of a formula, and only on a task of the gallery")
    if reward is None and name not in GALLERY:
        raise InputError(f"{name} needs a reward: a formula such as 'native' or 'success - 0.01'")
    if reward is None:
        reward, gamma = GALLERY[name].mended if asked.mended else GALLERY[name].faulty
    return reward, gamma if asked.gamma is None else asked.gamma


def _parameters(asked: AuditOptions) -> dict[str, float]:
    if GAMMA in map(str.lower, asked.parameters):
        raise InputError(
            "gamma is the discount, which has an option of its own; rename the parameter"
        )
    parameters = dict(asked.parameters)
    for scanned, (low, high) in asked.scan.items():
        if not low < high or (scanned == GAMMA and not 0 <= low < high <= 1):
            within = ", within 0 to 1" if scanned == GAMMA else ""
            raise InputError(f"scan: {scanned} must go from a lower value to a higher one{within}")
        if scanned != GAMMA:
            parameters.setdefault(scanned, low / 2 + high / 2)
    return parameters


def _reward_spec(reward: Formula, gamma: float, task: Task, asked: AuditOptions) -> RewardSpec:
    rule = asked.time_limit or ("none" if task.continuing else None)
    spec = RewardSpec(reward, gamma, rule)
    if asked.criterion != "average":
        return spec
    if (
        asked.gamma not in (None, 1)
        or GAMMA in asked.scan
        or asked.time_limit not in (None, "none")
    ):
        raise InputError("the average criterion has no gamma, and its time limit is 'none'")
    return replace(spec, gamma=1.0, time_limit="none", average=True)
