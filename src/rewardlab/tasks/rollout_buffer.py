"""Rollouts of a compiled simulator, with the policy asked once about each distinct observation.

Calling the network once a step would cost more than everything else. Instead each environment runs
on until it meets an observation that has no answer yet, and those are answered together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, intern
from rewardlab.core.kernels import inlined, kernel, template
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.monitor import ENDS
from rewardlab.tasks.monitoring import KnownSteps, kind_of
from rewardlab.tasks.records import TERMINATED, TIMEOUT

# An environment's place is the index of its current observation, or one of these.
BETWEEN_EPISODES, NOT_INTERNED, FINISHED, NOT_MONITORED = -1, -2, -3, -4


class RolloutBuffer(NamedTuple):
    """The arrays into which a compiled simulator writes a rollout."""

    distinct: InternTable  # of observations, each followed by any stages and any policy's state
    distributions: np.ndarray
    next_states: np.ndarray  # these two hold a policy's states as words
    states: np.ndarray
    key: np.ndarray  # room for one entry of `distinct`
    current_words: np.ndarray  # the world's observations, eight bytes at a time
    streams: np.ndarray
    place: np.ndarray
    steps_taken: np.ndarray
    seen: np.ndarray
    reached: np.ndarray
    actions: np.ndarray
    before: np.ndarray
    after: np.ndarray
    one_episode: bool
    known: KnownSteps  # these three are the monitor's; without one, no field is read
    monitor_states: np.ndarray
    flags: np.ndarray


@kernel
def sample_action(chances: np.ndarray, draw: float) -> int:
    chosen = 0
    for action in range(len(chances)):
        # Rounding can leave some of the draw over, which must not go to an unavailable action.
        if chances[action] > 0:
            chosen = action
            draw -= chances[action]
            if draw < 0:
                break
    return chosen


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _place_of(buffer: RolloutBuffer, env: int) -> int:
    words = buffer.current_words[env]
    if len(buffer.key) > len(words):
        _copy(words, buffer.key)
        shown = buffer.monitor_states[env, : buffer.known.num_shown]
        _copy(shown, buffer.key[len(words) :])
        _copy(buffer.states[env], buffer.key[len(words) + len(shown) :])
        words = buffer.key
    return intern(buffer.distinct, words)


@inlined
def _monitor(buffer: RolloutBuffer, env: int, now: int, record: np.ndarray) -> bool:
    """Apply the monitor's answer to the step just taken. Return whether it has one."""
    known, state = buffer.known, buffer.monitor_states[env]
    kind = kind_of(known, state, buffer.before[env, now], record)
    if kind >= known.answered[0]:
        return False
    _copy(known.next_states[kind], state)
    buffer.flags[env, now] = known.flags[kind]
    if known.flags[kind] & ENDS:
        record[TERMINATED], record[TIMEOUT] = 1, 0
    return True


@template
def play(
    world: Any,
    buffer: RolloutBuffer,
    answered: int,
    begin: Callable[..., bool],
    step: Callable[..., None],
) -> int:
    """Run every environment as far as it can go. Returns how many are waiting."""
    num_envs, num_steps = buffer.seen.shape
    waiting = 0
    for env in range(num_envs):
        record = world.records[env]
        place = buffer.place[env]
        now = buffer.steps_taken[env]
        while now < num_steps:
            if place == FINISHED:
                last = (now - 1) % num_steps
                _copy(buffer.before[env, last], buffer.before[env, now])
                _copy(record, buffer.after[env, now])
                now += 1
                continue
            if place == BETWEEN_EPISODES:
                if not begin(world, env):
                    break
                buffer.states[env] = 0
                buffer.monitor_states[env] = 0
            if place == NOT_MONITORED:
                place = buffer.seen[env, now]
            else:
                if place < 0:
                    place = _place_of(buffer, env)
                if place >= answered:
                    break
                action = sample_action(buffer.distributions[place], uniform(buffer.streams, env))
                if buffer.states.shape[1]:
                    _copy(buffer.next_states[place], buffer.states[env])
                buffer.seen[env, now] = place
                buffer.actions[env, now] = action
                _copy(record, buffer.before[env, now])
                step(world, env, action)
            if len(buffer.known.fields) and not _monitor(buffer, env, now, record):
                place = NOT_MONITORED
                break
            _copy(record, buffer.after[env, now])
            if not record[TERMINATED]:
                place = _place_of(buffer, env)
            buffer.reached[env, now] = place
            if record[TERMINATED] or record[TIMEOUT]:
                place = FINISHED if buffer.one_episode else BETWEEN_EPISODES
            now += 1
        buffer.place[env] = place
        buffer.steps_taken[env] = now
        waiting += now < num_steps
    return waiting
