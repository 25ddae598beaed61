"""This checkout beside release 0.4: the README's study on first use, and default training.

Needs Linux and git. Run nothing else meanwhile.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import keep_to_avx2, keep_to_one_core, measure, unpack_release

RELEASE, TASK = "00ac4f0", "MiniGrid-DoorKey-8x8-v0"
ROOT = Path(__file__).resolve().parents[1]


def first_use(name: str, checkout: Path, repeats: int) -> None:
    """Each run has a new results folder. The first also has an empty cache."""
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            own = {"PYTHONPATH": f"{checkout}/src", "REWARDLAB_CACHE": folder}
            seconds = []
            for out in ("first", "second"):
                command = [sys.executable, "-m", "rewardlab", "run", "farming", "--out", out]
                began = time.perf_counter()
                subprocess.run(
                    command, cwd=folder, env=os.environ | own, check=True, capture_output=True
                )
                seconds.append(time.perf_counter() - began)
        first, second = seconds
        print(f"{name}: {first:.1f} s, then {second:.1f} s: {first / second:.2f} times", flush=True)


def training(release: Path) -> None:
    sides = {
        "0.4": ("ours:whole_training", release),
        "building levels": ("ours:whole_training", None),
        "with cached levels": ("ours:with_cached_levels", None),
    }
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for seed in (1, 2, 3):
        for name, (contender, checkout) in sides.items():
            run = measure(contender, TASK, {}, seed, checkout=checkout)
            rates[name].append(run["steps"] / run["seconds"])
    for name, own in rates.items():
        ratios = [ours / theirs for ours, theirs in zip(own, rates["0.4"], strict=True)]
        listed = ", ".join(f"{each:,.0f}" for each in own)
        print(f"{name}: {listed} steps/s; median ratio {median(ratios):.2f}", flush=True)
    for name, checkout in (("0.4", release), ("now", None)):
        runs = [
            measure("ours:until_solved", TASK, seed, checkout=checkout) for seed in range(1, 11)
        ]
        steps = [run["steps"] if run["solved"] else float("inf") for run in runs]
        print(f"{name} solves in a median of {median(steps):,.0f} steps: {steps}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="keep both sides from AVX-512")
    if parser.parse_args().avx2:
        keep_to_avx2()
    with tempfile.TemporaryDirectory() as temporary:
        unpack_release(RELEASE, Path(temporary))
        first_use("0.4", Path(temporary), 1)
        first_use("now", ROOT, 3)
        keep_to_one_core()
        os.environ["REWARDLAB_CACHE"] = temporary
        training(Path(temporary))
