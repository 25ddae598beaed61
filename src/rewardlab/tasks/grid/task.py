"""A grid task behind the common interface: its facts, its levels and its environments."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rewardlab.core.errors import InputError, NoModel
from rewardlab.core.random_streams import new_streams
from rewardlab.tasks.compiled import CompiledEpisode, CompiledTask, Kernels
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.grid import actions, view
from rewardlab.tasks.grid.cells import EMPTY, TV
from rewardlab.tasks.grid.energy import EnergyRules
from rewardlab.tasks.grid.enumeration import (
    energy_cap,
    enumerate_grid,
    replay_grid,
    scene_of,
    view_after,
    winning_step,
)
from rewardlab.tasks.grid.level_cache import CachedPool
from rewardlab.tasks.grid.levels import (
    MISSION,
    NO_SEED,
    NO_TARGET,
    DrawLevel,
    Level,
    LevelPool,
    build_wanted,
    empty_pool,
    full_pool,
)
from rewardlab.tasks.grid.options import SightOptions
from rewardlab.tasks.grid.reachability import is_lost
from rewardlab.tasks.grid.rules import GO_TO, OBSTACLES, PLAIN
from rewardlab.tasks.grid.subgoals import SUBGOAL_FACTS, new_planner
from rewardlab.tasks.grid.world import WHOLE_GRID, GridWorld, begin, play_grid, step
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.model import Model, ModelRequest, Replay, Scene
from rewardlab.tasks.records import CLOCK, TERMINATED, Reader, common_readers, field, fields_read
from rewardlab.tasks.rollout_buffer import RolloutBuffer
from rewardlab.tasks.task import Episode

_MOST_SEEN_CELLS = 4096  # the network grows with the view


def _event(bit: int) -> Reader:
    return lambda record: record[actions.EVENTS] & bit != 0


def _place(mask: np.ndarray) -> Reader:
    flat, height = mask.ravel(), mask.shape[1]
    return lambda record: flat.take(record[actions.X] * height + record[actions.Y], mode="clip")


def _distance(record: Any) -> Any:
    across = abs(record[actions.X] - record[actions.TARGET_X])
    down = abs(record[actions.Y] - record[actions.TARGET_Y])
    return (across + down) * ((record[actions.TARGET_X] != NO_TARGET) * _has_not_won(record))


def _until_won(index: int) -> Reader:
    return lambda record: record[index] * _has_not_won(record)


def _has_not_won(record: Any) -> Any:
    return (record[actions.EVENTS] & actions.SUCCESS) * record[TERMINATED] == 0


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
_MEALS = {
    "ate": _event(actions.ATE),
    "ate_blue": _event(actions.ATE_BLUE),
    "ate_red": _event(actions.ATE_RED),
}


class GridRules(NamedTuple):
    rule: int = PLAIN
    num_actions: int = actions.NUM_ACTIONS
    view_size: int = view.SIZE
    see_through_walls: bool = False


class GridTask(CompiledTask):
    path = "the compiled grid simulator"
    kernels = Kernels(begin, step, play_grid)
    _plans = True  # whether it works out the subgoals
    _goal_ends = True
    level_identity: Any = None  # all that decides a level besides its seed, if that is known

    def __init__(
        self,
        draw_level: DrawLevel,
        all_levels: Sequence[Level] | None,
        max_steps: int,
        rules: GridRules,
        options: SightOptions,
        energy_rules: EnergyRules | None = None,
    ) -> None:
        """`all_levels` lists what `draw_level` can give, if that is a few equally likely levels."""
        if options.fully_obs and options.agent_view_size:
            raise InputError("fully_obs shows the whole grid, so leave out agent_view_size")
        self.draw_level = draw_level
        self.all_levels = all_levels
        self.max_steps = max_steps
        self.energy_rules = energy_rules = energy_rules or options.budget()
        self._example = example = draw_level(np.random.default_rng(0))
        self._pools: dict[LevelSeeds, LevelPool] = {}
        self._cached_pools: dict[int, CachedPool] = {}  # by the pool's id
        size = WHOLE_GRID if options.fully_obs else options.agent_view_size or rules.view_size
        self._rules = rules._replace(view_size=size)
        width, height = example.cells.shape if options.fully_obs else (size, size)
        if width * height > _MOST_SEEN_CELLS:
            raise InputError(f"fully_obs: the grid is over the limit of {_MOST_SEEN_CELLS:,} cells")
        self.layout = Layout(
            kind="view",
            num_bytes=view.observation_bytes((width, height)),
            num_actions=rules.num_actions,
            shape=(width, height),
            whole_grid=options.fully_obs,
            has_mission=example.numbers[MISSION] != 0,
        )
        self.has_goal = example.target_x != NO_TARGET
        self.varies_by_level = not all_levels
        self.action_names = actions.NAMES
        self.ending_facts = ("failure", "terminated")
        if not energy_rules.refuel:
            self.ending_facts = (*self.ending_facts, "success")
        if rules.num_actions == actions.NUM_ACTIONS and rules.rule != GO_TO:
            self.idle_action = actions.DONE
        if rules.rule == PLAIN and not energy_rules.refuel:
            self.failing = "starves" if energy_rules.has_boxes else "walks into lava"

        common = common_readers(max_steps)
        state: dict[str, Reader] = {
            "max_steps": common["max_steps"],
            "carrying": lambda record: record[actions.CARRIED] != EMPTY,
            "x": field(actions.X),
            "y": field(actions.Y),
            "distance": _distance,
            **{name: _until_won(index) for name, index in SUBGOAL_FACTS.items()},
        }
        if energy_rules.initial_energy:
            state["energy"] = field(actions.ENERGY)
        if energy_rules.has_boxes:
            own = {"native": _MEALS["ate"], **_MEALS}
            self.default_intent = "1"
        else:
            own = {"native": self._minigrid_reward}
            own |= {"ate": _EVENTS["success"]} if energy_rules.refuel else {}
            self.default_intent = "success"
            self.clock_facts = (*self.clock_facts, "native")
        self.state_readers = state
        self.readers = common | own | _EVENTS | state

    def _minigrid_reward(self, record: Any) -> Any:
        reward = _EVENTS["success"](record) * (1 - 0.9 * (record[CLOCK] / self.max_steps))
        return reward - _EVENTS["failure"](record) if self._rules.rule == OBSTACLES else reward

    def observation_space(self) -> spaces.Dict:
        image = spaces.Box(0, 255, (*self.layout.shape, 3), np.uint8)
        parts: dict[str, spaces.Space] = {"image": image, "direction": spaces.Discrete(4)}
        if self.layout.has_mission:
            parts["target"] = spaces.Box(0, 255, (2, 2), np.uint8)
        return spaces.Dict(parts)

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        pool = full_pool([self.draw_level(rng)])
        # Spawning takes nothing from `rng`, so the next level is also the one MiniGrid would give.
        return CompiledEpisode(self, self.world_of(rng.spawn(1)[0], 1, pool))

    def new_world(self, rng: np.random.Generator, num_envs: int, levels: LevelSeeds) -> GridWorld:
        return self.world_of(rng, num_envs, self._pool(levels))

    def begin(self, world: GridWorld, env: int) -> None:
        while not begin(world, env):
            build_wanted(world.pool, world.wanted_seeds, self.draw_level)

    def player(self, world: GridWorld, buffer: RolloutBuffer) -> Callable[[int], int]:
        play = super().player(world, buffer)
        cached = self._cached_pools.get(id(world.pool))

        def build_and_play(answered: int) -> int:
            if (count := build_wanted(world.pool, world.wanted_seeds, self.draw_level)) and cached:
                cached.grew_by(count)
            return play(answered)

        return build_and_play

    def saved_arrays(self, world: GridWorld) -> list[np.ndarray]:
        return [*super().saved_arrays(world), world.planner.steps, world.planner.beyond]

    def observation_of(self, world: GridWorld, env: int) -> dict[str, Any]:
        packed, layout = world.observations[env], self.layout
        cells, channels = layout.num_cells, view.channels(layout.whole_grid)
        image = channels.take(packed[:cells].reshape(layout.shape), axis=0)
        observation = {"image": image, "direction": packed.item(cells)}
        if layout.has_mission:
            observation["target"] = channels[packed[cells + 1 : cells + 3], :2]
        return observation

    def picture_of(self, world: GridWorld) -> Scene:
        return scene_of(world)

    def for_reading(self, facts: Collection[str]) -> "GridTask":
        lean = copy(self)  # which shares the levels built so far
        lean._plans = not SUBGOAL_FACTS.keys().isdisjoint(facts)
        return lean

    def without_goal_square(self) -> "GridTask":
        changed = copy(self)
        changed._goal_ends = False
        changed.ending_facts = [name for name in self.ending_facts if name != "success"]
        return changed

    def add_places(self, places: Mapping[str, np.ndarray]) -> None:
        """Add a state fact for each mask [x, y], which holds while the agent stands in it."""
        readers = {name: _place(mask) for name, mask in places.items()}
        self.state_readers = {**self.state_readers, **readers}
        self.readers = {**self.readers, **readers}

    def is_lost(self, seed: int) -> bool:
        is_plain = self._rules.rule in (PLAIN, OBSTACLES) and not self.energy_rules.has_boxes
        return is_plain and is_lost(self.draw_level(np.random.default_rng(seed)))

    def level_key(self, seed: int) -> Hashable:
        return self.draw_level(np.random.default_rng(seed)).key

    def model(self, request: ModelRequest) -> Model:
        if self._rules.rule == OBSTACLES:
            raise NoModel(
                "the task has no model: the audit cannot list its obstacles' random moves"
            )
        rng = np.random.default_rng(request.level_seed or 0)
        levels = (request.level_seed is None and self.all_levels) or [self.draw_level(rng)]
        lean = self.for_reading(request.facts)
        worlds = [lean.world_of(rng, 1, full_pool([level])) for level in levels]
        for world in worlds:
            begin(world, 0)
        cap = energy_cap(self.energy_rules, self.max_steps, request)
        fields = fields_read(self.readers[name] for name in request.facts)
        graph, starts, records = enumerate_grid(
            worlds, self.layout.num_actions, fields, request, cap
        )
        if "success" in self.ending_facts and not self.energy_rules.has_boxes:
            records = np.concatenate([records, [winning_step(worlds[0])]])
            graph = graph._replace(duration=np.ones(len(records), np.int32))

        def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
            return self.steps_at(records[kinds, None], clock[:, None], limited)

        def replay(start: int, taken: np.ndarray, branches: np.ndarray) -> Replay:
            course, scenes = replay_grid(worlds[start], taken, branches)
            return Replay(self.batch(course[None, :-1], course[None, 1:]), scenes)

        def seen(start: int, taken: np.ndarray, branches: np.ndarray) -> bytes:
            return view_after(worlds[start], taken, branches)

        chances = np.full(len(starts), 1 / len(starts))
        return Model(graph, starts, chances, steps, replay, cap, view=seen)

    def _pool(self, levels: LevelSeeds) -> LevelPool:
        if self.all_levels:
            return full_pool(self.all_levels[: levels.count])
        if levels not in self._pools:
            pool = self._pools[levels] = empty_pool(levels, self._example)
            if self.level_identity and len(pool.seeds) == levels.count:
                self._cached_pools[id(pool)] = CachedPool(pool, self.level_identity)
        return self._pools[levels]

    def world_of(self, rng: np.random.Generator, num_envs: int, pool: LevelPool) -> GridWorld:
        return GridWorld(
            max_steps=self.max_steps,
            rule=self._rules.rule,
            view_size=self._rules.view_size,
            see_through_walls=bool(self._rules.see_through_walls),
            has_tv=bool((self._example.cells == TV).any()),
            goal_ends=self._goal_ends,
            energy_rules=self.energy_rules,
            planner=new_planner(self._plans, num_envs, self._example.cells.shape),
            pool=pool,
            wanted_seeds=np.full(num_envs, NO_SEED, np.int64),
            streams=new_streams(rng, num_envs),
            cells=np.zeros((num_envs, *self._example.cells.shape), np.uint16),
            numbers=np.zeros((num_envs, len(self._example.numbers)), np.int32),
            records=np.zeros((num_envs, actions.NUM_FIELDS), np.int32),
            observations=np.zeros((num_envs, self.layout.num_bytes), np.uint8),
        )
