"""Whole training on one core, beside Stable-Baselines3 PPO with the same network and settings.

Needs Linux and the `bench` extra. Run nothing else meanwhile.
"""

import argparse
import os
import tempfile
from statistics import median

from harness import keep_to_avx2, keep_to_one_core, measure

from rewardlab.learn.ppo.config import PPOConfig

# The rollout lengths of the dissertation's first experiment.
NUM_STEPS = {"MiniGrid-Empty-16x16-v0": 1024, "MiniGrid-DoorKey-8x8-v0": 640}


def train(contender: str, task_id: str, steps: int, seed: int) -> dict[str, float]:
    settings = {"preset": "dissertation", "num_steps": NUM_STEPS[task_id], "total_timesteps": steps}
    learner = PPOConfig.from_preset(settings).model_dump()
    return measure(f"{contender}:whole_training", task_id, learner, seed)


def compare(task_id: str, steps: int, num_seeds: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["REWARDLAB_CACHE"] = cache
        cold = train("ours", task_id, 1, 1)["start_up"]
        print(f"{task_id}: rewardlab starts in {cold:.1f} s with nothing compiled", flush=True)
        ratios, ratios_with_start_up = [], []
        for seed in range(1, num_seeds + 1):
            # Ours is over in seconds, so it runs on both sides of the peer to even out drift.
            names = ("ours", "stable_baselines", "ours")
            first, peer, second = runs = [train(name, task_id, steps, seed) for name in names]
            for name, run in zip(names, runs, strict=True):
                print(
                    f"  seed {seed} {name:16} {run['steps'] / run['seconds']:9,.0f} steps/s, "
                    f"start-up {run['start_up']:.1f} s, final length {run['length']:.0f}",
                    flush=True,
                )
            ours = {key: (first[key] + second[key]) / 2 for key in first}
            assert ours["steps"] == peer["steps"]
            ratios.append(peer["seconds"] / ours["seconds"])
            ratios_with_start_up.append(
                (peer["seconds"] + peer["start_up"]) / (ours["seconds"] + ours["start_up"])
            )
    print(
        f"  ratio {median(ratios):.1f} ({', '.join(f'{ratio:.1f}' for ratio in ratios)}); "
        f"{median(ratios_with_start_up):.1f} with start-up"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="keep both sides from AVX-512")
    parser.add_argument("--task", choices=NUM_STEPS, help="by default, both")
    options = parser.parse_args()
    if options.avx2:
        keep_to_avx2()
    keep_to_one_core()
    for task in [options.task] if options.task else NUM_STEPS:
        compare(task, options.steps, options.seeds)
