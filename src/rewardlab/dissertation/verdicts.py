"""Decides whether a published claim is reproduced. Each claim is judged alone, at 5%."""

from typing import Literal, NamedTuple

import numpy as np

from rewardlab.study.results.statistics import (
    LEVEL,
    Estimate,
    Sample,
    improvement,
    rank_test,
    ratio,
)

ALIKE, ABOUT = 1.25, 1.5  # the factors within which two scores are alike, and a figure is met

ClaimVerdict = Literal["reproduced", "not reproduced", "undecided"]


class ClaimResult(NamedTuple):
    ours: Estimate
    p: float | None
    verdict: ClaimVerdict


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
    verdict: ClaimVerdict = (
        "undecided" if p > LEVEL else "reproduced" if is_ahead else "not reproduced"
    )
    return ClaimResult(ratio(first, second), p, verdict)
