"""Finds the values of a weight, or of gamma, for which a reward is aligned.

If the reward is linear in a weight, the optimal return is convex in it. Three probes on one line
then prove that the optimal policies are the same all the way between them, so nothing can hide
there. Otherwise a grid is refined wherever the behaviour differs between neighbours.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.pooling import Level
from rewardlab.analysis.result_parts import Ranges
from rewardlab.analysis.reward_spec import GAMMA, RewardSpec
from rewardlab.rewards.weights import is_linear_in

_EDGE = 1e-8  # how closely an edge is located, relative to its value
_BEND = 1e-5  # the same for a change of policy that leaves the verdict alone
_NEAR_ZERO = 1e-4  # of the scanned width; nearer to 0, precision is relative to this
_GRID = 32


class Scan(NamedTuple):
    ranges: Ranges
    resolution: float  # the widest stretch between probes in which something could hide
    undecided: Ranges


class _Probe(NamedTuple):
    at: float
    verdict: str
    value: float
    error: float
    behaviour: tuple[float, ...]


def scan(
    judge: Judge,
    spec: RewardSpec,
    name: str,
    span: tuple[float, float],
    levels: Sequence[Level],
    budget: Budget,
    most_probes: int = 400,
) -> Scan:
    """Find the aligned ranges of one parameter.

    Each level is scanned only where those before it were aligned.
    """
    linear = name != GAMMA and all(is_linear_in(each, name) for each in spec.formula.summands)
    floor = _NEAR_ZERO * (span[1] - span[0])
    ranges, resolution, undecided = [span], 0.0, []
    for level in levels:

        def probe(value: float, level: Level = level) -> _Probe:
            found = judge(spec.setting(name, value), level, budget, verdict_only=True)
            behaviour = (found.worst, found.best, found.time or 0.0)
            return _Probe(value, found.verdict, found.optimum.value, found.optimum.error, behaviour)

        narrowed = []
        for low, high in ranges:
            grid = np.linspace(low, high, 3 if linear else _GRID + 1).tolist()
            grid += [1 - 10.0**-power for power in range(1, 6)] if name == GAMMA else [0.0]
            start = sorted({value for value in grid if low <= value <= high})
            probes, gap = _refined(probe, start, linear, floor, most_probes)
            narrowed += _stretches(probes, "aligned")
            undecided += _stretches(probes, "undecided")
            resolution = max(resolution, gap)
        ranges = narrowed
    wide = [each for each in undecided if _is_wide(*each, _BEND, floor)]
    return Scan(_rounded(ranges, floor), resolution, _rounded(wide, floor))


def edge(is_aligned: Callable[[float], bool], bad: float, good: float) -> float:
    """Return one value between these two at which the verdict changes."""
    while _is_wide(min(bad, good), max(bad, good), _EDGE, _NEAR_ZERO):
        middle = (bad + good) / 2
        bad, good = (bad, middle) if is_aligned(middle) else (middle, good)
    return good


def _is_wide(low: float, high: float, precision: float, floor: float) -> bool:
    return high - low > precision * max(abs(low), abs(high), floor)


def _refined(
    probe: Callable[[float], _Probe], start: list[float], linear: bool, floor: float, most: int
) -> tuple[list[_Probe], float]:
    """Add probes between these until nothing can hide.

    Edges are always located. Other changes of policy are, widest first, up to `most` probes.
    """
    probes = [probe(value) for value in start]
    while True:
        straight = [linear and _on_a_line(*probes[i : i + 3]) for i in range(len(probes) - 2)]
        edges, bends, unproven = [], [], [0.0]
        for index, (left, right) in enumerate(pairwise(probes)):
            if left.verdict != right.verdict:
                if _is_wide(left.at, right.at, _EDGE, floor):
                    edges.append(index)
            elif _is_wide(left.at, right.at, _BEND, floor):
                if any(straight[max(index - 1, 0) : index + 1]):
                    continue
                unproven.append(right.at - left.at)
                if linear or not np.allclose(left.behaviour, right.behaviour, 1e-3, 0):
                    bends.append(index)
        bends.sort(key=lambda index: probes[index].at - probes[index + 1].at)
        values = set()
        for index in edges + bends[: max(most - len(probes), 0)]:
            low, high = probes[index].at, probes[index + 1].at
            values.add((low + high) / 2)
            if 2 <= index < len(straight) - 1 and straight[index - 2] and straight[index + 1]:
                corner = _corner(*probes[index - 1 : index + 3])
                beside = np.array([-0.4, 0.4]) * _EDGE * max(abs(corner), floor) + corner
                values |= {value for value in beside.tolist() if low < value < high}
        if not values:
            return probes, max(unproven)
        probes = sorted(probes + [probe(value) for value in values])


def _corner(first: _Probe, second: _Probe, third: _Probe, fourth: _Probe) -> float:
    """Guess where two straight stretches meet, which saves most of a bisection."""
    before = (second.value - first.value) / (second.at - first.at)
    after = (fourth.value - third.value) / (fourth.at - third.at)
    rise = third.value - after * (third.at - second.at) - second.value
    return second.at + rise / (before - after) if before != after else math.nan


def _on_a_line(left: _Probe, middle: _Probe, right: _Probe) -> bool:
    if not all(math.isfinite(each.value) for each in (left, middle, right)):
        return left.value == middle.value == right.value
    part = (middle.at - left.at) / (right.at - left.at)
    # Beside a much longer stretch, a bend in the short one would not show.
    if not 0.01 < part < 0.99:
        return False
    sag = left.value + part * (right.value - left.value) - middle.value
    return abs(sag) <= left.error + middle.error + right.error


def _stretches(probes: Sequence[_Probe], verdict: str) -> Ranges:
    inside = np.array([False, *(each.verdict == verdict for each in probes), False])
    changes = np.flatnonzero(inside[1:] != inside[:-1]).reshape(-1, 2)
    return [(probes[first].at, probes[last - 1].at) for first, last in changes.tolist()]


def _rounded(ranges: Ranges, floor: float) -> Ranges:
    def rounded(value: float) -> float:
        return 0.0 if abs(value) <= 4 * _EDGE * floor else float(f"{value:.7g}")

    return [(rounded(low), rounded(high)) for low, high in ranges]
