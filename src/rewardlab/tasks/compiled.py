"""What the tasks with a compiled simulator share: their episodes, their rollouts and their facts.

A simulator's `world` is a named tuple with at least `records` [environment, field] and
`observations` [environment, byte], which its `begin` and `step` kernels keep up to date.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rewardlab.core.interning import clear, new_intern_table
from rewardlab.core.kernels import specialised
from rewardlab.core.random_streams import new_streams
from rewardlab.core.saved_state import fill
from rewardlab.tasks.facts import Batch, Facts, Step
from rewardlab.tasks.level_seeds import FRESH_LEVELS, LevelSeeds
from rewardlab.tasks.model import Scene
from rewardlab.tasks.monitor import Monitor
from rewardlab.tasks.monitoring import KnownSteps, answer_new_kinds, new_known_steps
from rewardlab.tasks.policy import DecisionCache, Policy, RandomPolicy
from rewardlab.tasks.records import CLOCK, DURATION, TERMINATED, TIMEOUT, Reader, fields_read
from rewardlab.tasks.rollout_buffer import BETWEEN_EPISODES, NOT_INTERNED, RolloutBuffer
from rewardlab.tasks.task import Environments, Episode, Rollout, Task

# Apart from the tasks, as machine code cannot be pickled with them.
_STEP_KERNELS: WeakKeyDictionary[Task, Callable[..., None]] = WeakKeyDictionary()
# Training and each evaluation share these. A monitor belongs to one task.
_KNOWN_STEPS: WeakKeyDictionary[Monitor, KnownSteps] = WeakKeyDictionary()


class Kernels(NamedTuple):
    begin: Callable[..., bool]  # (world, environment), which returns whether it could
    step: Callable[..., None]  # (world, environment, action)
    play: Callable[..., int]  # (world, buffer, answered), the `play` template with those two


class CompiledTask(Task):
    compiled = True
    kernels: Kernels
    readers: Mapping[str, Reader]
    state_readers: Mapping[str, Reader]

    @property
    def facts(self) -> Collection[str]:
        return self.readers.keys()

    @property
    def state_facts(self) -> Collection[str]:
        return self.state_readers.keys()

    @cached_property
    def prev_readers(self) -> Mapping[str, Reader]:
        return {**self.state_readers, "action": self.readers["action"]}

    @abstractmethod
    def new_world(self, rng: np.random.Generator, num_envs: int, levels: LevelSeeds) -> Any: ...

    @abstractmethod
    def observation_of(self, world: Any, env: int) -> Any:
        """Return one environment's observation, as a member of the observation space."""

    def picture_of(self, world: Any) -> Scene | np.ndarray | None:
        return None

    def available(self, observations: np.ndarray) -> np.ndarray | None:
        """Return the mask of the actions on offer, or None if all of them always are."""
        return None

    def saved_arrays(self, world: Any) -> list[np.ndarray]:
        """Return every array of the world that changes."""
        return [part for part in world if isinstance(part, np.ndarray)]

    def player(self, world: Any, buffer: RolloutBuffer) -> Callable[[int], int]:
        """Return the `play` kernel for this world and buffer. It takes the number of answers."""
        return partial(specialised(self.kernels.play, world, buffer, 0), world, buffer)

    @property
    def random_policy(self) -> Policy:
        return RandomPolicy(self.layout, self.available)

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        return CompiledEpisode(self, self.new_world(rng, 1, FRESH_LEVELS))

    def episodes(
        self, rng: np.random.Generator, count: int, levels: LevelSeeds
    ) -> Iterator[Episode]:
        world = self.new_world(rng, count, levels)
        return (CompiledEpisode(self, world, env) for env in range(count))

    def with_limit(self, max_steps: int) -> Task:
        longer = copy(self)
        longer.max_steps = max_steps
        return longer

    def step_kernel(self, world: Any) -> Callable[[Any, int, int], None]:
        if self not in _STEP_KERNELS:
            _STEP_KERNELS[self] = specialised(self.kernels.step, world, 0, 0)
        return _STEP_KERNELS[self]

    def begin(self, world: Any, env: int) -> None:
        self.kernels.begin(world, env)

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
        monitor: Monitor | None = None,
    ) -> Environments:
        world = self.new_world(rng, num_envs, levels)
        return CompiledEnvironments(self, world, rng, num_steps, one_episode, monitor)

    def known_steps(self, monitor: Monitor | None) -> KnownSteps:
        if monitor is None:
            return new_known_steps(None)
        if monitor not in _KNOWN_STEPS:
            before = fields_read(self.prev_readers[name] for name in monitor.earlier_facts)
            after = fields_read(self.readers[name] for name in monitor.facts)
            _KNOWN_STEPS[monitor] = new_known_steps(monitor, before, after | {DURATION})
        return _KNOWN_STEPS[monitor]

    def batch(self, before: np.ndarray, after: np.ndarray) -> Batch:
        """Return the facts in records of the shape [environment, step, field]."""

        def facts(readers: Mapping[str, Reader], records: np.ndarray) -> Facts:
            by_field, shape = np.moveaxis(records, -1, 0), records.shape[:-1]
            return Facts(readers, lambda name: np.broadcast_to(readers[name](by_field), shape))

        return Batch(
            facts=facts(self.readers, after),
            before=facts(self.prev_readers, before),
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


class _RecordFacts(Mapping[str, float]):
    """The facts in one record. Each is worked out when it is read, as most never are."""

    def __init__(self, readers: Mapping[str, Reader], record: list[int]) -> None:
        self._readers, self._record = readers, record

    def __getitem__(self, name: str) -> float:
        return float(self._readers[name](self._record))

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


class CompiledEpisode(Episode):
    def __init__(self, task: CompiledTask, world: Any, env: int = 0) -> None:
        self.task, self.world, self._env = task, world, env
        task.begin(world, env)
        self._record = world.records[env].tolist()

    def observation(self) -> Any:
        return self.task.observation_of(self.world, self._env)

    def packed(self) -> np.ndarray:
        return self.world.observations[self._env]

    def picture(self) -> Scene | np.ndarray | None:
        return None if self._env else self.task.picture_of(self.world)

    def is_truncated(self) -> bool:
        return bool(self._record[TIMEOUT]) or self._record[CLOCK] >= self.task.max_steps

    def info(self) -> dict[str, Any]:
        mask = self.task.available(self.world.observations)
        return {} if mask is None else {"action_mask": mask[self._env].astype(np.int8)}

    def step(self, action: Any) -> Step:
        task, taken = self.task, int(action)
        if taken != action or not 0 <= taken < task.layout.num_actions:
            raise ValueError(f"the action {action!r} is not in {task.action_space()}")
        # Gymnasium wants every action to work. A stand-in adds no behaviour that the task lacks,
        # whereas doing nothing would add a way to wait.
        if (mask := task.available(self.world.observations)) is not None and not mask[
            self._env, taken
        ]:
            taken = int(mask[self._env].argmax())
        before = _RecordFacts(task.prev_readers, self._record)
        task.step_kernel(self.world)(self.world, self._env, taken)
        record = self._record = self.world.records[self._env].tolist()
        facts = {name: float(read(record)) for name, read in task.readers.items()}
        return Step(facts, before, record[TERMINATED] != 0, record[TIMEOUT] != 0, record[DURATION])


class CompiledEnvironments(Environments):
    def __init__(
        self,
        task: CompiledTask,
        world: Any,
        rng: np.random.Generator,
        num_steps: int,
        one_episode: bool,
        monitor: Monitor | None,
    ) -> None:
        self.task = task
        self.world = world
        self._monitor, known = monitor, task.known_steps(monitor)
        self._layout = monitor.layout(task.layout) if monitor else task.layout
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
            known=known,
            monitor_states=np.zeros((num_envs, known.next_states.shape[1]), np.uint64),
            flags=np.zeros(shape, np.uint8),
        )
        self._play = task.player(world, self.buffer)

    def _for_policy(self, shape: tuple[int, ...], state_size: int) -> dict[str, Any]:
        """Allocate the parts of the buffer whose size depends on the policy's state."""
        # Each step can bring two observations: an episode's last and the next one's first.
        layout, capacity = self._layout, 2 * shape[0] * shape[1]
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
            self._play = self.task.player(self.world, self.buffer)

    def abandon_episodes(self) -> None:
        self.buffer.place.fill(BETWEEN_EPISODES)

    def state(self) -> list[np.ndarray]:
        arrays = self.task.saved_arrays(self.world)
        buffer = self.buffer
        return [buffer.states, *arrays, buffer.streams, buffer.place, buffer.monitor_states]

    def restore(self, state: list[np.ndarray]) -> None:
        self._fit(state[0].shape[1])
        fill(self.state(), state)

    def rollout(self, policy: Policy) -> Rollout:
        self._fit(policy.state_size)
        buffer, cache, monitor = self.buffer, self._cache, self._monitor
        clear(buffer.distinct)
        buffer.place[buffer.place >= 0] = NOT_INTERNED
        buffer.steps_taken.fill(0)
        keys = buffer.distinct.words.view(np.uint8)
        cache.count, waiting = 0, 1
        while waiting:
            waiting = self._play(cache.count)
            if (count := int(buffer.distinct.used[0])) > cache.count:
                cache.answer(policy, keys[cache.count : count])
            if monitor:
                answer_new_kinds(buffer.known, monitor, self.task.batch, self.world.records.shape)
        batch = self.task.batch(buffer.before, buffer.after)
        if monitor:
            batch = monitor.with_outcomes(batch, buffer.flags)
        return Rollout(batch, *cache.answered(keys), buffer.seen, buffer.reached, buffer.actions)
