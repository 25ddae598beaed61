"""`rewardlab.Reward`: a finished design on any Gymnasium environment, for any trainer."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import Autoreset

from rewardlab.api.make import TaskEnv, reward_options
from rewardlab.api.stage_observations import StageObservations
from rewardlab.api.vector_reward import TERMS, VectorReward
from rewardlab.rewards.definitions import checked_machines, split_facts
from rewardlab.rewards.monitor import EpisodeMonitor
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.rewards.wrapped import WrappedFormula
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.fact_recorder import FactRecorder
from rewardlab.tasks.gym.grid_facts import set_goal_ends
from rewardlab.tasks.gym.reports import DURATION, Values, inner_recorder
from rewardlab.tasks.gym.wrappers import intercept, wrapped_limit, wrappers_of


class Reward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """A Gymnasium wrapper that replaces an environment's reward with a formula.

    In the formula, `native` is the environment's own reward. A name that is not a known fact is
    read from `info`. It is an error if that key is absent for a whole episode (or for 1,000 steps,
    on a task with no time limit), so list rare keys in `facts`.

    Set `gamma` and `time_limit` to match your trainer, because `potential` depends on them.

    `facts` may instead be a dict that defines new facts by formulas. A fact named `success` or
    `failure` ends the episode. `machines` maps names to the files of reward machines, which can
    also end it. With `observe=True`, the observation also shows the stages that the formula and
    the endings track, such as whether a `once` bonus has been paid.

    After each step, `info["reward_terms"]` holds what each term paid.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **settings: Any) -> Any:
        if isinstance(env, VectorEnv):
            return VectorReward(env, *arguments, **settings)
        return super().__new__(cls)

    def __init__(
        self,
        env: gymnasium.Env,
        formula: str | Callable[..., Any],
        *,
        gamma: float = 0.99,
        time_limit: TimeLimit | None = None,
        parameters: Mapping[str, float] | None = None,
        facts: Iterable[str] | Mapping[str, str] = (),
        machines: Mapping[str, str | os.PathLike[str]] | None = None,
        observe: bool = False,
    ) -> None:
        settings: dict[str, Any] = {
            "gamma": gamma,
            "time_limit": time_limit,
            "parameters": dict(parameters or {}),
            "observe": observe,
        }
        declared, definitions = split_facts(facts)
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, formula=formula, facts=definitions or declared, machines=machines, **settings
        )
        gymnasium.Wrapper.__init__(self, env)
        ours = env.unwrapped if isinstance(env.unwrapped, TaskEnv) else None
        inner = _TaskRecorder(ours) if ours else inner_recorder(env)
        self._names, limit = SpaceFacts(env.observation_space, env.action_space), wrapped_limit(env)
        no_start = dict(ours.task.unknown_at_start) if ours else {}
        texts = checked_machines(machines or {})
        with reward_options(formula, settings) as options:
            self._wrapped = WrappedFormula(
                options,
                self._names,
                inner,
                limit,
                declared,
                definitions,
                texts,
                no_start,
                ours is env,
                ours.task.refused_facts if ours and ours.action_space == env.action_space else {},
            )
        self._recorder = FactRecorder(
            self._names,
            inner,
            self._wrapped.facts | self._wrapped.defaulted,
            limit,
            truncates=False,
        )
        if "success" in self._wrapped.monitor.outcomes:
            set_goal_ends([inner], False)
            if ours:
                ours.task = ours.task.without_goal_square()
        self._with_stages = StageObservations(env.observation_space, self._wrapped.monitor.stages)
        self.observation_space = self._with_stages.space
        self._monitor = EpisodeMonitor(self._wrapped.monitor)
        self._step_reward = options.step_reward(self._wrapped.formula)
        self.time_limit = self._step_reward.context.time_limit
        self._resets_itself = any(isinstance(each, Autoreset) for each in wrappers_of(env))
        self._has_ended = self._is_cut_short = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._begin(observation, info), info

    def _begin(self, observation: Any, info: dict[str, Any]) -> Any:
        self._has_ended = self._is_cut_short = False
        self._monitor = EpisodeMonitor(self._wrapped.monitor)
        self._step_reward.reset()
        self._recorder.reset(observation, info)
        self._wrapped.note(self._recorder.reported)
        return self._with_stages(observation, self._monitor.stages())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._has_ended and self._resets_itself:  # this step is the reset
            observation, *_, info = (
                self.env.reset() if self._is_cut_short else self.env.step(action)
            )
            unpaid = {term.name: 0.0 for term in self._wrapped.formula.terms}
            return self._begin(observation, info), 0.0, False, False, {**info, TERMS: unpaid}
        result = observation, _, terminated, truncated, info = self.env.step(action)
        step, wrapped = self._recorder.step(action, result), self._wrapped
        if wrapped.is_monitored:
            step = self._monitor(step)
            self._is_cut_short = step.terminated and not (terminated or truncated)
            observation = self._with_stages(observation, self._monitor.stages())
            terminated = step.terminated
            info = {**info, **{name: step.facts[name] for name in wrapped.monitor.outcomes}}
        self._has_ended = terminated or truncated
        if wrapped.is_watching:
            wrapped.check(self._recorder.reported, self._has_ended, lambda: result[-1])
        paid, by_term = self._step_reward.pay(step)
        terminated, truncated = self._step_reward.flags(terminated, truncated)
        return observation, paid, terminated, truncated, {**info, TERMS: by_term}


class _TaskRecorder:
    """Records the facts of the steps that `rewardlab.make`'s environment takes under wrappers."""

    def __init__(self, env: TaskEnv) -> None:
        task = env.task
        self.facts, self.state_facts = list(task.facts), list(task.state_facts)
        self.clock_facts = task.clock_facts
        self.is_grid = task.layout.num_cells > 0
        self._env = env
        self._before: Values = {}
        self._after: Values = {}
        intercept(env, "step", self._step)

    def reset(self) -> Values:
        self._before, self._after = {}, {}
        return {"max_steps": float(self._env.max_steps)}

    def take(self, terminated: bool) -> tuple[Values, Values]:
        before, after = self._before, self._after
        # If a wrapper takes no step at all, the state stays.
        self._before, self._after = {}, {k: after[k] for k in self.state_facts if k in after}
        return before, after

    def _step(self, method: Callable[..., Any], action: Any) -> Any:
        result = method(action)
        step, earlier = self._env.last_step, self._after
        assert step
        self._before = self._before or {name: step.before[name] for name in self.state_facts}
        self._after = dict(step.facts)
        if self.is_grid:
            for name in {*self.facts} - {*self.state_facts}:
                self._after[name] = max(self._after[name], earlier.get(name, 0))
        elif "duration" in self.facts and self._env.compiled:
            self._after[DURATION] = earlier.get(DURATION, 0) + step.duration
        return result
