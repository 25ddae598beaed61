"""What a bonus adds to the cost of training DoorKey-8x8 with default settings, on one core.

Each bonus has the weight 0, so it is worked out in full and the agent does just the same. A real
weight would change what the agent sees, and with it the cost of everything else.
Needs Linux. Run nothing else meanwhile.
"""

from statistics import median
from typing import Any

from harness import Work, keep_to_one_core, measure

TASK = "MiniGrid-DoorKey-8x8-v0"
BONUSES = (
    "counts()",
    "episode_counts()",
    "counts(x, y, carrying)",
    "rnd()",
    "prediction_error()",
    "learning_progress()",
    "potential(-to_finish)",
)


def training(reward: str, seed: int) -> Work:
    import ours

    ours.train(ours.trainer(TASK, {"total_timesteps": 1}, 0, reward))

    def work() -> dict[str, Any]:
        return {
            "length": ours.train(ours.trainer(TASK, {}, seed, reward)).curve.popitem()[1].length
        }

    return work


if __name__ == "__main__":
    keep_to_one_core()
    ratios: dict[str, list[float]] = {bonus: [] for bonus in BONUSES}
    for seed in (1, 2, 3):
        plain = measure("curiosity:training", "success", seed)
        for bonus in BONUSES:
            run = measure("curiosity:training", f"success + 0 * {bonus}", seed)
            assert run["length"] == plain["length"]
            ratios[bonus].append(run["seconds"] / plain["seconds"])
        print(f"seed {seed}: {plain['seconds']:.2f} s without; start-up {plain['start_up']:.1f} s")
    for bonus, found in ratios.items():
        print(
            f"{bonus:24} {median(found):.2f} times ({', '.join(f'{each:.2f}' for each in found)})"
        )
