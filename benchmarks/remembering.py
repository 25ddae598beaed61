"""What stages and memory cost, or with `--solving` what memory solves.

`--peer PYTHON` names another interpreter that has sb3-contrib.
"""

import sys
import tempfile
from statistics import median

import gymnasium
import numpy as np
from harness import keep_to_one_core, measure

import rewardlab

MEMORY_S11 = "MiniGrid-MemoryS11-v0"
SEEDS = (1, 2, 3)
# Each stage has a weight of 0, so the agent learns the same task while it sees the stage.
STAGES = {
    "MiniGrid-DoorKey-6x6-v0": (500_000, "native + 0 * in_order(picked_up, opened)"),
    "MiniGrid-Empty-16x16-v0": (1_000_000, "native + 0 * (ever(x > 7) + ever(y > 7))"),
    "CartPole-v1": (100_000, "native + 0 * ever(obs_0 > 0.5)"),
}


def without_velocities() -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1")
    low, high = env.observation_space.low[::2], env.observation_space.high[::2]
    space = gymnasium.spaces.Box(low, high)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: np.copy(seen[::2]), space)


def solving() -> None:
    tasks = [
        {"id": "MiniGrid-MemoryS7-v0", "steps": 2_000_000},
        {"id": MEMORY_S11, "steps": 5_000_000},
        {"id": without_velocities, "name": "CartPole without velocities", "steps": 500_000},
    ]
    for task in tasks:
        reward = "success" if "name" not in task else "native"
        study = {"task": [task], "designs": {"a": reward}, "learner": {"memory": True}}
        with tempfile.TemporaryDirectory() as folder:
            rows = rewardlab.run(study, out=folder, progress=False).rows()
        print(
            rows[0]["task"], [(each["intent"], each["steps_to_solve"]) for each in rows], flush=True
        )


def rate(contender: str, *arguments: object, python: str = sys.executable) -> tuple[float, float]:
    found = measure(f"{contender}:whole_training", *arguments, python=python)
    return found["steps"] / found["seconds"], found["start_up"]


def speed(peer: str) -> None:
    keep_to_one_core()
    for task, (steps, reward) in STAGES.items():
        settings = {"total_timesteps": steps}
        rates = [[rate("ours", task, settings, s, r)[0] for r in ("native", reward)] for s in SEEDS]
        print(
            f"{task}: stages take {median(a / b for a, b in rates):.2f} times as long", flush=True
        )
    for seed in SEEDS:
        ours = rate("ours", MEMORY_S11, {"total_timesteps": 500_000, "memory": True}, seed)
        theirs = rate("recurrent_ppo", MEMORY_S11, {"total_timesteps": 20_480}, seed, python=peer)
        print(
            f"{ours[0]:,.0f} and {theirs[0]:,.0f} steps/s: {ours[0] / theirs[0]:.1f} times", end=""
        )
        print(f"; start-up {ours[1]:.1f} s and {theirs[1]:.1f} s", flush=True)


if __name__ == "__main__":
    if "--solving" in sys.argv:
        solving()
    else:
        speed(sys.argv[sys.argv.index("--peer") + 1] if "--peer" in sys.argv else sys.executable)
