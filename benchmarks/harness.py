"""Each contender runs in a new process with one thread, and all of them on the same core."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

# Getting ready is start-up. It returns the work, which returns its figures.
Work = Callable[[], dict[str, Any]]
# A learner is evaluated after each update once this share of its recent training episodes succeed.
PROMISING = 0.7


def keep_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def keep_to_avx2() -> None:
    """Let neither Numba nor PyTorch use AVX-512, which most laptops lack."""
    os.environ.update(
        NUMBA_CPU_NAME="znver3",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+sse4.2",
        ATEN_CPU_CAPABILITY="avx2",
        ONEDNN_MAX_CPU_ISA="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )


def forget_levels() -> None:
    """Empty the cache of levels, so that the next run must build its own."""
    from rewardlab.core.cache import cache_folder

    shutil.rmtree(cache_folder() / "levels", ignore_errors=True)


def unpack_release(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def measure(
    contender: str, *arguments: Any, python: str = sys.executable, checkout: Path | None = None
) -> dict[str, Any]:
    """`contender` is `module:function`. Adds `start_up`, and `seconds` unless the work gives it.

    With `checkout`, both rewardlab and the contender are taken from there.
    """
    from rewardlab.study.execution.runner import worker_environment

    harness, environment = Path(__file__), os.environ | worker_environment()
    if checkout:
        harness, environment["PYTHONPATH"] = checkout / "benchmarks/harness.py", f"{checkout}/src"
    command = [python, str(harness), contender, json.dumps(arguments)]
    if python != sys.executable:  # a peer compiles as it does by default
        environment = {key: each for key, each in environment.items() if "JAX_" not in key}
    output = subprocess.check_output(command, env=environment)
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    began = time.perf_counter()
    module, function = sys.argv[1].split(":")
    work = getattr(import_module(module), function)(*json.loads(sys.argv[2]))
    ready = time.perf_counter()
    figures = work()
    print(json.dumps({"start_up": ready - began, "seconds": time.perf_counter() - ready} | figures))
