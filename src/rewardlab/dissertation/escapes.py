"""Measures for EnergyBoxesHard, where a seed either stays at a lifetime of 26 or escapes to 500.

Ranks and interquartile means suit such scores badly. Ranks mostly order the seeds that are stuck,
and an interquartile mean jumps when a quarter of the seeds have escaped. So each claim compares
plain means over seeds, by `verdicts.larger_mean`:

    more seeds escape   `escaped`
    faster              `share_after_escape`
    steadier            `drawdown`, of the seeds that have one
    better              `final_lifetime`

These measures and that rule were fixed before the study `lifetime-hard` was run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardlab.study.results.outcomes import Outcome

ESCAPE = 100  # steps of life: four times what a stuck agent gets


class Escape(NamedTuple):
    """How one seed fared. It escapes at the first evaluation whose mean lifetime reaches ESCAPE."""

    escaped: bool
    escape_step: int | None
    share_after_escape: float  # of the training steps; 0 without an escape
    # The mean share by which the later evaluations lie below the best so far, if there are any.
    drawdown: float | None
    final_lifetime: float


def measure_escape(steps: Sequence[int], lifetimes: Sequence[float]) -> Escape:
    curve = np.array(lifetimes, float)
    if curve.max() < ESCAPE:
        return Escape(False, None, 0.0, None, lifetimes[-1])
    first = int(np.argmax(curve >= ESCAPE))
    below_best = (1 - curve / np.maximum.accumulate(curve))[first + 1 :]
    drawdown = float(below_best.mean()) if below_best.size else None
    return Escape(True, steps[first], 1 - steps[first] / steps[-1], drawdown, lifetimes[-1])


def escapes_of(outcome: Outcome) -> list[Escape]:
    return [measure_escape(outcome.steps, curve) for curve in outcome.curves("intent")]
