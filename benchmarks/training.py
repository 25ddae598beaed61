"""Whole training on one core, beside Stable-Baselines3 PPO with the same network and settings.

Needs Linux and the `bench` extra. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from rewardlab.learn.settings import Learner
from rewardlab.study.worker import worker_environment

# The rollout lengths of the dissertation's first experiment.
NUM_STEPS = {"MiniGrid-Empty-16x16-v0": 1024, "MiniGrid-DoorKey-8x8-v0": 640}


class Timing(NamedTuple):
    start_up: float
    seconds: float
    steps: int
    final_length: float


def measure(contender: str, task_id: str, steps: int, seed: int) -> Timing:
    settings = {"preset": "dissertation", "num_steps": NUM_STEPS[task_id], "total_timesteps": steps}
    job = [contender, task_id, Learner.from_preset(settings).model_dump(), seed]
    output = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("contenders.py"), json.dumps(job)],
        env=os.environ | worker_environment(),
    )
    return Timing(*json.loads(output.splitlines()[-1]))


def compare(task_id: str, steps: int, num_seeds: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["REWARDLAB_CACHE"] = cache
        cold = measure("rewardlab", task_id, 1, 1).start_up
        print(f"{task_id}: rewardlab starts in {cold:.1f} s with nothing compiled", flush=True)
        ratios, ratios_with_start_up = [], []
        for seed in range(1, num_seeds + 1):
            # Ours is over in seconds, so it runs on both sides of the peer to even out drift.
            names = ("rewardlab", "sb3", "rewardlab")
            timings = [measure(name, task_id, steps, seed) for name in names]
            for name, timing in zip(names, timings, strict=True):
                print(
                    f"  seed {seed} {name:9} {timing.steps / timing.seconds:9,.0f} steps/s, "
                    f"start-up {timing.start_up:.1f} s, final length {timing.final_length:.0f}",
                    flush=True,
                )
            first, peer, second = timings
            ours = Timing(*map(mean, zip(first, second, strict=True)))
            assert ours.steps == peer.steps
            ratios.append(peer.seconds / ours.seconds)
            ratios_with_start_up.append(
                (peer.seconds + peer.start_up) / (ours.seconds + ours.start_up)
            )
    print(
        f"  ratio {median(ratios):.1f} ({', '.join(f'{ratio:.1f}' for ratio in ratios)}); "
        f"{median(ratios_with_start_up):.1f} with start-up"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for task in NUM_STEPS:
        compare(task, options.steps, options.seeds)
