"""The defaults on control tasks, with seeds 1 to 5. Name tasks to run only those.

It needs `pip install "gymnasium[box2d,mujoco]"`, and uses every core.
"""

import sys
from statistics import median

import loky
import ours

from rewardlab.learn.trainer import train
from rewardlab.study.execution.runner import worker_environment

TUNED_ON = {
    "CartPole-v1": 300_000,
    "Acrobot-v1": 200_000,
    "InvertedPendulum-v5": 100_000,
    "Pendulum-v1": 300_000,
    "LunarLander-v3": 1_000_000,
    "Hopper-v5": 1_000_000,
}
HELD_OUT = {
    "MountainCarContinuous-v0": 200_000,
    "InvertedDoublePendulum-v5": 200_000,
    "Reacher-v5": 200_000,
}
SEEDS = range(1, 6)


def curve(task_id: str, steps: int, seed: int) -> list[float]:
    history = train(ours.trainer(task_id, {"total_timesteps": steps}, seed))
    return [score.intent for score in history.evaluations.values()]


if __name__ == "__main__":
    pool = loky.get_reusable_executor(env=worker_environment())
    tasks = {name: (TUNED_ON | HELD_OUT)[name] for name in sys.argv[1:] or TUNED_ON | HELD_OUT}
    runs = {
        name: [pool.submit(curve, name, n, seed) for seed in SEEDS] for name, n in tasks.items()
    }
    for name, futures in runs.items():
        curves = [future.result() for future in futures]
        finals, late = [each[-1] for each in curves], [each[len(each) // 4 :] for each in curves]
        print(
            f"{name:26} {tasks[name]:9,} steps: median {median(finals):.4g};",
            *(f"{final:.4g}" for final in finals),
            f"; untrained {median(each[0] for each in curves):.4g}",
            f"; lowest evaluation after the first quarter {min(map(min, late)):.4g}",
            flush=True,
        )
