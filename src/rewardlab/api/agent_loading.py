"""Puts a stored agent on a task with a reward. The user's options replace what it remembers."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rewardlab.core.errors import InputError, at
from rewardlab.core.usercode import is_reference
from rewardlab.dissertation.flags import TASK_OPTIONS, Flags, playback_reward
from rewardlab.dissertation.meals import has_energy
from rewardlab.dissertation.pth import read_pth
from rewardlab.learn.controllers import Controller, load_controller
from rewardlab.learn.episodes import Problem
from rewardlab.learn.policy import PackedViews
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.recurrent import new_network
from rewardlab.learn.ppo.networks import has_memory, initial_weights
from rewardlab.learn.ppo.normalisation import InputScale
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.definitions import checked_machines, split_facts, with_definitions
from rewardlab.rewards.formula import Formula, parse_formula, parse_intent
from rewardlab.rewards.monitor import automata_to_see
from rewardlab.rewards.monitored import endings_in, monitored
from rewardlab.study.spec.runs import FactsSpec, FormulaSpec, Run
from rewardlab.study.storage.agents import MODELS, Agent, find_agent, read_agent
from rewardlab.study.storage.store import Store
from rewardlab.tasks.grid.options import SightOptions
from rewardlab.tasks.grid.view import observation_bytes
from rewardlab.tasks.gym.task import GymTask
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.loading import known_spelling, load_task, read_task_file
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Task


@dataclass(frozen=True)
class AgentOptions:
    """The options of `evaluate` and `play`. Where one is None, the agent's own setting is used."""

    env_id: str | None = None
    agent_name: str | None = None
    checkpoint: Path | None = None
    random: bool = False
    fully_obs: bool | None = None
    max_steps: int | None = None
    reward: str | None = None
    intent: str | None = None
    time_bonus: float | None = None
    box_reward: float | None = None
    run_code: bool = False
    policy: str | None = None  # the user's own, in place of an agent
    options: Mapping[str, Any] = field(default_factory=dict)  # of the task, `facts` among them
    parameters: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadedAgent:
    name: str
    task_name: str
    problem: Problem
    context: RewardContext
    policy: Policy | Controller
    reward: FormulaSpec
    intent: FormulaSpec


def load_agent(agent_options: AgentOptions) -> LoadedAgent:
    agent = find_agent_of(agent_options)
    task_name, task = _task(agent_options, agent)
    run = agent.run if agent else None
    if run and agent_options.reward is None and agent_options.intent is None:
        task.unknown_at_start = {}  # an agent of 0.4 may have been paid with 0 for such a value
    if (
        run
        and isinstance(task, GymTask)
        and task.has_wide_actions
        and task_name == run.task.id
        and not run.task.scales_wide_actions
    ):
        task.encoding.leave_wide_actions_unscaled()
    # What the agent remembers may read a fact that a new formula may not.
    refused_facts = task.refused_facts
    if run:
        task.refused_facts = {}
    name, policy, task = player_on(_with_facts(task, run, agent_options), agent, agent_options)
    reward = _reward(agent_options, agent, task_name, task)
    intent = _chosen(agent_options.intent, run.intent if run else None, agent_options)
    intent = intent or FormulaSpec(formula=task.default_intent or "", parameters={})
    formulas = []
    for place, parse, spec in (("reward", parse_formula, reward), ("intent", parse_intent, intent)):
        vocabulary = copy(task)
        if getattr(agent_options, place) is not None:
            vocabulary.refused_facts = refused_facts
        with at(place):
            formulas.append(
                parse(spec.formula, vocabulary, {**spec.parameters, **agent_options.parameters})
            )
    read = {*endings_in(task).parameters, *(name for each in formulas for name in each.parameters)}
    if unread := agent_options.parameters.keys() - read:
        raise InputError(f"{min(unread)!r} is set, but no formula reads it")
    gamma, rule = (run.learner.gamma, run.learner.time_limit) if run else (task.default_gamma, None)
    return LoadedAgent(
        name=name,
        task_name=task_name,
        problem=Problem(task, formulas[0], formulas[1], metrics=_metrics(task, run, agent_options)),
        context=RewardContext(
            gamma, formulas[0].time_limit(rule, gamma), progress=1.0, success=1.0
        ),
        policy=policy,
        reward=reward,
        intent=intent,
    )


