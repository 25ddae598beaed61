"""Peak memory of `rewardlab run` on one run, as the run gets longer. Needs Linux.

Each run starts with nothing compiled, which is when memory is highest.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = [
    ("MiniGrid-DoorKey-8x8-v0", 256, (1_000_000, 10_000_000)),
    ("EnergyBoxesHard", 256, (1_000_000, 20_000_000)),
    ("MiniGrid-FourRooms-v0", 16384, (1_100_000,)),  # the largest rollout allowed
]
STUDY = """
task = "{task}"
steps = {steps}
seeds = 1
designs.native = "native"
learner.num_steps = {num_steps}
"""


def peak_megabytes(study: str) -> float:
    """Of the largest process, which is the worker."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(study)
        process = subprocess.Popen(
            [sys.executable, "-m", "rewardlab", "run", "study.toml"],
            cwd=folder,
            env=os.environ | {"REWARDLAB_CACHE": str(Path(folder, "cache"))},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    for task, num_steps, lengths in CASES:
        for steps in lengths:
            peak = peak_megabytes(STUDY.format(task=task, steps=steps, num_steps=num_steps))
            print(f"{task}, num_steps {num_steps}, {steps:,} steps: {peak:.0f} MB", flush=True)
