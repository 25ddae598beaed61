"""The default learner beside the dissertation's, on tasks and seeds that it was not tuned on."""

from statistics import median

import ours

from rewardlab.learn.trainer import train
from rewardlab.study.results.solving import SOLVED_SHARE

TASKS = (
    "MiniGrid-DoorKey-6x6-v0",
    "MiniGrid-UnlockPickup-v0",
    "MiniGrid-KeyCorridorS3R2-v0",
    "MiniGrid-LavaGapS7-v0",
    "MiniGrid-SimpleCrossingS9N2-v0",
    "MiniGrid-MultiRoom-N2-S4-v0",
    "MiniGrid-GoToDoor-6x6-v0",
    "MiniGrid-ObstructedMaze-1Dl-v0",
    "MiniGrid-FourRooms-v0",
    "EnergyBoxesDelay",
)
SEEDS = range(1, 6)

if __name__ == "__main__":
    for task_id in TASKS:
        for preset in ("default", "dissertation"):
            runs = [train(ours.trainer(task_id, {"preset": preset}, seed)) for seed in SEEDS]
            finals = [run.evaluations[max(run.evaluations)].intent for run in runs]
            passes = [
                [
                    step
                    for step, score in run.evaluations.items()
                    if (score.success or 0) >= SOLVED_SHARE
                ]
                for run in runs
            ]
            steps = median(min(each, default=float("inf")) for each in passes)
            print(
                f"{task_id:31} {preset:12} median steps to 90%: {steps:9,.0f}; final intent:",
                *(f"{final:.3g}" for final in finals),
                flush=True,
            )
