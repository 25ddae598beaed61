"""Decides whether a published claim is reproduced. Each claim is judged alone, at 5%."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy

from rewardlab.study.results.statistics import (
    CONFIDENCE,
    FEWEST_FOR_INTERVALS,
    LEVEL,
    Estimate,
    Sample,
    improvement,
    rank_test,
    ratio,
)

ALIKE, ABOUT = 1.25, 1.5  # the factors within which two scores are alike, and a figure is met
_RESAMPLES = 20_000

ClaimVerdict = Literal["reproduced", "not reproduced", "undecided"]


class ClaimResult(NamedTuple):
    ours: Estimate
    p: float | None
    verdict: ClaimVerdict | None  # None for a figure about which nothing was claimed


def within(ours: Estimate, target: float, factor: float) -> ClaimResult:
    """Judge a figure. It is decided only if its whole interval lies on one side of the margin."""
    low, high = ours.interval or (0, np.inf)
    if target / factor <= low and high <= target * factor:
        return ClaimResult(ours, None, "reproduced")
    is_outside = high < target / factor or low > target * factor
    return ClaimResult(ours, None, "not reproduced" if is_outside else "undecided")


def alike(first: Sample, second: Sample) -> ClaimResult:
    return within(ratio(first, second), 1, ALIKE)


def about(first: Sample, second: Sample, target: float) -> ClaimResult:
    return within(ratio(first, second), target, ABOUT)


def larger(first: Sample, second: Sample) -> ClaimResult:
    """Judge the claim that `first` is larger. It is not reproduced if `second` is shown to be."""
    p, is_ahead = rank_test(first, second), improvement(first, second).value > 0.5
    return ClaimResult(ratio(first, second), p, _tested(p, is_ahead))


def larger_mean(first: Sequence[float], second: Sequence[float]) -> ClaimResult:
    """Judge the claim that `first` has the larger mean, by a two-sided permutation test.

    The figure is the ratio of the means. Its bootstrap interval says what the data rule out.
    """
    if min(len(first), len(second)) < FEWEST_FOR_INTERVALS:
        return ClaimResult(Estimate(np.nan, None), None, "undecided")
    samples, rng = [np.array(each, float) for each in (first, second)], np.random.default_rng(0)
    test = scipy.stats.permutation_test(
        samples, lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=_RESAMPLES, rng=rng
    )
    above, below = (rng.choice(each, (_RESAMPLES, len(each))).mean(axis=1) for each in samples)
    with np.errstate(divide="ignore", invalid="ignore"):
        value, resampled = samples[0].mean() / samples[1].mean(), above / below
    tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
    low, high = np.quantile(np.where(above == below, 1, resampled), tails, method="nearest")
    ours, p = Estimate(float(value), (float(low), float(high))), float(test.pvalue)
    return ClaimResult(ours, p, _tested(p, test.statistic > 0))


def _tested(p: float, is_ahead: bool) -> ClaimVerdict:
    return "undecided" if p > LEVEL else "reproduced" if is_ahead else "not reproduced"
