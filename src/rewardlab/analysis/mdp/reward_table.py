"""Holds the reward for each kind of step, in the form that the solvers read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.residues import PRIME, inverse, mapped, residue, residues
from rewardlab.analysis.mdp.state_space import StateSpace
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.time_limits import LimitRule
from rewardlab.rewards.weights import nearest_fraction

# The relative error allowed for in a reward, and in each step of a sum of rewards.
ROUNDING = 2.0**-49
# Below this, floats lose their relative accuracy.
UNDERFLOW = 1e-300


@dataclass(frozen=True)
class Objective:
    """What a policy maximises."""

    gamma: float
    rule: LimitRule
    average: bool = False

    @property
    def context(self) -> RewardContext:
        return RewardContext(self.gamma, "deadline" if self.rule == "deadline" else "bootstrap")

    @property
    def deadline_options(self) -> str:
        """The options that make the time limit a deadline."""
        return f"`{'--criterion discounted ' if self.average else ''}--time-limit deadline`"

    @property
    def is_endless(self) -> bool:
        """Whether neither a deadline nor a discount bounds the return."""
        return self.rule != "deadline" and self.gamma == 1

    @property
    def potentials_cancel(self) -> bool:
        """An endless total keeps the potential of wherever the agent settles."""
        return self.average or not self.is_endless


OVER_AN_EPISODE = Objective(1.0, "deadline")


class RewardArrays(NamedTuple):
    """The rewards as the arrays that kernels read.

    With r units of time left, a step pays by the row min(r, rows) - 1.
    """

    values: np.ndarray  # [row, kind]
    sizes: np.ndarray  # the same with every part counted as positive, for the rounding error
    discount: np.ndarray  # [kind]
    timed: bool  # if not, there is one row, which a step that overruns the limit does not get


@dataclass(frozen=True)
class RewardTable:
    """The reward for each kind of step, as a weighted sum of parts.

    A formula's return is `offset`, which no policy can change, plus that of the parts.
    """

    parts: Sequence[tuple[Fraction, np.ndarray]]  # each a weight and its values [row or 1, kind]
    offset: float
    gamma: float
    duration: np.ndarray
    timed: bool = False

    @cached_property
    def pay(self) -> RewardArrays:
        values = sizes = np.zeros((1, len(self.duration)))
        for weight, part in self.parts:
            values = values + float(weight) * part
            sizes = sizes + np.abs(float(weight) * part)
        return RewardArrays(values, sizes, self.gamma**self.duration, self.timed)

    def exact(self) -> RewardArrays:
        """Return the same rewards as residues."""
        values = np.zeros((1, len(self.duration)), np.int64)
        for weight, part in self.parts:
            values = (values + residue(weight) * residues(part)) % PRIME
        gamma = residue(nearest_fraction(self.gamma))
        discount = mapped(lambda duration: pow(gamma, duration, PRIME), self.duration)
        return RewardArrays(
            values.astype(float), np.zeros(values.shape), discount.astype(float), self.timed
        )

    def __neg__(self) -> "RewardTable":
        parts = [(-weight, part) for weight, part in self.parts]
        return replace(self, parts=parts, offset=-self.offset)

    def without_baseline(self, terminated: np.ndarray) -> "RewardTable":
        """Move a constant reward per step to the end of the episode.

        With no deadline, c on every step is c / (1 - gamma), less the same when it all ends.

        Written so, a step cost no longer drowns a goal that is worth 0.5^60.
        """
        if terminated.all() or (self.duration != 1).any():
            return self
        parts, baseline = [], Fraction(0)
        for weight, part in self.parts:
            ongoing = part[0, ~terminated]
            is_constant = (ongoing == ongoing[0]).all()
            parts.append((weight, part * terminated if is_constant else part))
            baseline += weight * nearest_fraction(ongoing[0]) if is_constant else 0
        forever = baseline / (1 - nearest_fraction(self.gamma))
        parts.append((-forever, terminated[None].astype(float)))
        return replace(self, parts=parts, offset=self.offset + float(forever))


def exact_probabilities(space: StateSpace) -> np.ndarray:
    """Return the probabilities as residues that sum to exactly 1 in each choice."""
    chances = residues(space.graph.probability)
    totals = space.over_outcomes(np.add, chances) % PRIME
    return chances * space.spread(mapped(inverse, totals)) % PRIME
