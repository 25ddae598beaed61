"""Whole commands: start-up, two cores against one, and with --gpu, a GPU against all cores.

Needs Linux. Run nothing else meanwhile.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

STUDY = 'task = "MiniGrid-DoorKey-8x8-v0"\nsteps = {steps}\ndesigns.sparse = "success"\n'
DISSERTATION = 'learner = { preset = "dissertation", num_steps = 640 }\n'
CORES = sorted(os.sched_getaffinity(0))


def seconds(arguments: str, study: str = "", cores: int = len(CORES)) -> tuple[float, float]:
    """Until the command ends, and until it stores its first run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(study)
        began = time.time()
        subprocess.run(
            [sys.executable, "-m", "rewardlab", *arguments.split()],
            cwd=folder,
            check=True,
            capture_output=True,
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
        )
        ended = time.time()
        stored = [path.stat().st_mtime for path in Path(folder).glob("results/*/runs/*/*/run.json")]
        return ended - began, min(stored, default=ended) - began


def start_up() -> None:
    """A run of one update also evaluates twice and is saved, so this is an upper bound."""
    print(f"--help: {median(seconds('--help')[0] for _ in range(9)):.2f} s")
    arguments, study = "run study.toml --seeds 1", STUDY.format(steps=1)
    print(f"first update with nothing compiled: {seconds(arguments, study)[1]:.1f} s")
    for cores in (1, 2):
        first = median(seconds(arguments, study, cores)[1] for _ in range(5))
        print(f"first update on {cores} cores: {first:.1f} s", flush=True)


def against(settings: dict[str, tuple[str, int]], num_seeds: int) -> None:
    """`settings` holds the options and the number of cores of the two sides."""
    for name, learner in (("defaults", ""), ("dissertation", DISSERTATION)):
        times = []
        for options, cores in settings.values():
            seconds(f"run study.toml --seeds 1 {options}", STUDY.format(steps=1) + learner)
            arguments = f"run study.toml --seeds {num_seeds} {options}"
            times.append(seconds(arguments, STUDY.format(steps=10**6) + learner, cores)[0])
        sides = ", ".join(
            f"{side} {each:.1f} s" for side, each in zip(settings, times, strict=True)
        )
        print(f"{num_seeds} seeds, {name}: {sides}; ratio {times[0] / times[1]:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--seeds", type=int, help="by default 32, or 64 with --gpu")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["REWARDLAB_CACHE"] = cache
        if given.gpu:
            devices = {name: (f"--device {name}", len(CORES)) for name in ("cpu", "gpu")}
            against(devices, given.seeds or 64)
        else:
            start_up()
            sides = {"one core": ("--device cpu", 1), "two": ("--device cpu", 2)}
            against(sides, given.seeds or 32)
