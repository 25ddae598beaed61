"""Where one run's time goes, and the update's GFLOP/s beside large matrix products.

Needs Linux. Run nothing else meanwhile.
"""

import time
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import Work, keep_to_one_core, measure

RUNS = {
    "Empty-16x16, dissertation": (
        "MiniGrid-Empty-16x16-v0",
        {"preset": "dissertation", "num_steps": 1024},
    ),
    "DoorKey-8x8, dissertation": (
        "MiniGrid-DoorKey-8x8-v0",
        {"preset": "dissertation", "num_steps": 640},
    ),
    "DoorKey-8x8, defaults": ("MiniGrid-DoorKey-8x8-v0", {}),
}


class Clocks:
    """Gives each phase the time in its functions, less that in other timed ones."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._open, self._since = ["the rest"], time.perf_counter()

    def settle(self) -> None:
        now = time.perf_counter()
        self.seconds[self._open[-1]] += now - self._since
        self._since = now

    def watch(
        self, phase: str, owner: Any, name: str, also: Callable[..., None] | None = None
    ) -> None:
        function = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            self.settle()
            self._open.append(phase)
            result = function(*arguments)
            self.settle()
            self._open.pop()
            if also:
                also(*arguments)
            return result

        setattr(owner, name, timed)


def phases(task_id: str, settings: dict[str, Any]) -> Work:
    import ours

    from rewardlab.learn.episodes import EpisodeStats
    from rewardlab.learn.ppo.cpu import convolutional as dissertation
    from rewardlab.learn.ppo.cpu import network, update
    from rewardlab.tasks.compiled import CompiledEnvironments
    from rewardlab.tasks.grid import task

    ours.warm_up(task_id, settings)
    multiplications = Counter()

    def count_heads(heads: Any, loss: Any, samples: Any, rows: Any, *others: Any) -> None:
        """Forward, and back to the weights and the inputs. Padding does not count."""
        multiplications["update"] += 3 * len(rows) * (2 * (32 * 256 + 256 * 64) + 64 * 8)

    def count_stage(stage: Any, sources: Any, picks: Any, *others: Any) -> None:
        passes = 3 if len(others[-1]) else 2
        multiplications["update"] += passes * len(picks) * stage.runs[:, 3].sum() * stage.bias.size

    def work() -> dict[str, Any]:
        clocks = Clocks()
        clocks.watch("levels", task, "build_wanted")
        clocks.watch("simulation", CompiledEnvironments, "rollout")
        clocks.watch("policy", network.Network, "__call__")
        clocks.watch("rewards", EpisodeStats, "add")
        clocks.watch("grouping", update, "group")
        clocks.watch("update", update.Updater, "__call__")
        if settings.get("preset") == "dissertation":
            clocks.watch("update", update, "through_heads", count_heads)
            clocks.watch("update", dissertation, "convolve_back", count_stage)
        ours.train(ours.trainer(task_id, settings, 1))
        clocks.settle()
        flops = (
            2 * multiplications["update"] / (clocks.seconds["update"] + clocks.seconds["grouping"])
        )
        return {"phases": clocks.seconds, "gflops": flops / 1e9}

    return work


def parts_of_a_step(task_id: str) -> Work:
    """Nanoseconds. They share one loop, so the view and the hashing are timed alone."""
    import numpy as np

    from rewardlab.core.interning import intern
    from rewardlab.core.numba_internals import Kernel
    from rewardlab.learn.ppo.config import PPOConfig
    from rewardlab.tasks.grid.actions import BUMPED, EVENTS
    from rewardlab.tasks.grid.world import _observe
    from rewardlab.tasks.loading import load_task

    task = load_task(task_id, {}).for_reading(["native"])
    envs = task.environments(np.random.default_rng(0), 1024, 32, PPOConfig(level_pool=1).levels)
    world, buffer = envs.world, envs.buffer

    @Kernel
    def views(world: Any, times: int) -> None:
        for index in range(times):
            _observe(world, index % 1024)

    @Kernel
    def hashes(distinct: Any, reached: np.ndarray) -> int:
        total = 0
        for index in reached:
            total += intern(distinct, distinct.words[index])
        return total

    def work() -> dict[str, Any]:
        step = fastest(partial(envs.rollout, task.random_policy))
        redrawn = np.count_nonzero(buffer.after[..., EVENTS] & ~BUMPED)
        view = fastest(partial(views, world, redrawn))
        hashing = fastest(partial(hashes, buffer.distinct, buffer.reached.ravel()))
        parts = {"view": view, "hashing": hashing, "rules and records": step - view - hashing}
        return {"parts": {name: 1e9 * part / buffer.seen.size for name, part in parts.items()}}

    return work


def large_products() -> Work:
    import jax
    import numpy as np

    from rewardlab.learn.ppo.cpu.lanes import aligned_zeros
    from rewardlab.learn.ppo.cpu.matrices import PLAIN, multiply

    size = 2048
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    in_jax = jax.device_put(matrix)
    left, right, out = aligned_zeros(size, 128), aligned_zeros(128, 64), aligned_zeros(size, 64)
    left[:], right[:] = matrix[:, :128], matrix[:128, :64]
    products = {
        "NumPy, 2048 square": (size**3, lambda: matrix @ matrix),
        "JAX, 2048 square": (size**3, lambda: (in_jax @ in_jax).block_until_ready()),
        "ours, within the cache": (
            size * right.size,
            lambda: multiply(left, right, out, PLAIN, out),
        ),
    }
    return lambda: {"gflops": {k: 2 * n / fastest(run) / 1e9 for k, (n, run) in products.items()}}


def fastest(function: Callable[[], Any]) -> float:
    return min(timeit.repeat(function, number=1, repeat=10))


def listed(figures: dict[str, float], form: str, scale: float = 1) -> str:
    return ", ".join(f"{name} {value * scale:{form}}" for name, value in figures.items())


if __name__ == "__main__":
    keep_to_one_core()
    for name, arguments in RUNS.items():
        run = measure("phases:phases", *arguments)
        print(f"{name}: {run['seconds']:.2f} s; {listed(run['phases'], '.1%', 1 / run['seconds'])}")
        if run["gflops"]:
            print(f"  the update: {run['gflops']:.0f} GFLOP/s")
    print("GFLOP/s:", listed(measure("phases:large_products")["gflops"], ".0f"))
    parts = measure("phases:parts_of_a_step", "MiniGrid-DoorKey-8x8-v0")["parts"]
    print("ns in a random step of DoorKey-8x8:", listed(parts, ".0f"))
