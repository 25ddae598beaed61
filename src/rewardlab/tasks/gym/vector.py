"""Gymnasium's vector environments, whichever way they reset their copies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rewardlab.core.errors import InputError
from rewardlab.core.generators import keeping_global_generators
from rewardlab.tasks.gym.adapted import Adaptation
from rewardlab.tasks.gym.autoreset import (
    UNDECLARED,
    check_resets_cleanly,
    declared_mode,
    final_observation,
    reset_vector,
    shows_same_step,
)
from rewardlab.tasks.gym.copies import NATIVE, REPORTED, TERMINATED, TRUNCATED, Copies, EpisodeSeeds
from rewardlab.tasks.gym.entries import Entries
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.grid_facts import set_goal_ends
from rewardlab.tasks.gym.reports import info_of_copy
from rewardlab.tasks.gym.sub_envs import copy_recorders, follow_copies

_TRIAL_STEPS, _TRIAL_RESETS, _TRIAL_ACTIONS = 1000, 32, 6
_TELLING_ENDINGS = 8  # fewer could look like resets by chance


class VectorReader:
    """Tells the last step of each copy's episode from the start of its next.

    `entries` and `reported` are of the steps just taken. A copy that `is_fresh` has been reset, and
    has its start in `first_entries` and `first_reported`.

    An environment that declares no mode is taken to reset in the next step, until its steps show
    otherwise.
    """

    def __init__(
        self, vector: Any, names: SpaceFacts, observations: Entries | None, reported: Sequence[str]
    ) -> None:
        if (declared := declared_mode(vector)) is None and not names.observations.unsupported:
            observations = names.observations
        count, size = vector.num_envs, observations.size if observations else 0
        self._observations, self._names = observations, reported
        self._start: np.ndarray | None = None  # the first copy's, while every ending has shown it
        self._endings_at_start = 0
        self.mode, self._is_assumed = declared or AutoresetMode.NEXT_STEP, declared is None
        self._info = names.info_reader(follow_copies(vector), reported)
        self.entries, self.first_entries = np.zeros((2, count, size))
        self.reported, self.first_reported = np.zeros((2, count, len(reported)))
        self.is_fresh, self.has_ended = np.zeros((2, count), bool)
        self.seen: set[str] = set()  # the facts that `info` has held

    def reset(self, observations: Any, info: Mapping[str, Any], mask: Any = True) -> None:
        if self._observations:
            self._observations.write_all(observations, self.first_entries)
            self._start, self._endings_at_start = self.first_entries[0].copy(), 0
        is_reset = np.broadcast_to(mask, self.is_fresh.shape)[:, None]
        self.first_reported = np.where(is_reset, self._columns(info, np.nan), self.first_reported)
        self.is_fresh |= mask
        self.has_ended &= ~self.is_fresh

    def step(self, result: tuple[Any, Any, Any, Any, Mapping[str, Any]]) -> None:
        observations, rewards, terminated, truncated, info = result
        ended = np.logical_or(terminated, truncated)
        earlier = self.first_entries.copy() if self._is_assumed else self.first_entries
        if self._observations:
            self._observations.write_all(observations, self.first_entries)
        if self._is_assumed:
            self._check_mode(earlier, np.asarray(rewards), ended, info)
        if self.mode is AutoresetMode.NEXT_STEP:
            self.is_fresh, ended = self.has_ended, ended & ~self.has_ended
        else:
            self.is_fresh = ended & (self.mode is AutoresetMode.SAME_STEP)
        self.has_ended = ended & ~self.is_fresh
        self.entries, self.reported = self.first_entries, self._columns(info, 0.0)
        if self.is_fresh.any():
            self.first_reported = self._columns(info, np.nan)
        if self.mode is AutoresetMode.SAME_STEP and ended.any():
            self._read_last_steps(info, ended)

    def _check_mode(
        self, earlier: np.ndarray, rewards: np.ndarray, ended: np.ndarray, info: Mapping[str, Any]
    ) -> None:
        """Check that the step after an ending is a reset, and that the ending itself was none."""
        if ended.any() and shows_same_step(info):
            self.mode, self._is_assumed = AutoresetMode.SAME_STEP, False
            return
        for copy in np.flatnonzero(self.has_ended).tolist():
            last, following = (
                self._start is not None and np.array_equal(entries[copy], self._start)
                for entries in (earlier, self.first_entries)
            )
            if last and not following:
                self._endings_at_start += 1
            else:
                self._start = None
            if ended[copy] or rewards[copy] or self._endings_at_start >= _TELLING_ENDINGS:
                raise InputError(UNDECLARED)

    def _read_last_steps(self, info: Mapping[str, Any], ended: np.ndarray) -> None:
        if self._observations:
            self.entries = self.entries.copy()
            for copy in np.flatnonzero(ended).tolist():
                self._observations.write(final_observation(info, copy), self.entries[copy])
        if "final_info" in info:
            self.reported[ended] = self._columns(info["final_info"], 0.0)[ended]

    def _columns(self, info: Any, if_absent: float) -> np.ndarray:
        table = np.full(self.first_reported.shape, if_absent)
        columns = self._info.read_all(info, len(table)) if self._names else {}
        self.seen |= columns.keys()
        for index, name in enumerate(self._names):
            if column := columns.get(name):
                np.copyto(table[:, index], column.values, where=column.is_present)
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
            reader.reset(*reset_vector(self._vector, seed=next_seed(0).level))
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
        reader, others = self._reader, self._reader.first_entries[~mask]
        reader.reset(*reset_vector(self._vector, options={"reset_mask": mask.copy()}), mask)
        is_gymnasiums = isinstance(self._vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        if not (is_gymnasiums or np.array_equal(others, reader.first_entries[~mask])):
            raise InputError(
                "under the autoreset_mode DISABLED, the vector environment's reset must change "
                "only the copies of options['reset_mask']"
            )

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
        self.vector, self._mode = vector, declared_mode(vector)
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._batched = batch_space(self.observation_space, vector.num_envs)
        follow_copies(vector)
        self.copy_recorders = copy_recorders(vector)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = reset_vector(self.vector, seed=seed, options=options)
        return next(iterate(self._batched, observations)), info_of_copy(info, 0)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        space, count = self.action_space, self.vector.num_envs
        room: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, room)
        observations, rewards, terminated, truncated, info = self.vector.step(actions)
        observation = next(iterate(self._batched, observations))
        ended = np.logical_or(terminated, truncated)
        is_same_step = (
            self._mode is AutoresetMode.SAME_STEP if self._mode else shows_same_step(info)
        )
        if is_same_step and ended[0]:
            observation, info = final_observation(info, 0), info.get("final_info", info)
        result = observation, rewards[0], terminated[0], truncated[0], info_of_copy(info, 0)
        if self._mode is AutoresetMode.DISABLED and ended.any() and not ended[0]:
            reset_vector(self.vector, options={"reset_mask": ended})
        return result

    def close(self) -> None:
        self.vector.close()


def check_autoreset(adaptation: Adaptation, env: FirstCopy) -> None:
    """Refuse a vector environment whose episodes could not be told apart.

    Where it declares no mode, the step after an ending must look like a reset. It must pay nothing,
    ignore the action, and show a first observation.
    """
    vector, encoding = env.vector, adaptation.encoding
    check_resets_cleanly(vector)
    if declared_mode(vector):
        return
    actions = encoding.random_actions(_TRIAL_STEPS, 0)

    @keeping_global_generators()  # or a start that differs by chance would look like a real step
    def past_an_ending(last_action: Any) -> tuple[bytes, bytes] | None:
        """Return the first episode's last observation and the one that follows it."""
        reader = VectorReader(vector, adaptation.names, encoding.entries, ())
        reader.reset(*reset_vector(vector, seed=0))
        for action in actions:
            reader.step(vector.step(np.array([action] * vector.num_envs)))
            if reader.mode is AutoresetMode.SAME_STEP:
                break
            if reader.has_ended[0]:
                last = reader.entries[0].tobytes()
                reader.step(vector.step(np.array([last_action] + [action] * (vector.num_envs - 1))))
                return last, reader.entries[0].tobytes()
        return None

    if not (ending := past_an_ending(actions[0])):
        return
    others = [past_an_ending(action) for action in actions[:_TRIAL_ACTIONS]]
    repeats = others[0] == ending and all(other and other[0] == ending[0] for other in others)
    starts = {encoding.entries.of(env.reset(seed=n)[0]).tobytes() for n in range(_TRIAL_RESETS)}
    if (repeats and len({*others}) > 1) or (len(starts) == 1 and ending[1] not in starts):
        raise InputError(UNDECLARED)
