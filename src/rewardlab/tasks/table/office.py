"""The office world of Toro Icarte et al. (2018): 12 x 9 cells, in rooms with thin walls."""

from itertools import product

from rewardlab.tasks.table.gallery import Rows, table_task
from rewardlab.tasks.task import Task

_WIDTH, _HEIGHT, _ROOM, _MAX_STEPS = 12, 9, 3, 1000
_START = (2, 1)  # y runs upwards
_MOVES = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}
_PLACES = {
    "on_a": [(1, 1)],
    "on_b": [(1, 7)],
    "on_c": [(10, 7)],
    "on_d": [(10, 1)],
    "on_mail": [(7, 4)],
    "on_coffee": [(8, 2), (3, 6)],
    "on_office": [(4, 4)],
    "on_plant": [(4, 1), (7, 1), (4, 7), (7, 7), (1, 4), (10, 4)],
}
# Each joins two cells, the lower or left one first.
_DOORS = {
    *(((x, y), (x + 1, y)) for x in (2, 5, 8) for y in (1, 7)),
    *(((x, 5), (x, 6)) for x in (1, 4, 7, 10)),
    *(((x, 2), (x, 3)) for x in (1, 10)),
}


def office_world(max_steps: int | None) -> Task:
    return table_task(list(_rows()), max_steps or _MAX_STEPS)


def _rows() -> Rows:
    cells = dict.fromkeys([_START, *product(range(_WIDTH), range(_HEIGHT))])
    for here, (action, (across, up)) in product(cells, _MOVES.items()):
        there = here[0] + across, here[1] + up
        is_in_room = all(a // _ROOM == b // _ROOM for a, b in zip(here, there, strict=True))
        x, y = there if is_in_room or (min(here, there), max(here, there)) in _DOORS else here
        step = {"state": "{} {}".format(*here), "action": action, "next_state": f"{x} {y}"}
        yield step | {"x": x, "y": y} | {name: int((x, y) in at) for name, at in _PLACES.items()}
