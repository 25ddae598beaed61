"""How often a report calls identical designs different, and how often its intervals hold."""

import numpy as np

from rewardlab.study.results.rankings import rank_groups
from rewardlab.study.results.statistics import estimate, interquartile_mean

REPORTS = 1000
rng = np.random.default_rng(0)
SHAPES = {
    "normal": lambda size: rng.normal(size=size),
    "stuck or not": lambda size: np.where(rng.random(size) < 0.5, 26, rng.normal(400, 50, size)),
}


def main() -> None:
    for name, draw in SHAPES.items():
        truth = interquartile_mean(draw(4_000_000))
        for seeds in (5, 10, 20):
            wrong = dict.fromkeys((2, 3), 0)
            for designs in (each for each in wrong for _ in range(REPORTS)):
                # Two unrelated measures are the worst case; a report's two go together.
                entries = [{str(at): [draw(seeds)] for at in range(designs)} for _ in range(2)]
                pairs = (pair for each in rank_groups(entries) for pair in each.comparisons)
                wrong[designs] += any(pair.differs for pair in pairs)
            ends = np.array([estimate([draw(seeds)]).interval for _ in range(REPORTS)])
            held = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
            rates = ", ".join(f"{count / REPORTS:.1%} with {n}" for n, count in wrong.items())
            print(f"{name}, {seeds} seeds: wrong in {rates} designs; intervals hold {held:.0%}")


if __name__ == "__main__":
    main()
