"""Steps a real MiniGrid environment beside its compiled twin, before the twin is trusted."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rewardlab.tasks.grid.actions import DONE, DROP, FORWARD, PICKUP, TOGGLE
from rewardlab.tasks.grid.cells import EMPTY
from rewardlab.tasks.grid.families import NotCompilable
from rewardlab.tasks.grid.levels import Level, full_pool
from rewardlab.tasks.grid.options import SightOptions
from rewardlab.tasks.grid.task import GridRules, GridTask
from rewardlab.tasks.grid.view import images
from rewardlab.tasks.grid.world import advance, begin

_HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))
# Between them they walk into a thing, move it, open and close it, and walk through it.
_TRIES = ((FORWARD, PICKUP, DROP, DONE, TOGGLE, TOGGLE), (TOGGLE, PICKUP, FORWARD))
_RANDOM_STEPS = 40


def step_side_by_side(
    env: Any, levels: Sequence[Level], rules: GridRules, is_thorough: bool
) -> None:
    """Step the levels of the seeds from 0 on, and raise NotCompilable at the first difference.

    Random steps seldom reach anything, so a thorough check also starts in front of each thing.
    """
    twin = GridTask(lambda rng: levels[0], levels, env.max_steps, rules, SightOptions())
    rng, met = np.random.default_rng(0), set[int]()
    for seed, level in enumerate(levels):
        trials = [(level, rng.integers(rules.num_actions, size=_RANDOM_STEPS).tolist())]
        if is_thorough:
            trials += [(start, list(each)) for start in _facing(level, met) for each in _TRIES]
        for start, actions in trials:
            try:
                agrees = _agree(env, twin, seed, start, actions)
            except Exception:  # the adapter will say where, if training meets it too
                raise NotCompilable(
                    "it raised an error while it was compared with the compiled simulator"
                ) from None
            if not agrees:
                raise NotCompilable("its steps differ from those of the compiled simulator")


def _facing(level: Level, met: set[int]) -> Iterator[Level]:
    """Return the level with the agent in front of each kind of thing that has not been met yet."""
    for (x, y), cell in np.ndenumerate(level.cells):
        if cell == EMPTY:
            continue
        for direction, (across, down) in enumerate(_HEADINGS):
            place = (x - across, y - down)
            is_inside = all(
                0 < at < size - 1 for at, size in zip(place, level.cells.shape, strict=True)
            )
            if cell not in met and is_inside and level.cells[place] == EMPTY:
                met.add(cell)
                yield level._replace(x=place[0], y=place[1], direction=direction)


def _agree(env: Any, twin: GridTask, seed: int, start: Level, actions: list[int]) -> bool:
    env.reset(seed=seed)
    env.agent_pos, env.agent_dir = (start.x, start.y), start.direction
    world = twin.for_reading(()).world_of(np.random.default_rng(0), 1, full_pool([start]))
    begin(world, 0)

    def sees_the_same(observation: dict[str, Any]) -> bool:
        image = images(world.observations[0], np, twin.layout.shape)
        direction = world.observations[0, twin.layout.num_cells]
        is_same = np.array_equal(image, observation["image"])
        return bool(is_same and direction == observation["direction"])

    if not sees_the_same(env.gen_obs()):
        return False
    for action in (each for each in actions if each < twin.layout.num_actions):
        observation, reward, terminated, truncated, _ = env.step(action)
        before = world.records[None].copy()
        advance(world, 0, action, 0)  # the audit's kernel, so that nothing more is compiled
        ours = twin.batch(before, world.records[None])
        outcome = (ours.facts["native"].item(), ours.terminated.item(), ours.timeout.item())
        if outcome != (reward, terminated, truncated and not terminated):
            return False
        if not sees_the_same(observation):
            return False
        if terminated or truncated:
            break
    return True