def player_on(
    task: Task, agent: Agent | None, agent_options: AgentOptions
) -> tuple[str, Policy | Controller, Task]:
    """Return the name and the policy of whatever is to play, and the task as it sees it."""
    if agent_options.policy:
        name = agent_options.policy.removeprefix("python:")
        return name, load_controller(agent_options.policy), task
    if agent is None or agent_options.random:
        return "random", task.random_policy, task
    if (run := agent.run) and run.learner.observe:
        # It sees what it was trained to see, whatever it is paid now.
        _check_consent(run.reward.formula, is_reference(run.reward.formula), agent_options)
        with at(f"{agent.path}: the reward that the agent was trained on"):
            trained_on = run.with_facts(task.unwrapped)
            reward = parse_formula(run.reward.formula, trained_on, run.reward.parameters)
        shown = automata_to_see(endings_in(trained_on), reward)
        task = monitored(task, endings_in(task), shown, run.learner.gamma)
    return agent.name, _policy(agent, task), task


def _with_facts(task: Task, run: Run | None, agent_options: AgentOptions) -> Task:
    remembered = run.facts if run and run.facts else FactsSpec(formulas={}, parameters={})
    _, given = split_facts(agent_options.options.get("facts"))
    parameters = {**remembered.parameters, **agent_options.parameters}
    machines = remembered.machines | checked_machines(agent_options.options.get("machines", {}))
    return with_definitions(task, remembered.formulas | given, parameters, machines)


def _metrics(task: Task, run: Run | None, agent_options: AgentOptions) -> dict[str, Formula]:
    """Return those of the run's metrics and constraints that can be measured here."""
    metrics = {}
    for name, spec in run.measures.items() if run else ():
        if agent_options.run_code or not is_reference(spec.formula):
            with suppress(InputError):  # another task may lack its facts
                metrics[name] = parse_formula(spec.formula, task, spec.parameters)
    return metrics


def find_agent_of(agent_options: AgentOptions) -> Agent | None:
    if agent_options.policy:
        if agent_options.agent_name or agent_options.checkpoint or agent_options.random:
            raise InputError("--policy takes the place of an agent and of --random; give only one")
        return None
    if agent_options.agent_name and agent_options.checkpoint:
        raise InputError("give --agent-name or --checkpoint, not both")
    if agent_options.agent_name:
        return _read(find_agent(agent_options.env_id, agent_options.agent_name))
    if not (agent_options.checkpoint or agent_options.random):
        raise InputError(
            "name an agent with --agent-name or --checkpoint, or give --policy or --random"
        )
    return _read(agent_options.checkpoint) if agent_options.checkpoint else None


def _read(path: Path) -> Agent:
    if path.suffix.lower() == ".pth" and path.is_file():
        with at(str(path)):
            return Agent(path, read_pth(path), None)
    return read_agent(path)


def _check_consent(text: str, is_code: bool, agent_options: AgentOptions) -> None:
    if is_code and not agent_options.run_code:
        raise InputError(
            f"loading this agent would run the Python code {text!r:.80} that its file names; if "
            "you trust it, give --run-code"
        )


