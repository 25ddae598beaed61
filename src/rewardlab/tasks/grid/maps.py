"""A grid drawn as text."""

import re
import unicodedata
from collections.abc import Collection, Mapping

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
        level, signs = _level(options.map, cells, options.legend)
    rules = GridRules(see_through_walls=options.see_through_walls)
    task = GridTask(lambda rng: level, [level], max_steps or 4 * level.cells.size, rules, options)
    drawn = [sign for sign in _LEGEND if sign.isalpha() and (signs == sign).any()]
    named = [*map(str.upper, options.legend), *drawn]
    task.add_places({_fact_name(sign): signs == sign for sign in named})
    return task


def _fact_name(sign: str) -> str:
    """Return `on_c` for C, and `on_asterisk` for a sign that no name can hold."""
    words = sign if f"_{sign}".isidentifier() else unicodedata.name(sign, str(ord(sign)))
    return "on_" + re.sub(r"\W", "_", words.lower())


def _cells(legend: Mapping[str, str]) -> dict[str, int]:
    cells = dict.fromkeys((".", *_AGENTS), EMPTY)
    own = {sign.upper(): words for sign, words in legend.items()}
    if len(own) < len(legend):
        raise InputError("two signs differ only in letter case, which a map ignores; rename one")
    for sign, description in (_LEGEND | own).items():
        if len(sign) != 1 or sign.isspace() or sign in ".><^":
            raise InputError(f"the sign {sign!r} must be one character, and none of . > < ^")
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


def _agents(rows: list[str], legend: Collection[str]) -> list[tuple[int, int, int]]:
    """Find the agent. If the legend takes its V or A, the agent's has the other letter case."""
    found = [
        (x, y, sign)
        for y, row in enumerate(rows)
        for x, sign in enumerate(row)
        if sign.upper() in _AGENTS and sign not in legend
    ]
    sure = [each for each in found if each[2].swapcase() not in legend]
    return [(x, y, _AGENTS[sign.upper()]) for x, y, sign in sure or found]


def _level(
    text: str, cells: Mapping[str, int], legend: Collection[str]
) -> tuple[Level, np.ndarray]:
    """Return the level, and its signs [x, y]."""
    rows = [line.strip() for line in text.splitlines() if line.strip()]
    if all(re.fullmatch(r"\S(\s+\S)*", row) for row in rows):
        rows = ["".join(row.split()) for row in rows]
    if not rows or max(len(rows), len(rows[0])) > MAX_SIZE:
        raise InputError(f"a map must have from 1 to {MAX_SIZE} rows and columns")
    for number, row in enumerate(rows, 1):
        for sign in row.upper():
            if sign not in cells:
                hint = "write free cells as '.'" if sign.isspace() else "add it to the legend"
                raise InputError(f"row {number} has the unknown sign {sign!r}; {hint}")
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} cells, but row 1 has {len(rows[0])}")
    agents = _agents(rows, legend)
    if len(agents) != 1:
        raise InputError(f"a map must have one agent (> v < ^), but this one has {len(agents)}")
    signs = np.array([[sign.upper() for sign in row] for row in rows])
    signs[agents[0][1], agents[0][0]] = "."
    grid = np.array([[cells[sign] for sign in row] for row in signs], np.uint16)
    goals = np.argwhere(grid & KIND == GOAL).tolist() or [[NO_TARGET, NO_TARGET]]
    return Level(grid.T, *agents[0], goals[0][1], goals[0][0]), signs.T
