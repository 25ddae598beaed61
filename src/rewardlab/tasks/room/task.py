"""The explorer's room behind the common interface."""

from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rewardlab.core.errors import NoModel
from rewardlab.tasks.compiled import CompiledTask, Kernels
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.records import Reader, common_readers, field
from rewardlab.tasks.room import geometry as room
from rewardlab.tasks.room.world import (
    BUMPED,
    GOAL,
    LARGEST_SENSES,
    NUM_FIELDS,
    RoomWorld,
    X,
    Y,
    begin,
    play_room,
    step,
)

_MAX_STEPS = 4000
_CELL = 50
_UNITS_PER_PIXEL = 5


class RoomTask(CompiledTask):
    path = "the compiled room simulator"
    kernels = Kernels(begin, step, play_room)
    layout = Layout("numbers", 32, room.HEADINGS, num_numbers=room.NUM_SENSES)
    default_intent = "success"
    has_goal = True
    action_names = tuple(f"{degrees}°" for degrees in range(0, 360, 360 // room.HEADINGS))
    ending_facts = ("success", "failure", "terminated")

    def __init__(self, max_steps: int | None, is_open: bool) -> None:
        """`is_open` says whether the small room can be entered."""
        self.is_open, self.max_steps = is_open, max_steps or _MAX_STEPS
        wanted = room.GOAL2 if is_open else room.GOAL1
        west, _, south, _ = room.GOALS[wanted - 1]

        def distance(record: Any) -> Any:
            return np.hypot(np.maximum(west - record[X], 0), np.maximum(south - record[Y], 0))

        common = common_readers(self.max_steps)
        state: dict[str, Reader] = {
            "max_steps": common["max_steps"],
            "x": field(X),
            "y": field(Y),
            "cell_x": lambda record: record[X] // _CELL,
            "cell_y": lambda record: record[Y] // _CELL,
            "distance": distance,
        }
        events: dict[str, Reader] = {
            "native": lambda record: np.take(room.PRIZES, record[GOAL]),
            "success": lambda record: record[GOAL] == wanted,
            "failure": lambda record: (record[GOAL] != room.NOWHERE) & (record[GOAL] != wanted),
            "moved": lambda record: record[BUMPED] == 0,
            "bumped": field(BUMPED),
        }
        self.state_readers, self.readers = state, common | events | state

    def observation_space(self) -> spaces.Box:
        return spaces.Box(0, LARGEST_SENSES.astype(np.float32))

    def observation_of(self, world: RoomWorld, env: int) -> np.ndarray:
        return world.senses[env].astype(np.float32)

    def picture_of(self, world: RoomWorld) -> np.ndarray:
        size = room.WIDTH // _UNITS_PER_PIXEL + 1, room.HEIGHT // _UNITS_PER_PIXEL + 1
        draw = ImageDraw.Draw(image := Image.new("RGB", size, "dimgray"))
        floors = [room.LARGE_ROOM, room.SMALL_ROOM]
        if self.is_open:
            floors.append(room.ENTRANCE)
        for boxes, colour in ((floors, "gainsboro"), (room.GOALS, "mediumseagreen")):
            for box in np.array(boxes) // _UNITS_PER_PIXEL:
                draw.rectangle(box[[0, 2, 1, 3]].tolist(), colour)
        draw.circle((world.positions[0] / _UNITS_PER_PIXEL).tolist(), 3, "red")
        return np.flipud(np.asarray(image)).copy()

    def for_audit(self, max_states: int) -> "RoomTask":
        raise NoModel("the task has no model, because its positions are continuous")

    def new_world(self, rng: np.random.Generator, num_envs: int, levels: LevelSeeds) -> RoomWorld:
        observations = np.zeros((num_envs, self.layout.num_bytes), np.uint8)
        return RoomWorld(
            max_steps=self.max_steps,
            is_open=self.is_open,
            positions=np.zeros((num_envs, 2)),
            senses=np.zeros((num_envs, room.NUM_SENSES), np.int64),
            numbers=observations.view(np.float32),
            records=np.zeros((num_envs, NUM_FIELDS), np.int32),
            observations=observations,
        )
