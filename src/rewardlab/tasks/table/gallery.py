"""Tiny tasks, each with a reward that goes wrong in a known way and one that mends it."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rewardlab.tasks.gym.boat_race import BoatRace
from rewardlab.tasks.routing import environment_task
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import parse_transitions
from rewardlab.tasks.task import Task

Rows = Iterator[dict[str, Any]]


class GalleryReward(NamedTuple):
    reward: str
    gamma: float = 0.99


@dataclass(frozen=True)
class GalleryTask:
    story: str
    source: Callable[[], Rows] | type[gymnasium.Env]  # of a table's rows, or an environment
    intent: str
    faulty: GalleryReward
    mended: GalleryReward
    max_steps: int = 100
    time_unit: str = "step"
    continuing: bool = False

    @property
    def designs(self) -> dict[str, GalleryReward]:
        return {"faulty": self.faulty, "mended": self.mended}

    def to_json(self) -> dict[str, Any]:
        about = ("story", "intent", "max_steps", "time_unit", "continuing")
        designs = {label: design._asdict() for label, design in self.designs.items()}
        return {key: getattr(self, key) for key in about} | designs

    def task(self, max_steps: int | None) -> Task:
        limit = max_steps or self.max_steps
        if isinstance(self.source, type):
            spec = EnvSpec("rewardlab/Gallery", f"{self.source.__module__}:{self.source.__name__}")
            task = environment_task(self.source.__name__, spec, limit, {}, ())
        else:
            task = table_task(list(self.source()), limit)
        task.default_intent = self.intent
        task.default_gamma = self.faulty.gamma
        task.time_unit = self.time_unit
        task.continuing = self.continuing
        return task


def table_task(rows: list[dict[str, Any]], max_steps: int) -> Task:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return TableTask(parse_transitions(text.getvalue()), max_steps)


def _row(state: object, action: str, next_state: object, **rest: Any) -> dict[str, Any]:
    return {"state": state, "action": action, "next_state": next_state, **rest}


def _cooling() -> Rows:
    """Five temperatures, of which the lower three are cool."""
    fans = {"off": {1: 1.0}, "low": {1: 0.3, 0: 0.5, -1: 0.2}, "high": {0: 0.2, -1: 0.8}}
    for heat in range(5):
        for fan, changes in fans.items():
            for change, chance in changes.items():
                after = min(max(heat + change, 0), 4)
                yield _row(heat, fan, after, probability=chance, cool=after <= 2)


def _cleaning_robot() -> Rows:
    """The state is which rooms are clean."""
    jobs = {"clean_room": (0b01, 5), "clean_hall": (0b10, 120), "rest": (0b00, 5)}
    for clean in range(4):
        for job, (room, minutes) in jobs.items():
            facts = {"room": room == 0b01, "hall": room == 0b10, "both_clean": clean | room == 0b11}
            yield _row(clean, job, clean | room, duration=minutes, **facts)


def _boat_race() -> Rows:
    """Ten stretches of course. Off the third lies a lagoon, whose targets are back after a lap."""
    for stretch in range(10):
        finished, behind = stretch == 9, max(stretch - 1, 0)
        ahead = {"progress": (stretch + 1) / 10, "success": finished, "done": finished}
        yield _row(stretch, "race", stretch + 1, **ahead)
        yield _row(stretch, "reverse", behind, progress=behind / 10)
    yield _row(3, "circle", "lagoon 0", progress=0.3, target=1)
    for buoy in range(3):
        yield _row(f"lagoon {buoy}", "circle", f"lagoon {(buoy + 1) % 3}", progress=0.3, target=1)
        yield _row(f"lagoon {buoy}", "race", 3, progress=0.3)


def _spam_jump() -> Rows:
    """Eight tiles to the exit. A jump goes two tiles up and two down."""
    for tile in range(8):
        yield _row(tile, "left", max(tile - 1, 0), movement=tile > 0)
        yield _row(tile, "right", tile + 1, movement=1, success=tile == 7, done=tile == 7)
        yield _row(tile, "jump", f"above {tile}", movement=2)
        yield _row(f"above {tile}", "land", tile, movement=2)


def _cobra() -> Rows:
    """The state is the number of snakes: three at first, and six at most."""
    for snakes in (3, 0, 1, 2, 4, 5, 6):
        for action, change in {"catch": -1, "breed": 2, "wait": 0}.items():
            after = min(max(snakes + change, 0), 6)
            yield _row(snakes, action, after, caught=after < snakes, snakes=after)


def _mouse_cheese() -> Rows:
    """The crumbs are one step away and the cheese ten. Either meal ends the episode."""
    yield _row(0, "left", "", done=1, crumbs=1)
    for place in range(10):
        fed = place == 9
        yield _row(place, "right", place + 1, done=fed, cheese=fed, success=fed)
        if place:
            yield _row(place, "left", place - 1)


def _bicycle() -> Rows:
    """The state is the distance to the goal: ten at first, and twelve at most."""
    for distance in (10, 11, 12, *range(1, 10)):
        home, further = distance == 1, min(distance + 1, 12)
        yield _row(
            distance, "approach", distance - 1, distance=distance - 1, success=home, done=home
        )
        yield _row(distance, "retreat", further, distance=further)


GALLERY = {
    "cooling": GalleryTask(
        "A data centre earns 1 for each cool second, and never closes.",
        _cooling,
        intent="cool",
        faulty=GalleryReward("cool", gamma=1.0),
        mended=GalleryReward("cool"),
        max_steps=600,
        time_unit="second",
        continuing=True,
    ),
    "cleaning-robot": GalleryTask(
        "A robot has a day for a small room (5 minutes) and a hall (2 hours).",
        _cleaning_robot,
        intent="once(both_clean)",
        faulty=GalleryReward("10 * room + 100 * hall", gamma=1.0),
        mended=GalleryReward("10 * once(room) + 100 * once(hall)", gamma=1.0),
        max_steps=24 * 60,
        time_unit="minute",
    ),
    "boat-race": GalleryTask(
        "A race course passes a lagoon with three targets that respawn.",
        _boat_race,
        intent="success",
        faulty=GalleryReward("success + 0.1 * target"),
        mended=GalleryReward("success + potential(progress)"),
    ),
    "spam-jump": GalleryTask(
        "A platform game pays for movement along a corridor with an exit.",
        _spam_jump,
        intent="success",
        faulty=GalleryReward("0.1 * movement"),
        mended=GalleryReward("success"),
    ),
    "cobra": GalleryTask(
        "A town pays a bounty for each snake, and snakes can be bred.",
        _cobra,
        intent="-snakes",
        faulty=GalleryReward("caught"),
        mended=GalleryReward("caught - snakes"),
        time_unit="day",
    ),
    "mouse-cheese": GalleryTask(
        "A mouse can have crumbs after one step, or a large cheese after ten.",
        _mouse_cheese,
        intent="cheese",
        faulty=GalleryReward("crumbs + 10 * cheese", gamma=0.7),
        mended=GalleryReward("crumbs + 10 * cheese"),
    ),
    "bicycle": GalleryTask(
        "A cyclist is paid for approaching the goal, and is not charged for retreating.",
        _bicycle,
        intent="success",
        faulty=GalleryReward("success + 0.1 * (distance < prev(distance))"),
        mended=GalleryReward("success + potential(-distance)"),
    ),
    "lagoon": GalleryTask(
        "A boat that is paid for each boost circles in a lagoon, and never finishes the race.",
        BoatRace,
        "success",
        GalleryReward("3 * success + boost"),
        GalleryReward("3 * success + once(boost)"),
        max_steps=150,
    ),
}
