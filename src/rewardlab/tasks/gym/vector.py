"""Gymnasium's vector environments, whichever way they reset their copies."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rewardlab.tasks.gym.adapted import Adaptation
from rewardlab.tasks.gym.copies import NATIVE, REPORTED, TERMINATED, TRUNCATED, Copies, EpisodeSeeds
from rewardlab.tasks.gym.entries import Entries
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.grid_facts import set_goal_ends
from rewardlab.tasks.gym.reports import INNER_FACTS, InnerRecorder, inner_recorder
from rewardlab.tasks.gym.wrappers import wrapped_limit


def autoreset_mode(vector: Any) -> AutoresetMode:
    return AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def local_copies(vector: Any) -> list[Any]:
    """Return the list of a vector environment's copies, if it keeps them in this process."""
    copies = getattr(vector.unwrapped, "envs", None)
    is_plain = isinstance(copies, list) and all(isinstance(env, gymnasium.Env) for env in copies)
    return copies if copies and is_plain else []


def vector_limit(vector: Any) -> int | None:
    """Return the time limit that a vector environment declares, if it does."""
    inner = vector.unwrapped
    if copies := getattr(inner, "envs", None):
        return wrapped_limit(copies[0])
    config = getattr(inner, "config", None)  # EnvPool's
    limits = (
        config.get("max_episode_steps") if isinstance(config, Mapping) else None,
        getattr(inner, "max_episode_steps", None),
        getattr(inner.spec, "max_episode_steps", None),
    )
    return next((int(each) for each in limits if each and each < 2**31 - 1), None)


class _PassingOn(gymnasium.Wrapper):
    """Puts the facts that are read inside a copy into its `info`."""

    def __init__(self, env: Any, inner: InnerRecorder) -> None:
        super().__init__(env)
        self.inner = inner

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return observation, {INNER_FACTS: self.inner.reset(), **info}

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        _, facts = self.inner.take(bool(terminated))
        facts["failure"] = float(terminated and not facts["success"])
        return observation, reward, terminated, truncated, {INNER_FACTS: facts, **info}


def follow_copies(vector: Any) -> InnerRecorder | None:
    """Let copies in this process report a grid's or a goal's facts. Return one's recorder."""
    copies = getattr(vector.unwrapped, "envs", [])
    for index, env in enumerate(copies):
        if not isinstance(env, _PassingOn) and (inner := inner_recorder(env)):
            copies[index] = _PassingOn(env, inner)
    return copies[0].inner if copies and isinstance(copies[0], _PassingOn) else None


def copy_recorders(vector: Any) -> list[InnerRecorder]:
    copies = getattr(vector.unwrapped, "envs", [])
    return [each.inner for each in copies if isinstance(each, _PassingOn)]


def _reset(vector: Any, **arguments: Any) -> tuple[Any, Any]:
    with warnings.catch_warnings():  # EnvPool's, which `Task.caution` says once
        warnings.filterwarnings("ignore", ".*seeds are fixed")
        return vector.reset(**arguments)


class VectorReader:
    """Tells the last step of each copy's episode from the start of its next.

    `entries` and `reported` are of the steps just taken. A copy that `is_fresh` has been reset, and
    has its start in `first_entries` and `first_reported`.
    """

    def __init__(
        self, vector: Any, names: SpaceFacts, observations: Entries | None, reported: Sequence[str]
    ) -> None:
        count, size = vector.num_envs, observations.size if observations else 0
        self.mode, self._observations, self._names = autoreset_mode(vector), observations, reported
        self._info = names.info_reader(follow_copies(vector), reported)
        self.entries, self.first_entries = np.zeros((2, count, size))
        self.reported, self.first_reported = np.zeros((2, count, len(reported)))
        self.is_fresh, self.has_ended = np.zeros((2, count), bool)
        self.seen: set[str] = set()  # the facts that `info` has held

    def reset(self, observations: Any, info: Mapping[str, Any], mask: Any = True) -> None:
        self._read(observations, info)
        self.is_fresh |= mask
        self.has_ended &= ~self.is_fresh

    def step(self, result: tuple[Any, Any, Any, Any, Mapping[str, Any]]) -> None:
        observations, _, terminated, truncated, info = result
        self._read(observations, info)
        ended = np.logical_or(terminated, truncated)
        self.entries, reported = self.first_entries, self.first_reported
        if self.mode is AutoresetMode.NEXT_STEP:
            self.is_fresh, ended = self.has_ended, ended & ~self.has_ended
        else:
            self.is_fresh = ended & (self.mode is AutoresetMode.SAME_STEP)
        self.has_ended = ended & ~self.is_fresh
        if self.mode is AutoresetMode.SAME_STEP and ended.any():
            self.entries = self.entries.copy()
            for copy in np.flatnonzero(ended) if self._observations else ():
                assert self._observations
                self._observations.write(info["final_obs"][copy], self.entries[copy])
            if "final_info" in info:
                reported = np.where(ended[:, None], self._columns(info["final_info"]), reported)
        if self._names:
            self.reported = np.where(np.isnan(reported), 0.0, reported)

    def _read(self, observations: Any, info: Mapping[str, Any]) -> None:
        if self._observations:
            self._observations.write_all(observations, self.first_entries)
        if self._names:
            self.first_reported = self._columns(info)

    def _columns(self, info: Mapping[str, Any]) -> np.ndarray:
        table = np.full(self.first_reported.shape, np.nan)
        columns = self._info.read_all(info, len(table))
        self.seen |= columns.keys()
        for index, name in enumerate(self._names):
            table[:, index] = columns.get(name, np.nan)
        return table


