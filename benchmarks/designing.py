"""`rewardlab design` with its defaults. The first argument is a folder, and the rest choose cases.

With no further argument it runs all but the frontier. The same folder carries a stopped run on.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import rewardlab

COOLING = f"{Path(__file__).parents[1]}/tests/environments/cooling.py:Cooling"
HALLS = """
###############
#>..#.....#...#
#...+..L..D...#
#...#.....#...#
#####.###.###+#
#...#.#K#.#...#
#.L.+.#.+.#.L.#
#...#.###.#..G#
###############
"""
ERRAND = """
#############
#C....#....M#
#.###.#.###.#
#.#L..#..L#.#
#.#.#####.#.#
#.....>.....#
#####.#.#####
#G....#....L#
#############
"""
# Each is a task and its options.
KNOWN: dict[str, tuple[str, dict[str, Any]]] = {
    **{
        name: (f"MiniGrid-{name}-v0", {})
        for name in (
            "UnlockPickup",
            "BlockedUnlockPickup",
            "MultiRoom-N6",
            "DoorKey-16x16",
            "ObstructedMaze-1Dlhb",
            "KeyCorridorS4R3",
        )
    },
    "MountainCar": ("MountainCar-v0", {"intent": "success"}),
    "cooling": (COOLING, {"intent": "in_band - 0.2 * fan_kw", "max_steps": 200}),
    **{
        f"office, {name}": ("office", {"task_name": name})
        for name in ("coffee", "mail", "patrol", "coffee and mail")
    },
}
# None of these was run before the candidates and the search were settled.
HELD_OUT: dict[str, tuple[str, dict[str, Any]]] = {
    "LavaCrossingS11N5": ("MiniGrid-LavaCrossingS11N5-v0", {}),
    "LockedRoom": ("MiniGrid-LockedRoom-v0", {}),
    "Taxi": ("Taxi-v4", {"intent": "success"}),
    "halls": ("map", {"map": HALLS}),
    "errand": (
        "map",
        {
            "map": ERRAND,
            "legend": {"C": "red floor", "M": "blue floor"},
            "facts": {"success": "in_order(on_m, on_c) == 2 and on_g"},
        },
    ),
}
# Each reward is designed for three million steps, and then trained for the steps given here.
FRONTIER = {"KeyCorridorS6R3-v0": 3_000_000, "ObstructedMaze-2Dlhb-v1": 10_000_000}
# No search was run on the largest maze. This candidate was the best of four, on one other seed.
FULL = (
    "success + linear(0.2, 0, 0.7) * opened * (episode_counts(opened * x, opened * y) == 1)"
    " + linear(0.003, 0, 0.7) * (episode_counts() == 1)"
)


def designed(folder: str, name: str, task: str, options: dict[str, Any]) -> str | None:
    began = time.perf_counter()
    found = rewardlab.design(task, out=Path(folder, name), **options)
    shown = found.model_dump(mode="json", include={"reward", "verdict", "confirmation", "notes"})
    print(
        json.dumps({"case": name, "seconds": round(time.perf_counter() - began)} | shown),
        flush=True,
    )
    return found.reward


def train(folder: str, name: str, reward: str | None, steps: int) -> None:
    study = {"task": f"MiniGrid-{name}", "steps": steps, "seeds": "11-15", "designs": {"a": reward}}
    rows = rewardlab.run(study, out=Path(folder, f"{name}-trained")).rows()
    print(name, [(each["success"], each["steps_to_solve"]) for each in rows], flush=True)


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    for name in names or [*KNOWN, *HELD_OUT]:
        if name == "ObstructedMaze-Full-v1":
            train(folder, name, FULL, 20_000_000)
        elif name in FRONTIER:
            options = {"steps": 3_000_000, "budget": 48_000_000}
            reward = designed(folder, name, f"MiniGrid-{name}", options)
            if FRONTIER[name] > options["steps"]:
                train(folder, name, reward, FRONTIER[name])
        else:
            designed(folder, name, *(KNOWN | HELD_OUT)[name])
