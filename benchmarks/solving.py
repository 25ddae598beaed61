"""Time to 90% success on one core: our defaults beside Stable-Baselines3 with the RL Zoo's.

Needs Linux and the `bench` extra. Run nothing else meanwhile.
"""

import argparse
import math
from statistics import median

from harness import keep_to_one_core, measure

TASKS = ("MiniGrid-DoorKey-8x8-v0", "MiniGrid-Unlock-v0", "MiniGrid-KeyCorridorS3R1-v0")


def compare(task_id: str, num_seeds: int, cap: float) -> None:
    print(task_id, flush=True)
    runs: dict[str, list[dict[str, float]]] = {"ours": [], "zoo": []}
    for seed in range(1, num_seeds + 1):
        for name, limit in (("ours", ()), ("zoo", (cap,))):
            runs[name].append(run := measure(f"{name}:until_solved", task_id, seed, *limit))
            print(
                f"  seed {seed} {name:4} {'solved' if run['solved'] else 'unsolved':8} after "
                f"{run['seconds']:6.2f} s and {run['steps']:9,} steps; "
                f"start-up {run['start_up']:.1f} s",
                flush=True,
            )
    # A failure of ours counts as never, and one of the peer's as a success at the cap.
    ours = median(run["seconds"] if run["solved"] else math.inf for run in runs["ours"])
    peer = median(min(run["seconds"], cap) for run in runs["zoo"])
    our_start, its_start = (median(run["start_up"] for run in each) for each in runs.values())
    print(
        f"  medians {ours:.2f} s and {peer:.1f} s: ratio {'at least ' * (peer == cap)}"
        f"{peer / ours:.0f}; {(peer + its_start) / (ours + our_start):.0f} with start-up"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cap", type=float, default=60, help="the peer's seconds for one seed")
    options = parser.parse_args()
    keep_to_one_core()
    for task in TASKS:
        compare(task, options.seeds, options.cap)