def _task(agent_options: AgentOptions, agent: Agent | None) -> tuple[str, Task]:
    spec, table_text = agent and agent.run and agent.run.task, None
    if agent and spec and agent_options.env_id in (None, spec.id):
        name, options = spec.id, dict(spec.options)
        _check_consent(name, agent_options.env_id is None and ":" in name, agent_options)
        if spec.table_sha256:
            table_text = _table_text(agent.path, spec.id, spec.table_sha256)
    else:
        is_filed = agent and agent.path.absolute().parent.parent.name == MODELS.name
        name = agent_options.env_id or (
            agent.path.absolute().parent.name if agent and is_filed else ""
        )
        if not name:
            raise InputError("the task is not known; name it with --env-id")
        _check_consent(name, agent_options.env_id is None and ":" in name, agent_options)
        options = dict(TASK_OPTIONS.get(known_spelling(name), {}))
        # On another task it must still see as it learnt to.
        seeing = spec.options.keys() & SightOptions.model_fields if spec else ()
        options |= {key: spec.options[key] for key in seeing if spec}
    if agent_options.fully_obs is not None and agent_options.fully_obs != options.get(
        "fully_obs", False
    ):
        # On a small grid both kinds of sight give weights of the same shapes.
        if spec:
            raise InputError(
                "--fully-obs: the agent was trained with the other kind of view; leave this "
                "option out"
            )
        options["fully_obs"] = agent_options.fully_obs
    if agent_options.max_steps is not None:
        options["max_steps"] = agent_options.max_steps
    given = agent_options.options.items()
    options |= {
        key: each
        for key, each in given
        if not (key in ("facts", "machines") and isinstance(each, Mapping))
    }
    return name, load_task(name, options, table_text)


def _table_text(agent: Path, name: str, digest: str) -> str:
    """Return the copy in the agent's results folder, or else the file, if it is still the same."""
    for path in (
        *(Store(each).table_path(digest) for each in agent.absolute().parents),
        Path(name),
    ):
        text = read_task_file(path) if path.is_file() else ""
        if hashlib.sha256(text.encode()).hexdigest() == digest:
            return text
    raise InputError(
        f"the table {name!r} on which the agent was trained is missing or has changed; restore it"
    )


def _chosen(
    text: str | None, remembered: FormulaSpec | None, agent_options: AgentOptions
) -> FormulaSpec | None:
    if text is not None:
        return FormulaSpec(formula=text, parameters=remembered.parameters if remembered else {})
    if remembered:
        _check_consent(remembered.formula, is_reference(remembered.formula), agent_options)
    return remembered


def _reward(agent_options: AgentOptions, agent: Agent | None, name: str, task: Task) -> FormulaSpec:
    remembered = agent.run.reward if agent and agent.run else None
    amounts = {"time_bonus": agent_options.time_bonus, "box_reward": agent_options.box_reward}
    given = {key: value for key, value in amounts.items() if value is not None}
    if given and agent_options.reward is not None:
        raise InputError("--reward replaces --time-bonus and --box-reward; give one or the other")
    if given and has_energy(task):
        return playback_reward(name, task, given, remembered)
    Flags.checked(given).check_pays_no_energy()
    return _chosen(agent_options.reward, remembered, agent_options) or playback_reward(
        name, task, {}, None
    )


def _policy(agent: Agent, task: Task) -> Policy:
    layout = task.layout
    if not task.compiled and layout.num_cells and _mismatch(agent, layout):
        # Release 0.4 compiled some classes that now run as themselves.
        is_whole = bool(agent.run and agent.run.task.options.get("fully_obs"))
        view = Layout(
            "view", observation_bytes(layout.shape), layout.num_actions, 0, layout.shape, is_whole
        )
        if not _mismatch(agent, view):
            return PackedViews(layout, _network(agent, view))
    if mismatch := _mismatch(agent, layout):
        raise InputError(
            f"{agent.path} does not fit this task's observations and actions: {mismatch}; "
            "check --env-id and --fully-obs"
        )
    return _network(agent, layout, agent.input_scale(task))


def _mismatch(agent: Agent, layout: Layout) -> str | None:
    needed = initial_weights(
        layout, agent.network, np.random.default_rng(0), has_memory(agent.weights)
    )
    for name in sorted(needed.keys() | agent.weights.keys()):
        has, wants = (
            each[name].shape if name in each else None for each in (agent.weights, needed)
        )
        if has != wants:
            return f"its {name} has the shape {has}, and the task needs {wants}"
    return None


def _network(agent: Agent, layout: Layout, scale: InputScale | None = None) -> Network:
    weights = {name: np.array(array, np.float32) for name, array in agent.weights.items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"{agent.path} holds weights that are not finite")
    return new_network(layout, agent.network, weights, scale)
