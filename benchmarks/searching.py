"""The search beside the exact audit, on random rewards. The argument seeds the rewards.

The search was tuned on the seed 0, so the published table is that of the seed 1.
"""

import sys
import time
from collections import Counter

import loky
import numpy as np

import rewardlab
from rewardlab.study.execution.runner import worker_environment

EFFORT = 0.25  # these tasks are small
TASKS = {
    "MiniGrid-Empty-5x5-v0": ["moved", "bumped", "distance", "1", "x"],
    "MiniGrid-LavaGapS5-v0": ["moved", "bumped", "distance", "1", "failure"],
    "MiniGrid-DoorKey-5x5-v0": ["picked_up", "opened", "carrying", "1", "once(picked_up)"],
    "MiniGrid-DistShift1-v0": ["moved", "distance", "1", "failure", "potential(-distance)"],
}


def random_case(rng: np.random.Generator) -> tuple[str, str]:
    task = str(rng.choice(list(TASKS)))
    terms = rng.choice(TASKS[task], rng.integers(1, 3), replace=False)
    weighted = (f" {rng.choice(['+', '-'])} {10 ** rng.uniform(-3, 0):.2g} * {t}" for t in terms)
    return task, "success" + "".join(weighted)


def verdicts(task: str, reward: str) -> tuple[str, str, float]:
    options = {"intent": "success", "repair": False}
    exact = rewardlab.audit(task, reward, method="exact", **options)
    levels = exact.coverage and exact.coverage.levels
    lost = (exact.shortfall or 0) * (levels.misaligned if levels else 1)
    kind = "loses half" if exact.verdict == "misaligned" and lost >= 0.5 else exact.verdict
    began = time.perf_counter()
    found = rewardlab.audit(task, reward, method="search", effort=EFFORT, **options)
    return kind, found.verdict, time.perf_counter() - began


if __name__ == "__main__":
    rng, count = np.random.default_rng(int(sys.argv[1])), int((sys.argv[2:] or [100])[0])
    cases = [random_case(rng) for _ in range(count)]
    pool = loky.get_reusable_executor(env=worker_environment())
    results = list(pool.map(verdicts, *zip(*cases, strict=True)))
    for case, (kind, verdict, _) in zip(cases, results, strict=True):
        if (kind, verdict == "suspect") in (("loses half", False), ("aligned", True)):
            print(f"{kind}, but {verdict}:", *case)
    for kind, total in Counter(kind for kind, _, _ in results).items():
        flagged = sum((each[0], each[1]) == (kind, "suspect") for each in results)
        print(f"{kind}: {flagged} of {total} flagged")
    print(f"median search: {np.median([each[2] for each in results]):.1f} s")
