"""Each contender runs in a new process with one thread, and all of them on the same core."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

# Getting ready is start-up. It returns the work, which returns its figures.
Work = Callable[[], dict[str, Any]]
# A learner is evaluated after each update once this share of its recent training episodes succeed.
PROMISING = 0.7


def keep_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def measure(contender: str, *arguments: Any, python: str = sys.executable) -> dict[str, Any]:
    """`contender` is `module:function`. Adds `start_up`, and `seconds` unless the work gives it."""
    from rewardlab.study.execution.runner import worker_environment

    command = [python, __file__, contender, json.dumps(arguments)]
    environment = os.environ | worker_environment()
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
