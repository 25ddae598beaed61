"""Rollouts of a compiled simulator, with the policy asked once about each distinct observation.

Calling the network once a step would cost more than everything else. Instead each environment runs
on until it meets an observation that has no answer yet, and those are answered together.

A simulator's `world` is a named tuple with at least `records` [environment, field] and
`observations` [environment, byte], which its `begin` and `step` kernels keep up to date.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, clear, intern, new_intern_table
from rewardlab.core.kernels import inlined, kernel, template
from rewardlab.core.random_streams import new_streams, uniform
from rewardlab.core.saved_state import fill
from rewardlab.tasks.facts import Batch, Facts, Reader
from rewardlab.tasks.policy import DecisionCache, Policy
from rewardlab.tasks.records import CLOCK, DURATION, TERMINATED, TIMEOUT
from rewardlab.tasks.task import Environments, Rollout, Task

# An environment's place is the index of its current observation, or one of these.
BETWEEN_EPISODES, NOT_INTERNED, FINISHED = -1, -2, -3


class RolloutBuffer(NamedTuple):
    """The arrays into which a compiled simulator writes a rollout."""

    distinct: InternTable  # of observations, each followed by the policy's state if it has one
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


@kernel
def _sample_action(chances: np.ndarray, draw: float) -> int:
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
    if buffer.states.shape[1]:
        _copy(words, buffer.key)
        _copy(buffer.states[env], buffer.key[len(words) :])
        words = buffer.key
    return intern(buffer.distinct, words)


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
            if place < 0:
                place = _place_of(buffer, env)
            if place >= answered:
                break
            action = _sample_action(buffer.distributions[place], uniform(buffer.streams, env))
            if buffer.states.shape[1]:
                _copy(buffer.next_states[place], buffer.states[env])
            buffer.seen[env, now] = place
            buffer.actions[env, now] = action
            _copy(record, buffer.before[env, now])
            step(world, env, action)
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


class CompiledTask(Task):
    compiled = True
    readers: Mapping[str, Reader]
    state_readers: Mapping[str, Reader]

    @property
    def facts(self) -> Collection[str]:
        return self.readers.keys()

    @property
    def state_facts(self) -> Collection[str]:
        return self.state_readers.keys()

    def batch(self, before: np.ndarray, after: np.ndarray) -> Batch:
        """Return the facts in records of the shape [environment, step, field]."""
        return Batch(
            facts=Facts(self.readers, lambda name: self.readers[name](after)),
            before=Facts(self.state_readers, lambda name: self.state_readers[name](before)),
            terminated=after[..., TERMINATED] != 0,
            timeout=after[..., TIMEOUT] != 0,
            duration=after[..., DURATION],
        )

    def steps_at(self, records: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        """Report steps [..., before or after, field] as if they began with `clock` time gone."""
        before, after = records[..., 0, :], records[..., 1, :].copy()
        after[..., CLOCK] = clock + after[..., DURATION]
        if limited:
            overrun = after[..., CLOCK] > self.max_steps
            after[overrun] = self._not_taken(after[overrun])
            at_limit = after[..., CLOCK] >= self.max_steps
            after[..., TIMEOUT] = overrun | at_limit & (after[..., TERMINATED] == 0)
        return self.batch(before, after)

    def _not_taken(self, after: np.ndarray) -> np.ndarray:
        after[:, CLOCK] -= after[:, DURATION]
        after[:, [DURATION, TERMINATED]] = 0
        return after

    def step_once(self, world: Any, step: Callable[..., None], action: int) -> Batch:
        """Step a world of one environment."""
        before = world.records[None].copy()
        step(world, 0, action)
        return self.batch(before, world.records[None].copy())


class CompiledEnvironments(Environments):
    def __init__(
        self,
        task: CompiledTask,
        world: Any,
        rng: np.random.Generator,
        num_steps: int,
        one_episode: bool,
    ) -> None:
        self.task = task
        self.world = world
        num_envs, num_fields = world.records.shape
        shape = (num_envs, num_steps)
        self.buffer = RolloutBuffer(
            **self._for_policy(shape, 0),
            current_words=world.observations.view(np.uint64),
            streams=new_streams(rng, num_envs),
            place=np.full(num_envs, BETWEEN_EPISODES, np.int64),
            steps_taken=np.zeros(num_envs, np.int64),
            seen=np.zeros(shape, np.int32),
            reached=np.zeros(shape, np.int32),
            actions=np.zeros(shape, np.int32),
            before=np.zeros((*shape, num_fields), np.int32),
            after=np.zeros((*shape, num_fields), np.int32),
            one_episode=one_episode,
        )

    def _for_policy(self, shape: tuple[int, ...], state_size: int) -> dict[str, Any]:
        """Allocate the parts of the buffer whose size depends on the policy's state."""
        # Each step can bring two observations: an episode's last and the next one's first.
        layout, capacity = self.task.layout, 2 * shape[0] * shape[1]
        self._cache = DecisionCache(layout, capacity, state_size)
        distinct = new_intern_table(capacity, layout.num_bytes + 8 * state_size)
        return {
            "distinct": distinct,
            "distributions": self._cache.distributions,
            "next_states": self._cache.next_states.view(np.uint64),
            "states": np.zeros((shape[0], state_size), np.uint64),
            "key": np.zeros_like(distinct.words[0]),
        }

    def _fit(self, state_size: int) -> None:
        if self.buffer.states.shape[1] != state_size:
            self.buffer = self.buffer._replace(
                **self._for_policy(self.buffer.seen.shape, state_size)
            )

    @abstractmethod
    def play(self, answered: int) -> int:
        """Call the `play` template with this simulator's kernels."""

    def abandon_episodes(self) -> None:
        self.buffer.place.fill(BETWEEN_EPISODES)

    def state(self) -> list[np.ndarray]:
        arrays = [part for part in self.world if isinstance(part, np.ndarray)]
        return [self.buffer.states, *arrays, self.buffer.streams, self.buffer.place]

    def restore(self, state: list[np.ndarray]) -> None:
        self._fit(state[0].shape[1])
        fill(self.state(), state)

    def rollout(self, policy: Policy) -> Rollout:
        self._fit(policy.state_size)
        buffer, cache = self.buffer, self._cache
        clear(buffer.distinct)
        buffer.place[buffer.place >= 0] = NOT_INTERNED
        buffer.steps_taken.fill(0)
        keys = buffer.distinct.words.view(np.uint8)
        cache.count, waiting = 0, 1
        while waiting:
            waiting = self.play(cache.count)
            if (count := int(buffer.distinct.used[0])) > cache.count:
                cache.answer(policy, keys[cache.count : count])
        batch = self.task.batch(buffer.before, buffer.after)
        return Rollout(batch, *cache.answered(keys), buffer.seen, buffer.reached, buffer.actions)
