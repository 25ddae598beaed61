"""How often a report calls identical designs different, and how often its intervals hold."""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from rewardlab.study.results.rankings import EndAndSpeed, rank_against, rank_groups
from rewardlab.study.results.standings import tie_at_the_end
from rewardlab.study.results.statistics import estimate, interquartile_mean

REPORTS = 2000
rng = np.random.default_rng(0)
# Final intents. Under the last two, some pairs tie at the end and others do not.
SHAPES = {
    "normal": lambda size: rng.normal(size=size),
    "stuck or not": lambda size: np.where(rng.random(size) < 0.5, 26, rng.normal(400, 50, size)),
    "nearly level": lambda size: rng.normal(1, 0.09, size),
}
# The designs, the seeds, and whether the first design is the baseline.
STUDIES = [(3, 5, False), (3, 10, False), (6, 5, True), (7, 5, True), (6, 10, True)]


@patch("rewardlab.study.results.statistics.RESAMPLES", 1)  # no test uses an interval
def is_wrong(draw: Callable[[int], np.ndarray], designs: int, seeds: int, baseline: bool) -> bool:
    """Simulate one report on identical designs, and tell whether it confirms any difference."""
    finals = {str(name): [draw(seeds)] for name in range(designs)}
    # Two unrelated measures are the worst case; a report's two go together.
    speeds = {name: [rng.normal(size=seeds)] for name in finals}

    def tie(*pair: str) -> bool:
        return tie_at_the_end([(0, end) for name in pair for end in finals[name][0]], False)

    if baseline:
        rankings = rank_against("0", [EndAndSpeed(finals, speeds, tie)])
    else:
        rankings = rank_groups([finals, speeds])
    return any(each.differences for each in rankings)


def main() -> None:
    for name, draw in SHAPES.items():
        for designs, seeds, baseline in STUDIES:
            rate = np.mean([is_wrong(draw, designs, seeds, baseline) for _ in range(REPORTS)])
            pairs = "against a baseline" if baseline else "in every pair"
            print(
                f"{name}, {designs} designs {pairs}, {seeds} seeds: wrong in {rate:.1%}", flush=True
            )
        truth = interquartile_mean(draw(4_000_000))
        for seeds in (5, 10, 20):
            ends = np.array([estimate([draw(seeds)]).interval for _ in range(REPORTS)])
            held = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
            print(f"{name}, {seeds} seeds: intervals hold the truth in {held:.0%}", flush=True)


if __name__ == "__main__":
    main()
