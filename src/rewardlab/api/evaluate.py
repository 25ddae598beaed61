"""`rewardlab.evaluate`: what an agent or a user's own policy earns, over whole unseen episodes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from rewardlab.api.agent_loading import AgentOptions, find_agent_of, load_agent, player_on
from rewardlab.api.run import prepare
from rewardlab.core.errors import InputError, unknown
from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.core.usercode import Sources, referring, using
from rewardlab.learn.controllers import Controller
from rewardlab.learn.episodes import Problem
from rewardlab.learn.evaluation import earnings
from rewardlab.learn.policy import Greedy
from rewardlab.rewards.context import RewardContext
from rewardlab.study.results.means import means_of
from rewardlab.study.spec.runs import conditions, design_label
from rewardlab.tasks.loading import task_name
from rewardlab.tasks.policy import Policy

Study = str | Mapping[str, Any]


class _Sampling(Settings):
    num_episodes: Whole = Field(ge=1, le=1_000_000)
    seed: Whole = Field(ge=0)
    parameters: dict[str, Real]


class _Design(NamedTuple):
    label: str
    problem: Problem
    context: RewardContext


def evaluate(
    task: str | os.PathLike[str] | Callable[..., Any] | Mapping[str, Any] | None = None,
    policy: Any = None,
    *,
    reward: str | Callable[..., Any] | None = None,
    intent: str | Callable[..., Any] | None = None,
    parameters: Mapping[str, float] | None = None,
    num_episodes: int = 200,
    seed: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
    agent_name: str | None = None,
    random: bool = False,
    run_code: bool = False,
    env_id: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a policy or a stored agent, and return what `rewardlab evaluate --json` prints.

    `policy` is a function from an observation to an action, a class whose instances are such
    functions, or a model with a `predict` method. To score a stored agent instead, give
    `checkpoint` or `agent_name`. Other keywords are the task's own options, such as `max_steps`.

    `task` may be a study, as a .toml file or a dict. The result's `designs` then holds the
    policy's return under each design of the study.
    """
    objects: dict[str, Any] = {}
    name = task if task is None or isinstance(task, Mapping) else task_name(task, objects)
    sampling = {"num_episodes": num_episodes, "seed": seed, "parameters": dict(parameters or {})}
    checked = _Sampling.checked(sampling)
    study, name = _study_and_task(name, env_id)
    agent_options = AgentOptions(
        env_id=name,
        agent_name=agent_name,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        random=random,
        fully_obs=options.pop("fully_obs", None),
        max_steps=options.pop("max_steps", None),
        reward=referring(reward, objects),
        intent=referring(intent, objects),
        run_code=run_code,
        policy=referring(policy, objects),
        options=options,
        parameters=checked.parameters,
    )
    with using(Sources(objects=objects)):
        if study is not None:
            return _under_a_study(study, agent_options, checked)
        found = load_agent(agent_options)
        designs = [_Design(found.reward.formula, found.problem, found.context)]
        result = _scores(found.name, found.task_name, found.policy, designs, agent_options, checked)
    del result["designs"]
    return result


def _study_and_task(given: Study | None, env_id: str | None) -> tuple[Study | None, str | None]:
    """Tell a study from a task. Beside a study, `env_id` chooses among its tasks."""

    def is_study(name: Study | None) -> bool:
        return isinstance(name, Mapping) or str(name).lower().endswith(".toml")

    if is_study(given):
        return given, env_id
    if given is not None and env_id is not None:
        raise InputError("the task is named twice; leave out --env-id")
    name = env_id if given is None else str(given)
    return (name, None) if is_study(name) else (None, name)


def _under_a_study(
    study: Study, agent_options: AgentOptions, sampling: _Sampling
) -> dict[str, Any]:
    own = ("reward", "intent", "max_steps", "fully_obs", "options", "parameters")
    if given := [key for key in own if getattr(agent_options, key) not in (None, {})]:
        raise InputError(f"a study has its own {given[0]}, so leave that out")
    plan, sources = prepare(study, [0])
    name, *others = [agent_options.env_id] if agent_options.env_id else plan.tasks
    if others:
        raise InputError(f"choose one of the study's tasks with --env-id: {', '.join(plan.tasks)}")
    if name not in plan.tasks:
        raise unknown("task of the study", name, plan.tasks)
    who, player, task = player_on(plan.tasks[name], find_agent_of(agent_options), agent_options)
    with using(sources):
        designs = [
            _Design(
                design_label(run.design, run.swept),
                replace(run.problem([task]), task=task),
                run.final_context,
            )
            for run, *_ in conditions(plan.runs)
            if run.task.name == name
        ]
        return _scores(who, name, player, designs, agent_options, sampling)


def _scores(
    who: str,
    task: str,
    player: Policy | Controller,
    designs: Sequence[_Design],
    agent_options: AgentOptions,
    sampling: _Sampling,
) -> dict[str, Any]:
    """Play the episodes and return their means. The top-level return is the first design's."""
    first = designs[0].problem

    def means(player: Policy | Controller, designs: Sequence[_Design]) -> dict[str, Any]:
        paying = [(each.problem, each.context) for each in designs]
        totals = earnings(paying, player, sampling.seed, sampling.num_episodes)
        return {
            each.label: {"reward_formula": each.problem.reward.text} | means_of(own, each.problem)
            for each, own in zip(designs, totals, strict=True)
        }

    by_design = means(player, designs)
    result = {
        "agent": who,
        "task": task,
        "path": first.task.path,
        "intent_formula": first.intent.text,
        "episodes": sampling.num_episodes,
        **by_design[designs[0].label],
        "designs": by_design,
    }
    if isinstance(player, Policy) and not agent_options.random:
        (result["greedy"],) = means(Greedy(first.task.layout, player), designs[:1]).values()
    return result
