"""A grid task behind the common interface: its facts, its levels and its environments."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardlab.tasks.compiled import CompiledEnvironments, CompiledTask
from rewardlab.tasks.facts import Batch, Reader
from rewardlab.tasks.grid import actions, view
from rewardlab.tasks.grid.cells import EMPTY
from rewardlab.tasks.grid.energy import Diet
from rewardlab.tasks.grid.enumeration import energy_cap, enumerate_grid, replay_grid
from rewardlab.tasks.grid.levels import (
    NO_SEED,
    NO_TARGET,
    DrawLevel,
    Level,
    LevelPool,
    build_wanted,
    empty_pool,
    full_pool,
)
from rewardlab.tasks.grid.world import GridWorld, begin, play_grid, step
from rewardlab.tasks.model import Model, Replay, Request
from rewardlab.tasks.records import CLOCK, common_readers, field
from rewardlab.tasks.streams import new_streams
from rewardlab.tasks.task import Environments, Episode, Layout, LevelSeeds


def _event(bit: int) -> Reader:
    return lambda records: records[..., actions.EVENTS] & bit != 0


def _distance(records: np.ndarray) -> np.ndarray:
    across = np.abs(records[..., actions.X] - records[..., actions.TARGET_X])
    down = np.abs(records[..., actions.Y] - records[..., actions.TARGET_Y])
    to_go = (records[..., actions.TARGET_X] != NO_TARGET) & ~_EVENTS["success"](records)
    return (across + down) * to_go


_EVENTS = {
    "success": _event(actions.SUCCESS),
    "failure": _event(actions.FAILURE),
    "moved": _event(actions.MOVED),
    "bumped": _event(actions.BUMPED),
    "picked_up": _event(actions.PICKED_UP),
    "dropped": _event(actions.DROPPED),
    "opened": _event(actions.OPENED),
    "closed": _event(actions.CLOSED),
}


class GridTask(CompiledTask):
    layout = Layout("view", view.OBSERVATION_BYTES, actions.NUM_ACTIONS)
    action_names = actions.NAMES
    ending_facts = ("success", "failure", "terminated")
    idle_action = actions.DONE

    def __init__(
        self,
        draw_level: DrawLevel,
        all_levels: Sequence[Level] | None,
        max_steps: int,
        see_through_walls: bool,
        diet: Diet | None = None,
    ) -> None:
        """`all_levels` lists what `draw_level` can give, if that is a few equally likely levels."""
        self.draw_level = draw_level
        self.all_levels = all_levels
        self.max_steps = max_steps
        self.see_through_walls = see_through_walls
        self.diet = diet or Diet()
        example = draw_level(np.random.default_rng(0))
        self._shape = example.cells.shape
        self._pools: dict[LevelSeeds, LevelPool] = {}
        self.has_goal = example.target_x != NO_TARGET
        self.varies_by_level = not all_levels
        self.failing = "starves" if diet else "walks into lava"

        common = common_readers(max_steps)
        state: dict[str, Reader] = {
            "max_steps": common["max_steps"],
            "carrying": lambda records: records[..., actions.CARRIED] != EMPTY,
            "x": field(actions.X),
            "y": field(actions.Y),
            "distance": _distance,
        }
        if diet:
            state["energy"] = field(actions.ENERGY)
            own = {"native": _event(actions.ATE), "ate": _event(actions.ATE)}
            self.default_intent = "1"
        else:
            own = {"native": self._minigrid_reward}
            self.default_intent = "success"
            self.clock_facts = (*self.clock_facts, "native")
        self.state_readers = state
        self.readers = common | own | _EVENTS | state

    def _minigrid_reward(self, records: np.ndarray) -> np.ndarray:
        return _EVENTS["success"](records) * (1 - 0.9 * (records[..., CLOCK] / self.max_steps))

    def observation_space(self) -> spaces.Dict:
        image = spaces.Box(0, 255, (view.SIZE, view.SIZE, 3), np.uint8)
        return spaces.Dict({"image": image, "direction": spaces.Discrete(4)})

    def episode(self, rng: np.random.Generator) -> Episode:
        pool = full_pool([self.draw_level(rng)])
        # Spawning takes nothing from `rng`, so the next level is also the one MiniGrid would give.
        return _GridEpisode(self, self._world(rng.spawn(1)[0], 1, pool))

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
    ) -> Environments:
        world = self._world(rng, num_envs, self._pool(levels))
        return _GridEnvironments(self, world, rng, num_steps, one_episode)

    def level_key(self, seed: int) -> Hashable:
        cells, *pose = self.draw_level(np.random.default_rng(seed))
        return cells.tobytes(), *pose

    def model(self, request: Request) -> Model:
        rng = np.random.default_rng(request.level_seed or 0)
        levels = (request.level_seed is None and self.all_levels) or [self.draw_level(rng)]
        worlds = [self._world(rng, 1, full_pool([level])) for level in levels]
        for world in worlds:
            begin(world, 0)
        cap = energy_cap(self.diet, self.max_steps, request)
        graph, starts, records = enumerate_grid(worlds, request, cap)

        def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
            return self.steps_at(records[kinds, None], clock[:, None], limited)

        def replay(start: int, taken: np.ndarray, branches: np.ndarray) -> Replay:
            course, scenes = replay_grid(worlds[start], taken, branches)
            return Replay(self.batch(course[None, :-1], course[None, 1:]), scenes)

        return Model(graph, starts, np.full(len(starts), 1 / len(starts)), steps, replay, cap)

    def _pool(self, levels: LevelSeeds) -> LevelPool:
        if self.all_levels:
            return full_pool(self.all_levels[: levels.count])
        if levels not in self._pools:
            self._pools[levels] = empty_pool(levels, self._shape)
        return self._pools[levels]

    def _world(self, rng: np.random.Generator, num_envs: int, pool: LevelPool) -> GridWorld:
        return GridWorld(
            max_steps=self.max_steps,
            see_through_walls=self.see_through_walls,
            diet=self.diet,
            pool=pool,
            wanted_seeds=np.full(num_envs, NO_SEED, np.int64),
            streams=new_streams(rng, num_envs),
            cells=np.zeros((num_envs, *self._shape), np.uint8),
            records=np.zeros((num_envs, actions.NUM_FIELDS), np.int32),
            observations=np.zeros((num_envs, view.OBSERVATION_BYTES), np.uint8),
        )


class _GridEnvironments(CompiledEnvironments):
    task: GridTask

    def play(self, answered: int) -> int:
        build_wanted(self.world.pool, self.world.wanted_seeds, self.task.draw_level)
        return play_grid(self.world, self.tape, answered)


class _GridEpisode(Episode):
    def __init__(self, task: GridTask, world: GridWorld) -> None:
        self.task = task
        self.world = world
        begin(world, 0)

    def observation(self) -> dict[str, Any]:
        packed = self.world.observations[0]
        return {"image": view.images(packed), "direction": int(packed[view.DIRECTION_BYTE])}

    def step(self, action: int) -> Batch:
        return self.task.step_once(self.world, step, action)
