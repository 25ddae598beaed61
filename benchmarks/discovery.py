"""The exact audit of Python environments, beside release 0.8, which restored pickled states.

Needs Linux and git. Run nothing else meanwhile.
"""

import argparse
import resource
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from harness import Work, keep_to_one_core, measure, unpack_release

RELEASE = "bbcd53f"
MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]


class Field(gymnasium.Env):
    """A square with the goal in the far corner."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, size: int) -> None:
        self.size, self.observation_space = size, gymnasium.spaces.MultiDiscrete([size, size])

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x = self.y = 0
        return [0, 0], {}

    def step(self, action: int) -> Any:
        self.x = min(max(self.x + MOVES[action][0], 0), self.size - 1)
        self.y = min(max(self.y + MOVES[action][1], 0), self.size - 1)
        won = self.x == self.y == self.size - 1
        return [self.x, self.y], float(won), won, False, {"success": won}


class CountingField(Field):
    def reset(self, **arguments: Any) -> Any:
        self.steps, self.total = 0, 0.0
        return super().reset(**arguments)

    def step(self, action: int) -> Any:
        observation, reward, terminated, _, info = super().step(action)
        self.steps, self.total = self.steps + 1, self.total + reward - 0.01
        return observation, reward, terminated, self.steps >= 4 * self.size, info


class Shop(gymnasium.Env):
    """Its state holds the day, so only a reset leads back to a state."""

    action_space = gymnasium.spaces.Discrete(4)
    observation_space = gymnasium.spaces.Box(0, 999, (2,))

    def __init__(self, size: int) -> None:
        self.size = size

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.day = self.items = 0
        return np.float32([0, 0]), {}

    def step(self, action: int) -> Any:
        held, self.day = min(self.size, self.items + 4 * action), self.day + 1
        sold = min(held, int(self.np_random.integers(5)))
        self.items = held - sold
        return np.float32([self.day, self.items]), sold - action, self.day == 50, False, {}


DEADLINE = {"time_limit": "deadline"}
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "A 10 x 10 field": (Field, {"size": 10, "max_steps": 40}),
    "A 158 x 158 field": (Field, {"size": 158, "max_steps": 632}),
    "A 316 x 316 field": (Field, {"size": 316, "max_steps": 1264}),
    "158 x 158, with a step counter and a total": (CountingField, {"size": 158}),
    "A shop whose state holds the day": (Shop, {"size": 100, "max_steps": 50} | DEADLINE),
    "Taxi": ("Taxi-v4", {}),
    "FrozenLake8x8": ("FrozenLake8x8-v1", {}),
    "DoorKey-5x5 in real MiniGrid, one level": (
        "MiniGrid-DoorKey-5x5-v0",
        {"compiled": False, "level_seed": 0},
    ),
}


def auditing(name: str) -> Work:
    import rewardlab

    quick = {"intent": "native", "method": "exact", "repair": False, "outlook": False}
    rewardlab.audit(Field, "native", size=3, max_steps=9, **quick)  # loads the solvers

    def work() -> dict[str, Any]:
        task, options = CASES[name]
        audit = rewardlab.audit(task, "native", **quick, **options)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        return {"value": audit.value, "size": audit.coverage.transitions, "peak": megabytes}

    return work


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of the names of some cases")
    only = parser.parse_args().only
    keep_to_one_core()
    with tempfile.TemporaryDirectory() as folder:
        release = unpack_release(RELEASE, Path(folder))
        for script in ("discovery.py", "harness.py"):
            shutil.copy(Path(__file__).with_name(script), release / "benchmarks")
        for name in (name for name in CASES if only in name):
            now, then = (measure("discovery:auditing", name, checkout=at) for at in (None, release))
            if not np.isclose(now["value"], then["value"]):
                sys.exit(f"{name}: the values differ: {now}, {then}")
            print(
                f"{name}: {now['size']:,} transitions, {now['seconds']:.1f} s and "
                f"{now['peak']:.0f} MB; release 0.8: {then['size']:,}, {then['seconds']:.1f} s and "
                f"{then['peak']:.0f} MB; start-up {now['start_up']:.1f} s",
                flush=True,
            )
