"""`rewardlab.Reward` on a vector environment, which pays all the copies as one batch."""

import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from rewardlab.api.make import reward_options
from rewardlab.api.stage_observations import StageObservations
from rewardlab.rewards.definitions import checked_machines, split_facts
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.rewards.wrapped import WrappedFormula
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.gym.autoreset import check_resets_one_copy, final_observation, reset_vector
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.grid_facts import set_goal_ends
from rewardlab.tasks.gym.reports import INNER_FACTS, info_of_copy
from rewardlab.tasks.gym.sub_envs import copy_recorders, copy_traits, follow_copies
from rewardlab.tasks.gym.vector import VectorReader

TERMS = "reward_terms"  # the key of `info` that has what each term paid
Columns = dict[str, np.ndarray]  # by fact, each [copy]


class VectorReward(VectorWrapper):
    """What `Reward` returns for a vector environment. It pays all copies in one batch."""

    def __init__(
        self,
        env: VectorEnv,
        formula: str | Callable[..., Any],
        *,
        gamma: float = 0.99,
        time_limit: TimeLimit | None = None,
        parameters: Mapping[str, float] | None = None,
        facts: Iterable[str] | Mapping[str, str] = (),
        machines: Mapping[str, str | os.PathLike[str]] | None = None,
        observe: bool = False,
    ) -> None:
        super().__init__(env)
        settings = {"gamma": gamma, "time_limit": time_limit, "parameters": dict(parameters or {})}
        names = self._names = SpaceFacts(env.single_observation_space, env.single_action_space)
        inner, traits = follow_copies(env), copy_traits(env)
        self._limits = np.array([limit or np.inf for limit in traits.limits], float)
        defined = *split_facts(facts), checked_machines(machines or {})
        with reward_options(formula, settings | {"observe": observe}) as options:
            self._wrapped = WrappedFormula(
                options,
                names,
                inner,
                traits.longest_limit,
                *defined,
                unreachable=traits.refused_facts,
            )
        reward, read, monitor = self._wrapped.formula, self._wrapped.facts, self._wrapped.monitor
        if monitor.endings.trees:
            check_resets_one_copy(env)
        set_goal_ends(copy_recorders(env), "success" not in monitor.outcomes)
        self._with_stages = StageObservations(env.single_observation_space, monitor.stages)
        if monitor.stages:
            self.single_observation_space = self._with_stages.space
            self.observation_space = batch_space(self._with_stages.space, env.num_envs)
        self._cells = np.zeros((len(monitor.cells), env.num_envs))
        self._is_cut_short = np.zeros(env.num_envs, bool)  # and waits for the next step's reset
        self._step_reward = options.step_reward(reward)
        self.time_limit = self._step_reward.context.time_limit
        self._observed = {name: at for name, at in names.observed.items() if name in read}
        self._acted = [name for name in names.acted if name in read]
        reported = {*self._wrapped.from_info, *(inner.facts if inner else ())}
        self._reported = sorted(reported & read | self._wrapped.defaulted)
        observations = names.observations if self._observed else None
        self._reader = VectorReader(env, names, observations, self._reported)
        self._state, self._time = reward.initial_state(env.num_envs), np.zeros(env.num_envs)
        self._before: Columns = {}

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = reset_vector(self.env, seed=seed, options=options)
        self._reader.reset(observations, info, mask)
        for term, states in zip(self._wrapped.formula.terms, self._state, strict=True):
            for call_state in states if term.memories else ():
                call_state[mask] = 0
        self._begin(mask)
        self._is_cut_short &= ~mask
        return self._shown(observations), _without_inner_facts(info)

    def _shown(self, observations: Any, copy: int | slice = slice(None)) -> Any:
        count = len(self._wrapped.monitor.stages)
        return self._with_stages(observations, self._cells[:count, copy].T.astype(int))

    def _restart(self, mask: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """Reset the copies whose episodes only this wrapper has ended."""
        observations, info = self.env.reset(options={"reset_mask": mask.copy()})
        self._reader.reset(observations, info, mask)
        return observations, info

    def _states(self, entries: np.ndarray, reported: np.ndarray) -> Columns:
        states = {name: entries[:, at].copy() for name, at in self._observed.items()}
        states |= zip(self._reported, reported.T, strict=True)
        return states | {"max_steps": np.fmin(states.get("max_steps", np.inf), self._limits)}

    def _begin(self, mask: np.ndarray) -> None:
        start = self._states(self._reader.first_entries, self._reader.first_reported)
        for name, values in (start | self._names.at_start()).items():
            self._before[name] = np.where(mask, values, self._before.get(name, 0.0))
        self._time, self._cells[:, mask] = np.where(mask, 0, self._time), 0

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        reader, wrapped = self._reader, self._wrapped
        acted = self._action_facts(actions)
        result = observations, native, terminated, truncated, info = self.env.step(actions)
        reader.step(result)
        reader.entries = reader.entries.copy()
        if (waited := self._is_cut_short.copy()).any():
            observations, _ = self._restart(waited)
            terminated, truncated = terminated & ~waited, truncated & ~waited
        is_idle = reader.is_fresh & (reader.mode is AutoresetMode.NEXT_STEP)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        timeout, self._time = truncated & ~terminated, self._time + 1
        facts = self._states(reader.entries, reader.reported) | acted
        facts |= {"t": self._time, "native": native, "terminated": terminated, "timeout": timeout}
        if wrapped.is_watching:
            wrapped.check(
                reader.seen, bool((terminated | timeout).any()), lambda: info_of_copy(info, 0)
            )
        after, before = (
            {name: np.array(column, float)[:, None] for name, column in each.items()}
            for each in (facts, self._before)
        )
        flags = (each[:, None] for each in (terminated | is_idle, timeout, 1 - is_idle))
        batch = Batch(after, before, *flags)
        if wrapped.is_monitored:
            held, cells = wrapped.monitor.follow(batch, self._cells)
            batch, self._cells[:] = (
                wrapped.monitor.judged(batch, held),
                np.reshape(cells, self._cells.shape),
            )
            cut_short = batch.terminated[:, 0] & ~(terminated | truncated | is_idle)
            terminated, timeout = batch.terminated[:, 0] & ~is_idle, batch.timeout[:, 0]
            observations, info = self._close(observations, info, cut_short)
            for name in wrapped.monitor.outcomes:
                info |= {name: held[name][:, 0], f"_{name}": ~is_idle}
        paid, self._state = wrapped.formula.payments(batch, self._step_reward.context, self._state)
        self._before = {name: column[:, 0] for name, column in after.items()}
        if reader.is_fresh.any():
            self._begin(reader.is_fresh)
        by_term: Columns = {}
        for term, values in zip(wrapped.formula.terms, paid, strict=True):
            by_term[term.name] = by_term.get(term.name, 0.0) + values[:, 0]
        if self._step_reward.settles:
            terminated, truncated = terminated | timeout, truncated & ~timeout
        every = np.ones(self.num_envs, bool)
        masked = by_term | {f"_{name}": every for name in by_term}  # as Gymnasium's own `info` is
        info = _without_inner_facts(info) | {TERMS: masked, f"_{TERMS}": every}
        return self._shown(observations), sum(by_term.values()), terminated, truncated, info

    def _close(self, observations: Any, info: Any, cut_short: np.ndarray) -> tuple[Any, Any]:
        """Treat the episodes that were cut short as the environment treats those that it ends."""
        mode, info = self._reader.mode, dict(info)
        self._is_cut_short = cut_short & (mode is AutoresetMode.NEXT_STEP)
        if mode is not AutoresetMode.SAME_STEP:
            return observations, info
        final = np.full(self.num_envs, None)
        for copy in np.flatnonzero(self._reader.is_fresh).tolist():
            final[copy] = final_observation(info, copy)
        if cut_short.any():
            last = list(iterate(self.env.observation_space, deepcopy(observations)))
            for copy in np.flatnonzero(cut_short).tolist():
                final[copy] = last[copy]
            observations, _ = self._restart(cut_short)
        for copy in np.flatnonzero(ended := self._reader.is_fresh.copy()).tolist():
            final[copy] = self._shown(final[copy], copy)
        return observations, info | (
            {"final_obs": final, "_final_obs": ended} if ended.any() else {}
        )

    def _action_facts(self, actions: Any) -> Columns:
        if not self._acted:
            return {}
        entries = np.empty((self.num_envs, self._names.actions.size))
        self._names.actions.write_all(actions, entries)
        return {name: self._names.action_fact(name, entries.T) for name in self._acted}


def _without_inner_facts(info: Mapping[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in info.items() if key not in (INNER_FACTS, f"_{INNER_FACTS}")}
