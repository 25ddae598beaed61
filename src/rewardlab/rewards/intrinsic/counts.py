"""Visit counts: 1 / sqrt(n) on the n-th visit to an observation, or to the values of some facts."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, intern, new_intern_table
from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import scrambled
from rewardlab.core.saved_state import saveable
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.stateful import Arguments, StatefulOperator
from rewardlab.tasks.facts import Batch

MOST_REMEMBERED = 1_000_000


@saveable
class CountTable(NamedTuple):
    keys: InternTable  # each the hash of what was visited, and the number of the episode
    counts: np.ndarray
    episodes: np.ndarray  # [environment], the number of the running one; all 0 over a lifetime


class Counts(StatefulOperator):
    def __init__(self, per_episode: bool) -> None:
        self._per_episode = per_episode

    def initial(self, num_envs: int, rng: np.random.Generator) -> CountTable:
        episodes = np.arange(num_envs, dtype=np.uint64) * np.uint64(self._per_episode)
        return CountTable(new_intern_table(0, 16), np.zeros(0), episodes)

    def abandoned(self, state: CountTable) -> CountTable:
        stride = np.uint64(len(state.episodes) * self._per_episode)
        return state._replace(episodes=state.episodes + stride)

    def __call__(
        self, arguments: Arguments, batch: Batch, context: RewardContext, state: CountTable
    ) -> tuple[np.ndarray, CountTable]:
        if arguments:
            # Adding 0 turns -0 into 0.
            values = np.stack(arguments, axis=-1) + 0.0
            rows = values.reshape(-1, len(arguments)).view(np.uint8)
            hashes, counted = _hashes(rows).reshape(batch.duration.shape), batch.duration > 0
        else:
            assert batch.observed
            hashes = _hashes(batch.observed.observations)[batch.observed.reached]
            counted = batch.shows_more
        if state.keys.used[0] + hashes.size > len(state.counts):
            state = self._with_room(state, hashes.size)
        paid, stride = np.zeros(hashes.shape), len(hashes) * self._per_episode
        _visit(state, hashes, counted, batch.ended, stride, np.zeros(2, np.uint64), paid)
        return paid, state

    def _with_room(self, old: CountTable, room: int) -> CountTable:
        words, counts = old.keys.words[: old.keys.used[0]], old.counts[: old.keys.used[0]]
        kept = np.isin(words[:, 1], old.episodes)
        if not self._per_episode and len(counts) > MOST_REMEMBERED:
            kept = counts > np.median(counts)
        capacity = 2 * (int(kept.sum()) + room)
        new = CountTable(new_intern_table(capacity, 16), np.zeros(capacity), old.episodes)
        _enter(new, words[kept], counts[kept])
        return new


def _hashes(rows: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(rows), np.uint64)
    words = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8))) if rows.shape[1] % 8 else rows
    _hash(words.view(np.uint64), hashes)
    return hashes


@kernel
def _hash(rows: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(rows)):
        for word in rows[row]:
            hashes[row] = scrambled(hashes[row] ^ word) + np.uint64(1)


@kernel
def _enter(table: CountTable, keys: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(keys)):
        table.counts[intern(table.keys, keys[index])] = counts[index]


@kernel
def _visit(
    table: CountTable,
    hashes: np.ndarray,
    counted: np.ndarray,
    ended: np.ndarray,
    stride: int,
    key: np.ndarray,
    paid: np.ndarray,
) -> None:
    # In the order of time, so that no environment is always the first to get somewhere.
    for step in range(hashes.shape[1]):
        for env in range(hashes.shape[0]):
            if counted[env, step]:
                key[0], key[1] = hashes[env, step], table.episodes[env]
                place = intern(table.keys, key)
                table.counts[place] += 1
                paid[env, step] = 1 / np.sqrt(table.counts[place])
            if ended[env, step]:
                table.episodes[env] += np.uint64(stride)
