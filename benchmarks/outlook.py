"""The outlook beside real training, on random rewards. The argument seeds the rewards.

The outlook's rules were set on `--tuning` with the seed 0. The published table is that of the other
tasks with the seed 1. With `--mends`, it trains the first mend of each misaligned reward instead.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from statistics import median

import loky
import numpy as np

import rewardlab
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.study.execution.runner import worker_environment
from rewardlab.tasks.loading import load_task

STEPS, SEEDS, LEVELS = 200_000, (1, 2, 3), 10
WALKING = ["1", "1", "moved", "bumped", "distance", "potential(-distance)"]
LAVA = [*WALKING, "failure"]
DOORS = [*WALKING, "picked_up", "opened", "carrying", "once(picked_up)", "once(opened)"]
TUNING = {
    "Empty-5x5-v0": WALKING,
    "Empty-8x8-v0": WALKING,
    "LavaGapS5-v0": LAVA,
    "DistShift1-v0": LAVA,
    "DoorKey-5x5-v0": DOORS,
    "Unlock-v0": DOORS,
}
HELD_OUT = {
    "Empty-Random-6x6-v0": WALKING,
    "SimpleCrossingS9N1-v0": WALKING,
    "LavaGapS7-v0": LAVA,
    "DistShift2-v0": LAVA,
    "DoorKey-6x6-v0": DOORS,
    "KeyCorridorS3R1-v0": DOORS,
    "GoToDoor-5x5-v0": LAVA,
}


def random_cases(seed: int, tasks: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Most terms are costs, as those make the traps."""
    rng = np.random.default_rng(seed)
    while True:
        task = str(rng.choice(list(tasks)))
        terms = dict.fromkeys(rng.choice(tasks[task], rng.integers(1, 3)))
        signs = rng.choice(["+", "-"], len(terms), p=[0.3, 0.7])
        parts = (
            f" {s} {10 ** rng.uniform(-3, 0):.2g} * {t}" for s, t in zip(signs, terms, strict=True)
        )
        yield f"MiniGrid-{task}", "success" + "".join(parts)


def is_learnt(name: str, reward: str, parameters: dict[str, float], **settings: object) -> bool:
    """Tell whether most seeds end at 90% success, with the default learner."""
    task, solved = load_task(name, {}), 0
    paid, intent = (parse_formula(each, task, parameters) for each in (reward, "success"))
    config = PPOConfig.for_task(task, {"total_timesteps": STEPS, **settings})
    problem = Problem(observing(task, paid, config.gamma), paid, intent)
    for done, seed in enumerate(SEEDS, 1):
        history = train(Trainer(problem, config, EvaluationConfig(count=1), seed))
        solved += (history.evaluations[config.steps].success or 0) >= 0.9
        if 2 * max(solved, done - solved) > len(SEEDS):
            break
    return 2 * solved > len(SEEDS)


def foretold(task: str, reward: str) -> tuple[str, bool, float] | None:
    began = time.perf_counter()
    if (
        rewardlab.audit(task, reward, levels=levels(task), repair=False, outlook=False).verdict
        != "aligned"
    ):
        return None
    middle = time.perf_counter()
    audit = rewardlab.audit(task, reward, levels=levels(task), repair=False)
    added = time.perf_counter() - 2 * middle + began
    return audit.outlook.label, is_learnt(task, reward, {}), added


def mended(task: str, reward: str) -> tuple[str, bool, float] | None:
    began = time.perf_counter()
    audit = rewardlab.audit(task, reward, levels=levels(task), outlook=False, repair=False)
    if audit.verdict != "misaligned":
        return None
    began = time.perf_counter()
    repairs = rewardlab.audit(task, reward, levels=levels(task)).repairs
    seconds = time.perf_counter() - began
    if not repairs:
        return "no mend", False, seconds
    first = repairs[0]
    settings = {"gamma": first.gamma, "time_limit": first.time_limit}
    return first.outlook.label, is_learnt(task, first.reward, first.parameters, **settings), seconds


def levels(task: str) -> int:
    return LEVELS if load_task(task, {}).varies_by_level else 1


if __name__ == "__main__":
    seed, count = (int(each) for each in sys.argv[1:3])
    cases = random_cases(seed, TUNING if "--tuning" in sys.argv else HELD_OUT)
    pool = loky.get_reusable_executor(env=worker_environment())
    check, found = mended if "--mends" in sys.argv else foretold, []
    while len(found) < count:
        some = [next(cases) for _ in range(count - len(found) + 1)]
        for case, result in zip(some, pool.map(check, *zip(*some, strict=True)), strict=True):
            found += [result] if result else []
            if result and result[0] != ("likely" if result[1] else "unlikely"):
                print(f"{result[0]}, and {'' if result[1] else 'not '}learnt:", *case, flush=True)
    for label, total in Counter(label for label, _, _ in found).items():
        print(f"{label}: {sum(each[:2] == (label, True) for each in found)} of {total} learnt")
    seconds = [each[2] for each in found]
    print(f"seconds: median {median(seconds):.2f}, ninth decile {np.quantile(seconds, 0.9):.2f}")
