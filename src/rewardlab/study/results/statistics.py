"""Statistics over seeds. Estimates and intervals follow Agarwal et al. (2021), as `rliable` does.

A *sample* is a list of strata, one for each task, each with a score for each seed.
The tests compare each function with SciPy's, whose import would slow every report down.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.intervals import wilson_interval

CONFIDENCE = 0.95
LEVEL = 0.05
FEWEST_FOR_INTERVALS = 3
RESAMPLES = 2000
_MOST_EXACT = 60  # seeds of both designs together
_ROUNDING = 1e-12  # of the largest score
_TAILS = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]

Sample = Sequence[Sequence[float] | np.ndarray]
Interval = tuple[float, float]


class Estimate(NamedTuple):
    value: float
    interval: Interval | None

    def to_json(self, name: str) -> dict[str, Any]:
        """Return the estimate as JSON data, with null for what lies beyond the end of training."""
        ends = self.interval and [end if math.isfinite(end) else None for end in self.interval]
        return {name: self.value if math.isfinite(self.value) else None, "interval": ends}


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    # Sorting first makes the rounding, and so a tie, independent of the seeds' order.
    count = np.shape(scores)[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def lower_median(scores: np.ndarray) -> np.ndarray:
    """Return Kaplan and Meier's median. Runs that were cut off at the end must be infinite."""
    return np.sort(scores)[..., (scores.shape[-1] - 1) // 2]


def _bootstrap(statistic: Callable[..., Any], strata: Sample) -> np.ndarray:
    """Return the statistic of each resample. It takes an array [..., seed] for each stratum."""
    rng = np.random.default_rng(0)
    return statistic(
        *(np.asarray(each)[rng.integers(0, len(each), (RESAMPLES, len(each)))] for each in strata)
    )


def _has_enough(*samples: Sample) -> bool:
    return all(len(stratum) >= FEWEST_FOR_INTERVALS for sample in samples for stratum in sample)


def _interval(resampled: np.ndarray) -> Interval:
    low, high = np.quantile(resampled, _TAILS, method="closest_observation")
    return float(low), float(high)


def _estimate(statistic: Callable[..., Any], sample: Sample) -> Estimate:
    strata = [np.asarray(each, float) for each in sample]
    interval = _interval(_bootstrap(statistic, strata)) if _has_enough(strata) else None
    return Estimate(float(statistic(*strata)), interval)


def estimate(
    sample: Sample, statistic: Callable[[np.ndarray], np.ndarray] = interquartile_mean
) -> Estimate:
    """Estimate a statistic, with a percentile interval from resampling each stratum's seeds."""
    return _estimate(lambda *strata: statistic(np.concatenate(strata, axis=-1)), sample)


def ratio(first: Sample, second: Sample) -> Estimate:
    """Estimate the ratio of two interquartile means."""

    def statistic(*strata: np.ndarray) -> np.ndarray:
        above, below = strata[: len(first)], strata[len(first) :]
        return np.divide(*(interquartile_mean(np.concatenate(each, -1)) for each in (above, below)))

    with np.errstate(divide="ignore", invalid="ignore"):
        return _estimate(statistic, [*first, *second])


def median_band(curves: np.ndarray) -> np.ndarray | None:
    """Return the interval [low or high, step] of the median of the curves [seed, step]."""
    if len(curves) < FEWEST_FOR_INTERVALS:
        return None
    # Resampled ranks stand for any column's values, so one set serves every step.
    places = [(len(curves) - 1) // 2, len(curves) // 2]
    ranks = np.arange(len(curves), dtype=float)
    middle = _bootstrap(lambda drawn: np.sort(drawn)[..., places].T, [ranks]).T
    pairs, counts = np.unique(middle, axis=0, return_counts=True)
    medians = np.sort(curves, axis=0)[pairs.astype(int)].mean(axis=1)
    return np.quantile(medians, _TAILS, axis=0, weights=counts, method="inverted_cdf")


def share(count: int, total: int) -> Estimate:
    """Estimate a share, with Wilson's interval, which holds even when every trial goes one way."""
    low, high = wilson_interval(count / total, total, NormalDist().inv_cdf(_TAILS[1]))
    return Estimate(count / total, (low if count else 0.0, high if count < total else 1.0))


def improvement(first: Sample, second: Sample) -> Estimate:
    """Estimate the chance that a seed of `first` beats one of `second`. A tie counts half."""
    rng, values, resampled = np.random.default_rng(0), [], []
    for ours, theirs in zip(first, second, strict=True):
        wins = (np.sign(np.subtract.outer(ours, theirs)) + 1) / 2
        # Resampling by counts lets one matrix product serve all resamples of all pairs of seeds.
        rows, columns = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in wins.shape)
        values.append(wins.mean())
        resampled.append((rows @ wins * columns).sum(axis=1) / wins.size)
    interval = _interval(np.mean(resampled, axis=0)) if _has_enough(first, second) else None
    return Estimate(float(np.mean(values)), interval)


def rank_test(first: Sample, second: Sample) -> float:
    """Return the two-sided p-value of Mann and Whitney's test, with ranks within each stratum.

    It is exact, ties included, because a bootstrap over few seeds is too sure of itself.
    """
    strata = [
        (_doubled_ranks(np.concatenate([ours, theirs])), len(ours))
        for ours, theirs in zip(first, second, strict=True)
    ]
    expected = sum(count * (len(ranks) + 1) for ranks, count in strata)
    gap = abs(sum(ranks[:count].sum() for ranks, count in strata) - expected)
    if gap == 0:
        return 1.0
    if max(len(ranks) for ranks, _ in strata) > _MOST_EXACT:
        variance = sum(n * (1 - n / len(ranks)) * ranks.var(ddof=1) for ranks, n in strata)
        return math.erfc((gap - 1) / math.sqrt(2 * variance))
    chances = np.ones(1)
    for ranks, count in strata:
        chances = np.convolve(chances, _rank_sums(tuple(np.sort(ranks).tolist()), count))
    return min(1.0, float(chances[np.abs(np.arange(len(chances)) - expected) >= gap].sum()))


def _doubled_ranks(scores: np.ndarray) -> np.ndarray:
    """Return twice each score's rank, which is whole even where tied scores share their ranks."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts + 1)[places]


@lru_cache(maxsize=256)  # pairs without ties all have the same ranks
def _rank_sums(ranks: tuple[int, ...], count: int) -> np.ndarray:
    """Return the chance of each sum of `count` of these ranks."""
    ways = np.zeros((count + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return np.trim_zeros(ways[count] / math.comb(len(ranks), count), "b")


def holm(p_values: Sequence[float], family: int) -> list[float]:
    """Correct p-values for a family of tests, of which those that are not listed count as p = 1."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for place, index in enumerate(np.argsort(p_values).tolist()):
        corrected[index] = highest = min(1.0, max(highest, (family - place) * p_values[index]))
    return corrected


def seeds_needed(family: int, strata: int = 1) -> int:
    """Return the fewest seeds with which designs whose scores never overlap could be told apart."""
    # At best, only this order of the seeds and its reverse are as extreme.
    return next(n for n in range(1, 100) if family * (2 / math.comb(2 * n, n) ** strata) <= LEVEL)


def without_rounding_noise(scores: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Make scores equal that differ only by rounding, which would break ties by their units."""
    distinct, places = np.unique(scores, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > _ROUNDING * np.abs(distinct).max()
    return distinct[is_new][np.cumsum(is_new) - 1][places]
