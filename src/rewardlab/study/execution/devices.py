"""Decides whether each run's updates are computed on the CPU or on a GPU."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from rewardlab.core.errors import InputError, unknown
from rewardlab.learn.ppo.config import SEEDS_TOGETHER
from rewardlab.study.spec.runs import Run

DEVICES = ("auto", "cpu", "gpu")
# Several workers share the GPU, and by default each would reserve most of its memory.
GPU_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_SECONDS_TO_PROBE = 60
_PROBE = "import jax, optax; jax.devices('gpu')"


@dataclass(frozen=True)
class Placement:
    batched: frozenset[str] = frozenset()  # the conditions whose seeds update together
    platform: str = "cpu"  # JAX's name for where they do

    def jobs(self, runs: Sequence[Run]) -> list[list[int]]:
        """Return the indices of the runs that one worker trains at a time."""
        jobs: list[list[int]] = []
        unfilled: dict[str, list[int]] = {}
        for index, run in enumerate(runs):
            job = unfilled.pop(run.condition, [])
            if not job:
                jobs.append(job)
            job.append(index)
            if run.condition in self.batched and len(job) < SEEDS_TOGETHER:
                unfilled[run.condition] = job
        return jobs


def place(runs: Sequence[Run], device: str, is_here: bool = True) -> Placement:
    """Place the runs on a device.

    `auto` is the CPU until the GPU has been measured to be faster.
    """
    if (device := device.lower()) not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device != "gpu":
        return Placement()
    if recurrent := next((run for run in runs if run.learner.memory), None):
        raise InputError(
            f"device gpu: {recurrent.design} has memory = true, which trains only on the CPU; use "
            "device cpu"
        )
    return Placement(frozenset(run.condition for run in runs), find_gpu() if is_here else "gpu")


def find_gpu() -> str:
    """Return the GPU's platform. Another process asks, so that this one never loads JAX."""
    if not find_spec("jax_plugins"):
        raise InputError("device gpu needs an NVIDIA GPU and an extra: pip install '.[cuda]'")
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env=os.environ | GPU_ENVIRONMENT,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_TO_PROBE,
        )
    except subprocess.TimeoutExpired:
        raise InputError("device gpu: JAX did not answer within a minute; use device cpu") from None
    if probe.returncode:
        cause = "".join(probe.stderr.strip().splitlines()[-1:])
        raise InputError(f"device gpu: JAX finds no GPU that it can use: {cause:.200}")
    return "gpu"
