"""Rollouts of real environments, which step side by side under one policy."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import CannotResume, InputError
from rewardlab.core.interning import InternTable, clear, intern, new_intern_table
from rewardlab.core.kernels import inlined, kernel, specialised
from rewardlab.core.usercode import FAULTS, blame
from rewardlab.tasks.facts import Batch, Facts
from rewardlab.tasks.gym import copies as results
from rewardlab.tasks.gym.copies import Copies, EpisodeSeeds
from rewardlab.tasks.gym.encoding import pack
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS, LevelSeeds
from rewardlab.tasks.monitor import ENDS, Monitor
from rewardlab.tasks.policy import DecisionCache, Policy
from rewardlab.tasks.rollout_buffer import sample_action
from rewardlab.tasks.task import Environments, Rollout

_SEEDS = 2**31  # many environments hand their seed to a generator that takes only 32 bits
# A record holds the clock, a copy's results, the observed entries and the facts of the action.
_CLOCK, _RESULTS = 0, 1
_TERMINATED, _TIMEOUT = _RESULTS + results.TERMINATED, _RESULTS + results.TRUNCATED


class SeedSource:
    """Draws the seeds of one episode after another."""

    def __init__(self, rng: np.random.Generator, levels: LevelSeeds) -> None:
        self.generators, self._levels = (rng, *rng.spawn(1)), levels

    def draw(self) -> EpisodeSeeds:
        (level_rng, chance_rng), levels = self.generators, self._levels
        seed = levels.first + int(level_rng.integers(levels.count))
        level = seed % _SEEDS + _SEEDS * (seed >= EVALUATION_LEVELS.first)
        return EpisodeSeeds(level, int(chance_rng.integers(2**62)) if levels.is_pool else None)


class _Present(NamedTuple):
    """Where each copy stands. A key is an observation, its stages and the policy's state."""

    codes: np.ndarray
    entries: np.ndarray
    results: np.ndarray
    observed: np.ndarray  # the entries that are facts
    records: np.ndarray
    keys: np.ndarray
    numbers: np.ndarray  # this and the next are other views of the keys
    words: np.ndarray
    distinct: InternTable
    place: np.ndarray  # of each key in `distinct`
    playing: np.ndarray
    limit: float


class _Past(NamedTuple):
    """A rollout so far, by step and copy."""

    before: np.ndarray
    after: np.ndarray
    seen: np.ndarray
    reached: np.ndarray
    is_taken: np.ndarray


