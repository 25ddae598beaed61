"""Finds the walls and objects of a level, to be drawn with its heat map."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.study.storage.evidence import Box, Landmark
from rewardlab.tasks.grid.cells import VISIBLE, unpack
from rewardlab.tasks.gym.adapted import GymEpisode
from rewardlab.tasks.model import Scene
from rewardlab.tasks.room import geometry as room
from rewardlab.tasks.room.task import RoomTask
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import Transitions
from rewardlab.tasks.task import Task

_THIN = 0.07  # half the thickness of a wall between two cells
_MOST_CELLS, _MOST_FACTS = 4096, 8  # of a table
_RARE = 0.25  # of a table's cells; a fact that holds in more marks no object


def landmarks_of(task: Task, level: int) -> list[Landmark]:
    """Return what stands on a level as it starts, or nothing if the task's layout is unknown."""
    task = task.unwrapped
    if isinstance(task, RoomTask):
        return list(_of_the_room(task.is_open))
    if isinstance(task, TableTask):
        return list(_of_a_table(task.table))
    if not (task.layout.num_cells and task.draws_safely):
        return []
    episode = task.episode(np.random.default_rng(level), level)
    if isinstance(episode, GymEpisode) and isinstance(env := episode.env.unwrapped, MiniGridEnv):
        encoded = env.grid.encode()
        return list(_of_a_grid(encoded[..., 0], encoded[..., 1], env.agent_pos))
    if isinstance(scene := episode.picture(), Scene):
        kinds, colours, _ = unpack(scene.cells & VISIBLE)
        return list(_of_a_grid(kinds, colours, (scene.x, scene.y)))
    return []


def extent_of(landmarks: list[Landmark]) -> Box | None:
    """Return the box that holds the whole level, if its landmarks are known."""
    if not landmarks:
        return None
    west, east, south, north = zip(*(each.box for each in landmarks), strict=True)
    return min(west), max(east), min(south), max(north)


def _cell(x: float, y: float) -> Box:
    return x - 0.5, x + 0.5, y - 0.5, y + 0.5


def _of_a_grid(kinds: np.ndarray, colours: np.ndarray, start: Any) -> Iterator[Landmark]:
    width, height = kinds.shape
    yield Landmark(kind="bounds", box=(-0.5, width - 0.5, -0.5, height - 0.5))
    for (x, y), index in np.ndenumerate(kinds):
        kind, colour = IDX_TO_OBJECT.get(index, "object"), IDX_TO_COLOR.get(colours[x, y])
        if kind not in ("empty", "unseen"):
            is_plain = kind in ("wall", "goal", "lava")
            yield Landmark(kind=kind, colour=None if is_plain else colour, box=_cell(x, y))
    yield Landmark(kind="start", box=_cell(*start))


def _of_the_room(is_open: bool) -> Iterator[Landmark]:
    west, east, south, _ = room.SMALL_ROOM
    left, right, low, high = room.ENTRANCE
    walls = [(0, west, south, room.HEIGHT), (0, left, low, high), (right, east, low, high)]
    for box in walls if is_open else [*walls, room.ENTRANCE]:
        yield Landmark(kind="wall", box=box)
    yield Landmark(kind="bounds", box=(0, room.WIDTH, 0, room.HEIGHT))
    for box in room.GOALS:
        yield Landmark(kind="goal", box=box)
    yield Landmark(kind="start", box=_cell(room.START, room.START))


def _of_a_table(table: Transitions) -> Iterator[Landmark]:
    """Read a map off a table whose every step stays in its cell or goes to one beside it."""
    of_states = table.state_facts()
    if not {"x", "y"} <= of_states.keys():
        return
    before = np.stack([of_states[name][table.state] for name in "xy"], axis=1)
    after = np.stack([table.facts[name] for name in "xy"], axis=1)
    steps = np.unique(np.hstack([before, after]), axis=0)
    is_walk = (steps % 1 == 0).all() and (abs(steps[:, :2] - steps[:, 2:]).sum(axis=1) <= 1).all()
    low, high = steps.reshape(-1, 2).min(axis=0), steps.reshape(-1, 2).max(axis=0)
    if not is_walk or np.prod(high - low + 1) > _MOST_CELLS:
        return
    moves = {frozenset([(x, y), (to_x, to_y)]) for x, y, to_x, to_y in steps.tolist()}
    cells = sorted(set().union(*moves))
    for x, y in cells:
        for across, up in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            if frozenset([(x, y), (x + across, y + up)]) not in moves:
                wide, tall = (_THIN, 0.5) if across else (0.5, _THIN)
                at_x, at_y = x + across / 2, y + up / 2
                yield Landmark(
                    kind="wall", box=(at_x - wide, at_x + wide, at_y - tall, at_y + tall)
                )
    marked = []
    for name, column in table.facts.items():
        places, elsewhere = ({*map(tuple, after[column == each].tolist())} for each in (1, 0))
        is_of_cells = np.isin(column, (0, 1)).all() and not places & elsewhere
        if name not in ("x", "y") and is_of_cells and 0 < len(places) <= _RARE * len(cells):
            marked.append((name, places))
    for name, places in marked[:_MOST_FACTS]:
        yield from (Landmark(kind="fact", name=name, box=_cell(*at)) for at in sorted(places))
    yield Landmark(kind="start", box=_cell(of_states["x"][0], of_states["y"][0]))