class VectorCopies(Copies):
    """The first `count` copies of one vector environment. The others repeat their actions."""

    def __init__(
        self, adaptation: Adaptation, count: int, reported: Sequence[str], vector: Any
    ) -> None:
        super().__init__(adaptation, count, reported)
        self._vector, self._count = vector, count
        set_goal_ends(copy_recorders(vector), adaptation.goal_ends)
        self._reader = VectorReader(vector, adaptation.names, adaptation.encoding.entries, reported)
        self._owners = np.arange(vector.num_envs) % count

    def begin(self, waiting: list[int], next_seed: Callable[[int], EpisodeSeeds]) -> list[int]:
        reader = self._reader
        is_cut_off = ~(reader.is_fresh | reader.has_ended)[waiting]
        if len(waiting) == self._count and is_cut_off.any():
            reader.reset(*_reset(self._vector, seed=next_seed(0).level))
        elif reader.mode is AutoresetMode.DISABLED:
            self._reset_some(np.isin(np.arange(len(self._owners)), waiting))
        elif is_cut_off.any():
            # Only a reset of all the copies can restart that one, so no other starts meanwhile.
            return []
        begun = [copy for copy in waiting if reader.is_fresh[copy]]
        self.entries[begun] = reader.first_entries[begun]
        self.results[begun, REPORTED:] = reader.first_reported[begun]
        return begun

    def _reset_some(self, mask: np.ndarray) -> None:
        self._reader.reset(*_reset(self._vector, options={"reset_mask": mask.copy()}), mask)

    def step(self, actions: np.ndarray, playing: np.ndarray) -> None:
        reader, own, results = self._reader, slice(self._count), self.results
        if reader.mode is AutoresetMode.DISABLED and reader.has_ended.any():
            self._reset_some(reader.has_ended.copy())  # spare ones, which are stepped all the same
        reader.step(result := self._vector.step(actions.take(self._owners, axis=0)))
        self.entries[:] = reader.entries[own]
        results[:, NATIVE], results[:, TERMINATED] = result[1][own], result[2][own]
        results[:, TRUNCATED], results[:, REPORTED:] = result[3][own], reader.reported[own]


class FirstCopy(gymnasium.Env):
    """A vector environment's first copy as a plain environment. The others repeat its actions."""

    def __init__(self, vector: Any) -> None:
        self.vector, self._mode = vector, autoreset_mode(vector)
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._batched = batch_space(self.observation_space, vector.num_envs)
        follow_copies(vector)
        self.copy_recorders = copy_recorders(vector)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = _reset(self.vector, seed=seed, options=options)
        return next(iterate(self._batched, observations)), _first(info)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        space, count = self.action_space, self.vector.num_envs
        room: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, room)
        observations, rewards, terminated, truncated, info = self.vector.step(actions)
        observation, ended = next(iterate(self._batched, observations)), terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and ended[0]:
            observation, info = info["final_obs"][0], info.get("final_info", info)
        result = observation, rewards[0], terminated[0], truncated[0], _first(info)
        if self._mode is AutoresetMode.DISABLED and ended.any() and not ended[0]:
            _reset(self.vector, options={"reset_mask": ended})
        return result

    def close(self) -> None:
        self.vector.close()


def _first(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the first copy's part of a vector environment's `info`."""
    own = {}
    for key, value in info.items():
        is_mask = str(key).startswith("_") and key[1:] in info
        if not is_mask and np.ravel(info.get(f"_{key}", True))[0]:
            is_nested = isinstance(value, Mapping)
            own[key] = _first(value) if is_nested else value[0] if np.ndim(value) else value
    return own