class GymEnvironments(Environments):
    def __init__(
        self,
        copies: Copies,
        wanted: Collection[str],
        action_rng: np.random.Generator,
        seed_source: SeedSource,
        num_steps: int,
        one_episode: bool,
        monitor: Monitor | None = None,
    ) -> None:
        self._copies, self._adaptation = copies, copies.adaptation
        self._action_rng, self._seed_source = action_rng, seed_source
        self._generators = action_rng, *seed_source.generators
        self._num_steps, self._one_episode = num_steps, one_episode
        names, self._count = self._adaptation.names, len(copies.entries)
        self._observed = [name for name in names.observed if name in wanted]
        self._acted = [name for name in names.acted if name in wanted]
        fields = ["t", "native", "terminated", "timeout", *copies.reported, *self._observed]
        self._fields = {name: at for at, name in enumerate([*fields, *self._acted])}
        # The seeds of each running episode, and what was chosen in it.
        self._seeds = [EpisodeSeeds(0)] * self._count
        self._chosen: list[list[np.ndarray]] = [[] for _ in range(self._count)]
        self._monitor, own = monitor, self._adaptation.encoding.layout
        self._layout = monitor.layout(own) if monitor else own
        self._monitor_states = np.zeros(
            (self._count, monitor.num_bytes if monitor else 0), np.uint8
        )
        self._flags = np.zeros((num_steps, self._count), np.uint8)
        self._never = np.zeros((self._count, 1), bool)
        self._allocate(0)

    def _allocate(self, state_size: int) -> None:
        adaptation, count, layout = self._adaptation, self._count, self._layout
        # Each step can bring two observations: an episode's last and the next one's first.
        capacity = (2 * self._num_steps + 1) * count
        keys = np.zeros((count, layout.num_bytes + 8 * state_size), np.uint8)
        self._cache = DecisionCache(layout, capacity, state_size)
        self._present = _Present(
            codes=adaptation.encoding.codes,
            entries=self._copies.entries,
            results=self._copies.results,
            observed=np.array([adaptation.names.observed[name] for name in self._observed], int),
            records=np.zeros((count, len(self._fields))),
            keys=keys,
            numbers=keys.view(np.float32),
            words=keys.view(np.uint64),
            distinct=new_intern_table(capacity, keys.shape[1]),
            place=np.zeros(count, np.int32),
            playing=np.zeros(count, bool),
            limit=float(adaptation.limit or math.inf),
        )
        shape = (self._num_steps, count)
        before, after = np.zeros((2, *shape, len(self._fields)))
        seen, reached = np.zeros((2, *shape), np.int32)
        self._past = _Past(before, after, seen, reached, np.zeros(shape, bool))
        self._begin = specialised(_begin, self._present, 0, 0)
        self._end_step = specialised(_end_step, self._present, self._past, 0)
        self._start_step: Any = None
        self._monitoring: Any = None
        self.abandon_episodes()

    def abandon_episodes(self) -> None:
        self._present.playing.fill(False)
        self._waiting = list(range(self._count))

    def state(self) -> dict[str, Any]:
        """Return each running episode's seed and actions.

        An environment could be loaded only by running code, so its episode is played again.
        """
        return {
            "seeds": [list(seeds) for seeds in self._seeds],
            "chosen": [np.concatenate(each) if each else np.zeros(0) for each in self._chosen],
            "keys": self._present.keys,
            "monitor": (self._monitor_states, self._present.playing),
            "generators": [rng.bit_generator.state for rng in self._generators],
            "digest": self._copies.digest(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["digest"] is None:
            raise CannotResume
        self._allocate((state["keys"].shape[1] - self._layout.num_bytes) // 8)
        self._seeds = [EpisodeSeeds(*seeds) for seeds in state["seeds"]]
        self._chosen = [[actions] for actions in state["chosen"]]
        present, lengths = self._present, np.array([len(each) for each in state["chosen"]])
        self._start_episodes(self._seeds.__getitem__)
        goes_on = present.playing.copy()
        for now in range(lengths.max()):
            if (~goes_on & (lengths > now)).any():
                raise CannotResume
            present.playing[:] = lengths > now
            clear(present.distinct)
            chosen = np.stack([each[min(now, len(each) - 1)] for each in state["chosen"]])
            self._step(chosen, 0, None)
            goes_on = np.where(lengths > now, present.playing, goes_on)
        if state["digest"] != self._copies.digest():
            raise CannotResume
        self._monitor_states[:] = state["monitor"][0]
        goes_on &= state["monitor"][1]
        present.keys[:], present.playing[:] = state["keys"], goes_on
        self._waiting = np.flatnonzero(~goes_on).tolist()
        for rng, rng_state in zip(self._generators, state["generators"], strict=True):
            rng.bit_generator.state = rng_state

    def rollout(self, policy: Policy) -> Rollout:
        layout, shape = self._adaptation.encoding.layout, (self._num_steps, self._count)
        if self._cache.next_states.shape[1] != policy.state_size:
            self._allocate(policy.state_size)
        present, past, cache = self._present, self._past, self._cache
        keys, used = present.distinct.words.view(np.uint8), present.distinct.used
        clear(present.distinct)
        _intern_all(present)
        cache.count = 0
        if layout.continuous:
            draws = self._action_rng.standard_normal((*shape, layout.num_actions))
        else:
            draws = self._action_rng.random((*shape, 1))
        chosen = np.zeros(draws.shape, np.float32)
        answers = cache.distributions, cache.next_states.view(np.uint64), layout.continuous
        choosing = present, past, *answers, draws, chosen
        self._start_step = self._start_step or specialised(_start_step, *choosing, 0)
        # A disturbed episode is dropped. An idle step then clears what formulas remember of it.
        is_dropped = present.playing.any() and self._copies.were_disturbed()
        if is_dropped:
            self.abandon_episodes()
        for now in range(self._num_steps):
            if self._waiting and (now or not is_dropped):
                self._start_episodes(self._next_seed)
            if self._one_episode and not present.playing.any():
                past.before[now:] = past.after[now:] = present.records
                past.seen[now:], past.reached[now:], past.is_taken[now:] = 0, 0, False
                break
            if (count := used.item()) > cache.count:
                cache.answer(policy, keys[cache.count : count])
            self._start_step(*choosing, now)
            taken = chosen[now] if layout.continuous else chosen[now, :, 0].astype(int)
            self._step(taken, now, self._monitor)
        if (count := used.item()) > cache.count:
            cache.answer(policy, keys[cache.count : count])
        self._adaptation.check_time(present.records[:, _CLOCK].max())
        actions = chosen.swapaxes(0, 1) if layout.continuous else chosen[..., 0].T.astype(np.int32)
        self._keep_running_episodes(actions)
        arrays = (np.ascontiguousarray(each) for each in (past.seen.T, past.reached.T, actions))
        batch = self._batch()
        if self._monitor:
            batch = self._monitor.with_outcomes(batch, self._flags.T)
        return Rollout(batch, *cache.answered(keys), *arrays)

    def _next_seed(self, copy: int) -> EpisodeSeeds:
        self._seeds[copy] = self._seed_source.draw()
        return self._seeds[copy]

    def _start_episodes(self, next_seed: Any) -> None:
        first_state = self._adaptation.encoding.layout.num_bytes // 8
        try:
            for copy in self._copies.begin(self._waiting, next_seed):
                self._monitor_states[copy] = 0
                if (entry := self._begin(self._present, copy, first_state)) >= 0:
                    raise self._adaptation.encoding.unusable(self._present.entries[copy], entry, 0)
        except FAULTS as error:
            raise blame(self._adaptation.name, error) from error
        self._waiting = (~self._present.playing).nonzero()[0].tolist()

    def _step(self, chosen: np.ndarray, now: int, monitor: Monitor | None) -> None:
        present, adaptation = self._present, self._adaptation
        actions = adaptation.encoding.to_actions(chosen)
        if self._acted:
            entries = actions.reshape(self._count, -1).T.astype(float)
            for name in self._acted:
                values = adaptation.names.action_fact(name, entries)
                np.copyto(present.records[:, self._fields[name]], values, where=present.playing)
        try:
            self._copies.step(actions, present.playing)
            if monitor:
                waiting, copy, entry = self._end_monitored_step(monitor, now)
            else:
                waiting, copy, entry = self._end_step(present, self._past, now)
            if entry >= 0:
                time = present.records[copy, _CLOCK]
                raise adaptation.encoding.unusable(present.entries[copy], entry, time)
        except InputError:
            raise
        except FAULTS as error:
            raise blame(adaptation.name, error) from error
        if waiting and not self._one_episode:
            self._waiting = (~present.playing).nonzero()[0].tolist()

    def _end_monitored_step(self, monitor: Monitor, now: int) -> tuple[int, int, int]:
        present, past, flags = self._present, self._past, self._flags[now]
        first = self._adaptation.encoding.layout.num_bytes
        if not self._monitoring:
            self._monitoring = (
                specialised(_take_step, present),
                specialised(_close_monitored, present, past, 0, self._monitor_states, flags, 0, 0),
            )
        take, close = self._monitoring
        copy, entry = take(present)
        if entry >= 0:
            return 0, copy, entry
        # The others' rows are stale, and a formula need not be finite on those.
        rows = present.playing.copy() if False in present.playing.tolist() else slice(None)
        if len(states := self._monitor_states[rows]):
            after = self._columns(present.records[rows], monitor.facts)
            earlier = monitor.earlier_facts
            before = self._columns(past.before[now, rows], earlier) if earlier else {}
            never = self._never[: len(states)]
            steps = Batch(after, before, never, never, ~never)
            self._monitor_states[rows], flags[rows] = monitor.advance(steps, states)
        shown = len(monitor.stages)
        return close(present, past, now, self._monitor_states, flags, first, shown), 0, -1

    def _columns(self, records: np.ndarray, names: Collection[str]) -> dict[str, np.ndarray]:
        fields, limit = self._fields, self._adaptation.max_steps
        return {
            name: records[:, fields[name], None]
            if name in fields
            else np.full((len(records), 1), float(limit))
            for name in names
        }

    def _keep_running_episodes(self, actions: np.ndarray) -> None:
        for copy, time in enumerate(self._present.records[:, _CLOCK].astype(int).tolist()):
            earlier = self._chosen[copy] if time > self._num_steps else []
            self._chosen[copy] = [*earlier, actions[copy, -time:].copy()]

    def _batch(self) -> Batch:
        past, fields, limit = self._past, self._fields, self._adaptation.max_steps
        names = dict.fromkeys([*fields, "max_steps"])

        def facts(records: np.ndarray) -> Facts:
            def read(name: str) -> np.ndarray:
                if name in fields:
                    return records[..., fields[name]].T.copy()
                return np.full(past.seen.T.shape, limit)

            return Facts(names, read)

        after, is_taken = facts(past.after), past.is_taken.T.copy()
        terminated, timeout = (after[name] != 0 for name in ("terminated", "timeout"))
        flags = terminated | ~is_taken, timeout & is_taken, is_taken.astype(int)
        return Batch(after, facts(past.before), *flags)


@inlined
def _observe(present: _Present, copy: int) -> int:
    """Take in a copy's results and observation. Return an entry that cannot be used, or -1."""
    record, first_observed = present.records[copy], _RESULTS + present.results.shape[1]
    for column in range(present.results.shape[1]):
        record[_RESULTS + column] = present.results[copy, column]
    for column, entry in enumerate(present.observed):
        record[first_observed + column] = present.entries[copy, entry]
    return pack(present.codes, present.entries[copy], present.keys[copy], present.numbers[copy])


@kernel
def _intern_all(present: _Present) -> None:
    for copy in range(len(present.place)):
        present.place[copy] = intern(present.distinct, present.words[copy])


@kernel
def _begin(present: _Present, copy: int, first_state: int) -> int:
    present.records[copy] = 0
    present.words[copy, first_state:] = 0
    present.playing[copy] = True
    unusable = _observe(present, copy)
    present.place[copy] = intern(present.distinct, present.words[copy])
    return unusable


@kernel
def _start_step(
    present: _Present,
    past: _Past,
    distributions: np.ndarray,
    next_states: np.ndarray,
    is_continuous: bool,
    draws: np.ndarray,
    chosen: np.ndarray,
    now: int,
) -> None:
    """Note where each copy stands, and sample its action."""
    size, first_state = draws.shape[2], present.words.shape[1] - next_states.shape[1]
    for copy, place in enumerate(present.place):
        past.seen[now, copy] = place
        for field in range(present.records.shape[1]):
            past.before[now, copy, field] = present.records[copy, field]
        for word in range(next_states.shape[1]):
            present.words[copy, first_state + word] = next_states[place, word]
        if not is_continuous:
            chosen[now, copy, 0] = sample_action(distributions[place], draws[now, copy, 0])
            continue
        for at in range(size):
            spread = math.exp(distributions[place, size + at])
            chosen[now, copy, at] = distributions[place, at] + spread * draws[now, copy, at]


@kernel
def _take_step(present: _Present) -> tuple[int, int]:
    """Take in each copy's step. Return any unusable entry, with its copy."""
    for copy in range(len(present.records)):
        record = present.records[copy]
        if present.playing[copy]:
            record[_CLOCK] += 1
            entry = _observe(present, copy)
            if entry >= 0:
                return copy, entry
            is_truncated = record[_TIMEOUT] != 0 or record[_CLOCK] >= present.limit
            record[_TIMEOUT] = is_truncated and not record[_TERMINATED]
    return 0, -1


@kernel
def _close_step(present: _Present, past: _Past, now: int) -> int:
    """Record a step. Return how many copies now wait."""
    waiting = 0
    for copy in range(len(present.records)):
        record = present.records[copy]
        past.is_taken[now, copy] = present.playing[copy]
        if present.playing[copy]:
            present.place[copy] = intern(present.distinct, present.words[copy])
            present.playing[copy] = record[_TIMEOUT] == 0 and record[_TERMINATED] == 0
        waiting += not present.playing[copy]
        past.reached[now, copy] = present.place[copy]
        for field in range(len(record)):
            past.after[now, copy, field] = record[field]
    return waiting


@kernel
def _end_step(present: _Present, past: _Past, now: int) -> tuple[int, int, int]:
    """Run `_take_step` and `_close_step` in one call, for tasks with no monitor between them."""
    copy, entry = _take_step(present)
    return 0 if entry >= 0 else _close_step(present, past, now), copy, entry


@kernel
def _close_monitored(
    present: _Present,
    past: _Past,
    now: int,
    states: np.ndarray,
    flags: np.ndarray,
    first_stage: int,
    num_stages: int,
) -> int:
    for copy in range(len(present.records)):
        if not present.playing[copy]:
            flags[copy] = 0
        for stage in range(num_stages):
            present.keys[copy, first_stage + stage] = states[copy, stage]
        if flags[copy] & ENDS:
            present.records[copy, _TERMINATED], present.records[copy, _TIMEOUT] = 1, 0
    return _close_step(present, past, now)
