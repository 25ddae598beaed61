"""The facts that a user defines by formulas.

A formula that reads one gets its tree. `success` and `failure` become facts of the task instead,
because scores and findings read them too.
"""

import keyword
from collections.abc import Collection, Hashable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from rewardlab.core.errors import InputError, at
from rewardlab.core.usercode import is_reference
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.operators import Reads, earlier_facts
from rewardlab.rewards.parsing import names_in
from rewardlab.rewards.step_reward import StepReward
from rewardlab.tasks.facts import Batch, Step, is_action_fact, overlaid
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.model import Model, ModelRequest, Replay, Scene
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Caution, Environments, Episode, Rollout, Task

OUTCOMES = ("success", "failure")
_NO_TRAINER = RewardContext(1.0, "deadline")  # an outcome reads neither


def checked_definitions(given: Any) -> dict[str, str]:
    """Check the names and the kinds of the formulas. Names ignore case."""
    if not isinstance(given, Mapping):
        raise InputError('facts: write each as name = "formula"')
    definitions: dict[str, str] = {}
    for key, formula in given.items():
        name = str(key).strip().lower()
        if not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"facts: a formula could not name {key!r}; rename it")
        if name in definitions:
            raise InputError(f"facts: {name!r} stands twice")
        if type(formula) not in (str, int, float) or is_reference(str(formula)):
            raise InputError(f"facts.{name}: input should be a formula")
        definitions[name] = str(formula)
    return definitions


def split_facts(given: Any) -> tuple[list[str], dict[str, str]]:
    """Read `facts`, which lists names that `info` holds rarely, or else names formulas."""
    if isinstance(given, Mapping):
        return [], checked_definitions(given)
    if isinstance(given, str):
        raise InputError(f"facts: give a list of names, as in [{given!r}], or a table of formulas")
    return [str(name).lower() for name in given or ()], {}


def with_definitions(
    task: Task, definitions: Mapping[str, str], parameters: Mapping[str, float]
) -> Task:
    """Return the task with these facts. Its outcomes are fixed at these `parameters`."""
    if not definitions:
        return task
    named, outcomes = copy(task.unwrapped), dict[str, Formula]()
    named.definitions = {}
    for name, text in definitions.items():
        with at(f"facts.{name}"):
            later = {*OUTCOMES} & definitions.keys() - outcomes.keys() - {name}
            if early := later & names_in(text):
                raise InputError(f"it reads {min(early)}, so define that above it")
            if name in OUTCOMES:
                outcomes[name] = _outcome(text, _with_outcomes(named, outcomes), parameters)
            elif name in task.facts:
                raise InputError("the task has a fact of that name; rename it")
            else:
                named.definitions = {**named.definitions, name: text}
    return _with_outcomes(named, outcomes)


def load_with_facts(name: str, options: Mapping[str, Any], parameters: Mapping[str, float]) -> Task:
    """Load a task, among whose options `facts` may name formulas."""
    own = dict(options)
    given = own.pop("facts") if isinstance(own.get("facts"), Mapping) else {}
    task = with_definitions(load_task(name, own), checked_definitions(given), parameters)
    check_definitions(task, parameters)
    return task


def check_definitions(task: Task, parameters: Mapping[str, float]) -> None:
    """Parse each named formula, whether or not anything reads it."""
    for name in task.definitions:
        with at(f"facts.{name}"):
            parse_formula(name, task, parameters)


def outcome_parameters(task: Task) -> dict[str, float]:
    """Return the parameters that the user's `success` and `failure` read."""
    outcomes = task.outcomes.values() if isinstance(task, TaskWithOutcomes) else ()
    return {name: value for each in outcomes for name, value in each.parameters.items()}


def _outcome(text: str, task: Task, parameters: Mapping[str, float]) -> Formula:
    formula = parse_formula(text, task, parameters)
    remembers = any(map(is_action_fact, earlier_facts(formula.summands)))
    if remembers or formula.reads & ~(Reads.BEFORE | Reads.CLOCK):
        raise InputError("it may read only one step's facts and the state before that step")
    return formula


def _with_outcomes(task: Task, outcomes: Mapping[str, Formula]) -> Task:
    return TaskWithOutcomes(task, dict(outcomes)) if outcomes else task


