"""Shares the training levels that MiniGrid has built among workers, and with later commands."""

from typing import Any

from safetensors.numpy import load, save

from rewardlab.core.cache import CacheEntry
from rewardlab.tasks.grid.levels import NO_SEED, LevelPool

_FIELDS = ("cells", "poses", "numbers", "seeds")
_FEWEST_NEW = 256
_NEW_SHARE = 16  # a large pool is written less often: once it has grown by one part in this many


class CachedPool:
    """Keeps a pool that has a place for each of its seeds in step with a file."""

    def __init__(self, pool: LevelPool, identity: Any) -> None:
        """`identity` holds everything but the seed that decides a level."""
        self._pool = pool
        self._num_new = self._due = 0
        self._entry = CacheEntry("levels", "pool", (identity, pool.first_seed, pool.num_seeds))
        self._take_stored()

    def grew_by(self, count: int) -> None:
        self._num_new += count
        if self._num_new >= self._due:
            self._take_stored()
            self._entry.write(save({name: getattr(self._pool, name) for name in _FIELDS}))

    def _take_stored(self) -> None:
        pool = self._pool
        if content := self._entry.read():
            stored = load(content)
            places = stored["seeds"] != NO_SEED
            for name in _FIELDS:
                getattr(pool, name)[places] = stored[name][places]
        built = int((pool.seeds != NO_SEED).sum())
        due = max(_FEWEST_NEW, built // _NEW_SHARE)
        self._num_new, self._due = 0, min(due, max(len(pool.seeds) - built, 1))
