"""Starting positions, and the pool from which the compiled simulator draws them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import uniform
from rewardlab.tasks.level_seeds import LevelSeeds

NO_SEED = NO_TARGET = -1
# Places in a level's `numbers`: a second cell that matters, two cells that the mission describes,
# and from there on where each moving obstacle is.
OTHER_X, OTHER_Y, MISSION, OBSTACLES_FROM = 0, 1, 2, 4
POSE_FIELDS = 5
_MOST_KEPT = 65_536
_MOST_BYTES = 64_000_000
# With far more seeds than places a level is rarely met twice, so keeping many gains nothing.
_KEPT_OF_FRESH = 4096


class Level(NamedTuple):
    cells: np.ndarray  # [x, y]
    x: int
    y: int
    direction: int
    target_x: int = NO_TARGET
    target_y: int = NO_TARGET
    numbers: tuple[int, ...] = (NO_TARGET, NO_TARGET, 0, 0)

    @property
    def key(self) -> Hashable:
        return self.cells.tobytes(), *self[1:]


DrawLevel = Callable[[np.random.Generator], Level]


class LevelPool(NamedTuple):
    """The levels built so far. Seed s is kept at the place s % places, until another needs it."""

    first_seed: int
    num_seeds: int
    seeds: np.ndarray
    cells: np.ndarray
    poses: np.ndarray  # the fields of Level between `cells` and `numbers`
    numbers: np.ndarray


def empty_pool(seeds: LevelSeeds, example: Level) -> LevelPool:
    places = seeds.count if seeds.count <= 16 * _MOST_KEPT else _KEPT_OF_FRESH
    places = min(places, _MOST_KEPT, _MOST_BYTES // example.cells.nbytes)
    return LevelPool(
        seeds.first,
        seeds.count,
        np.full(places, NO_SEED, np.int64),
        np.zeros((places, *example.cells.shape), np.uint16),
        np.zeros((places, POSE_FIELDS), np.int32),
        np.zeros((places, len(example.numbers)), np.int32),
    )


def full_pool(levels: Sequence[Level]) -> LevelPool:
    """A pool of equally likely levels, with nothing left to build."""
    pool = empty_pool(LevelSeeds(0, len(levels)), levels[0])
    for seed, level in enumerate(levels):
        keep(pool, seed, level)
    return pool


def keep(pool: LevelPool, seed: int, level: Level) -> None:
    place = seed % len(pool.seeds)
    pool.cells[place] = level.cells
    pool.poses[place] = level[1 : 1 + POSE_FIELDS]
    pool.numbers[place] = level.numbers
    pool.seeds[place] = seed


def build_wanted(pool: LevelPool, wanted: np.ndarray, draw: DrawLevel) -> int:
    """Build the levels that environments wait for, and return how many that were."""
    seeds = [seed for seed in wanted.tolist() if seed != NO_SEED]
    for seed in seeds:
        # This is the generator that Gymnasium's `reset(seed=seed)` makes.
        keep(pool, seed, draw(np.random.default_rng(seed)))
    return len(seeds)


@kernel
def next_level(pool: LevelPool, wanted: np.ndarray, streams: np.ndarray, env: int) -> int:
    """Return the place of the environment's next level, or -1 while it waits for `build_wanted`."""
    if wanted[env] == NO_SEED:
        wanted[env] = pool.first_seed + int(uniform(streams, env) * pool.num_seeds)
    place = wanted[env] % len(pool.seeds)
    if pool.seeds[place] != wanted[env]:
        return -1
    wanted[env] = NO_SEED
    return place
