"""Levels that come from the cache are those that MiniGrid builds."""

import numpy as np
import pytest

from rewardlab.tasks.grid.levels import NO_SEED
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

LEVELS = LevelSeeds(0, 40)


@pytest.fixture(autouse=True)
def own_levels(tmp_path, monkeypatch):
    from rewardlab.core.cache import CacheEntry

    def entry(kind, name, identity):
        return CacheEntry(str(tmp_path), name, identity)

    monkeypatch.setattr("rewardlab.tasks.grid.level_cache.CacheEntry", entry)


def pool_of(name, fill=False, **options):
    task = load_task(name, options)
    environments = task.environments(np.random.default_rng(0), 400, 1, LEVELS)
    if fill:
        environments.rollout(task.random_policy)
    return task, environments.world.pool


def test_a_second_task_starts_with_the_levels_of_the_first():
    pool_of("MiniGrid-DoorKey-8x8-v0", fill=True)
    task, pool = pool_of("MiniGrid-DoorKey-8x8-v0")
    assert pool.seeds.tolist() == list(range(LEVELS.count))
    for seed in pool.seeds:
        level = task.draw_level(np.random.default_rng(seed))
        assert np.array_equal(pool.cells[seed], level.cells)
        assert (*pool.poses[seed], tuple(pool.numbers[seed])) == level[1:]


def test_other_options_or_a_damaged_file_share_nothing(tmp_path):
    pool_of("MiniGrid-LavaCrossingS9N1-v0", fill=True)
    assert (pool_of("MiniGrid-LavaCrossingS9N1-v0")[1].seeds != NO_SEED).all()
    assert (pool_of("MiniGrid-SimpleCrossingS9N1-v0")[1].seeds == NO_SEED).all()
    assert (pool_of("MiniGrid-LavaCrossingS9N1-v0", num_crossings=2)[1].seeds == NO_SEED).all()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    assert (pool_of("MiniGrid-LavaCrossingS9N1-v0")[1].seeds == NO_SEED).all()