class TaskWithOutcomes(Task):
    """A task whose `success` or `failure` holds wherever a formula is not 0."""

    def __init__(self, task: Task, outcomes: Mapping[str, Formula]) -> None:
        for name in {*Task.__annotations__, *vars(Task)}:
            if not (name.startswith("_") or hasattr(vars(Task).get(name), "__get__")):
                setattr(self, name, getattr(task, name, ()))
        self._task, self.outcomes = task, outcomes
        self.has_goal = task.has_goal or "success" in outcomes
        self.ending_facts = [name for name in self.ending_facts if name not in outcomes]
        timed = [name for name, each in outcomes.items() if Reads.CLOCK in each.reads]
        self.clock_facts = [*task.clock_facts, *timed]

    @property
    def unwrapped(self) -> Task:
        return self._task

    @property
    def facts(self) -> Collection[str]:
        return dict.fromkeys([*self._task.facts, *self.outcomes]).keys()

    @property
    def state_facts(self) -> Collection[str]:
        return [name for name in self._task.state_facts if name not in self.outcomes]

    @property
    def prev_facts(self) -> Collection[str]:
        return [name for name in self._task.prev_facts if name not in self.outcomes]

    @property
    def random_policy(self) -> Policy:
        return self._task.random_policy

    def observation_space(self) -> gymnasium.Space:
        return self._task.observation_space()

    def action_space(self) -> gymnasium.Space:
        return self._task.action_space()

    def to_action(self, chosen: np.ndarray) -> Any:
        return self._task.to_action(chosen)

    def level_key(self, seed: int) -> Hashable:
        return self._task.level_key(seed)

    def caution(self) -> Caution | None:
        return self._task.caution()

    def for_audit(self, max_states: int) -> Task:
        return TaskWithOutcomes(self._task.for_audit(max_states), self.outcomes)

    def for_reading(self, facts: Collection[str]) -> Task:
        return TaskWithOutcomes(self._task.for_reading(self._underlying(facts)), self.outcomes)

    def _underlying(self, facts: Collection[str]) -> frozenset[str]:
        read = frozenset(facts).union(*(each.facts for each in self.outcomes.values()))
        return read.intersection(self._task.facts)

    def judged(self, batch: Batch) -> Batch:
        for name, formula in self.outcomes.items():
            with at(f"facts.{name}"):
                values, _ = formula(batch, _NO_TRAINER, formula.initial_state(len(batch.duration)))
            batch = replace(batch, facts=overlaid(batch.facts, {name: values != 0}))
        return batch

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        return _JudgedEpisode(self._task.episode(rng, seed, options), self.outcomes)

    def episodes(
        self, rng: np.random.Generator, count: int, levels: LevelSeeds
    ) -> Iterator[Episode]:
        inner = self._task.episodes(rng, count, levels)
        return (_JudgedEpisode(each, self.outcomes) for each in inner)

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
    ) -> Environments:
        inner = self._task.environments(rng, num_envs, num_steps, levels, one_episode)
        return _JudgedEnvironments(inner, self)

    def model(self, request: ModelRequest) -> Model:
        is_decisive = not request.decisive_facts.isdisjoint(self.outcomes)
        decisive = self._underlying(request.decisive_facts) if is_decisive else None
        model = self._task.model(
            replace(
                request,
                facts=self._underlying(request.facts),
                earlier_facts=request.earlier_facts
                | earlier_facts(part for each in self.outcomes.values() for part in each.summands),
                decisive_facts=request.decisive_facts if decisive is None else decisive,
            )
        )

        def replay(*walk: Any) -> Replay:
            batch, scenes = model.replay(*walk)
            return Replay(self.judged(batch), scenes)

        return replace(model, steps=lambda *kinds: self.judged(model.steps(*kinds)), replay=replay)


class _JudgedEpisode(Episode):
    def __init__(self, episode: Episode, outcomes: Mapping[str, Formula]) -> None:
        self._episode = episode
        self._outcomes = {name: StepReward(each, _NO_TRAINER) for name, each in outcomes.items()}

    def observation(self) -> Any:
        return self._episode.observation()

    def packed(self) -> np.ndarray:
        return self._episode.packed()

    def is_truncated(self) -> bool:
        return self._episode.is_truncated()

    def picture(self) -> Scene | np.ndarray | None:
        return self._episode.picture()

    def info(self) -> dict[str, Any]:
        return self._episode.info()

    def step(self, action: Any) -> Step:
        step = self._episode.step(action)
        for name, formula in self._outcomes.items():
            step = step._replace(facts={**step.facts, name: float(formula.pay(step)[0] != 0)})
        return step


class _JudgedEnvironments(Environments):
    def __init__(self, environments: Environments, task: TaskWithOutcomes) -> None:
        self._environments, self._task = environments, task

    def rollout(self, policy: Policy) -> Rollout:
        rollout = self._environments.rollout(policy)
        return replace(rollout, batch=self._task.judged(rollout.batch))

    def abandon_episodes(self) -> None:
        self._environments.abandon_episodes()

    def state(self) -> Any:
        return self._environments.state()

    def restore(self, state: Any) -> None:
        self._environments.restore(state)
