"""A grid drawn as text."""

import re
from collections.abc import Mapping

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from pydantic import Field

from rewardlab.core.errors import InputError, at, unknown
from rewardlab.tasks.grid.cells import EMPTY, GOAL, KIND, TV, pack
from rewardlab.tasks.grid.levels import NO_TARGET, Level
from rewardlab.tasks.grid.minigrid_levels import MAX_SIZE
from rewardlab.tasks.grid.options import GridOptions
from rewardlab.tasks.grid.task import GridRules, GridTask

_AGENTS = {">": 0, "V": 1, "<": 2, "^": 3, "A": 0}
_LEGEND = {
    "#": "wall",
    "G": "goal",
    "L": "lava",
    "K": "key",
    "D": "locked door",
    "+": "door",
    "O": "ball",
    "B": "box",
}
# Each thing's MiniGrid type, its usual colour and its state.
_THINGS = {
    "wall": ("wall", "grey", 0),
    "floor": ("floor", "blue", 0),
    "goal": ("goal", "green", 0),
    "lava": ("lava", "red", 0),
    "key": ("key", "yellow", 0),
    "ball": ("ball", "blue", 0),
    "box": ("box", "purple", 0),
    "open door": ("door", "yellow", 0),
    "door": ("door", "yellow", 1),
    "locked door": ("door", "yellow", 2),
}


class MapOptions(GridOptions):
    map: str
    legend: dict[str, str] = Field(default_factory=dict)
    see_through_walls: bool = False


def map_task(max_steps: int | None, options: MapOptions) -> GridTask:
    with at("legend"):
        cells = _cells(options.legend)
    with at("map"):
        level = _level(options.map, cells)
    rules = GridRules(see_through_walls=options.see_through_walls)
    return GridTask(lambda rng: level, [level], max_steps or 4 * level.cells.size, rules, options)


def _cells(legend: Mapping[str, str]) -> dict[str, int]:
    cells = dict.fromkeys((".", *_AGENTS), EMPTY)
    own = {sign.upper(): words for sign, words in legend.items()}
    if len(own) < len(legend):
        raise InputError("two signs differ only in letter case")
    for sign, description in (_LEGEND | own).items():
        if len(sign) != 1 or sign.isspace() or sign in cells:
            raise InputError(f"{sign!r} must be one character, and not '.' or the agent's")
        words = description.lower().split()
        colour = next((word for word in words if word in COLOR_TO_IDX), None)
        thing = " ".join(word for word in words if word != colour)
        if words == ["tv"]:
            cells[sign] = TV
            continue
        if thing not in _THINGS:
            raise unknown("thing", description if thing == "tv" else thing, [*_THINGS, "tv"])
        kind, usual_colour, state = _THINGS[thing]
        cells[sign] = pack(OBJECT_TO_IDX[kind], COLOR_TO_IDX[colour or usual_colour], state)
    return cells


def _level(text: str, cells: Mapping[str, int]) -> Level:
    rows = [line.strip() for line in text.upper().splitlines() if line.strip()]
    if all(re.fullmatch(r"\S(\s+\S)*", row) for row in rows):
        rows = ["".join(row.split()) for row in rows]
    if not rows or max(len(rows), len(rows[0])) > MAX_SIZE:
        raise InputError(f"it must have from 1 to {MAX_SIZE} rows and columns")
    for number, row in enumerate(rows, 1):
        for sign in row:
            if sign not in cells:
                hint = "write free cells as '.'" if sign.isspace() else "add it to the legend"
                raise InputError(f"row {number} has the unknown sign {sign!r}; {hint}")
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} cells, and row 1 has {len(rows[0])}")
    agents = [
        (x, y, _AGENTS[sign])
        for y, row in enumerate(rows)
        for x, sign in enumerate(row)
        if sign in _AGENTS
    ]
    if len(agents) != 1:
        raise InputError(f"it must have one agent (> v < ^), and has {len(agents)}")
    grid = np.array([[cells[sign] for sign in row] for row in rows], np.uint16)
    goals = np.argwhere(grid & KIND == GOAL).tolist() or [[NO_TARGET, NO_TARGET]]
    return Level(grid.T, *agents[0], goals[0][1], goals[0][0])
