"""Represents a set of policies by the choices that it allows with each amount of time left."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.state_space import StateSpace


class OptimalActions(NamedTuple):
    """The choices that are allowed with each amount of time left.

    Few choices change from one moment to the next, so only the changes are kept.

    Those of `changes[first_change[r]:first_change[r + 1]]` differ between r and r - 1 left.
    """

    opening: np.ndarray  # [choice], with the whole episode ahead
    closing: np.ndarray  # the same with no time left
    changes: np.ndarray
    first_change: np.ndarray

    @classmethod
    def constant(cls, allowed: np.ndarray, horizon: int) -> "OptimalActions":
        return cls(allowed, allowed, np.empty(0, np.int32), np.zeros(horizon + 2, np.int64))

    @property
    def horizon(self) -> int:
        return len(self.first_change) - 2

    def renumbered(self, numbers: np.ndarray, num_choices: int) -> "OptimalActions":
        """Return the same for a larger space, in which these choices have other numbers."""
        opening, closing = np.zeros((2, num_choices), bool)
        opening[numbers], closing[numbers] = self.opening, self.closing
        return OptimalActions(opening, closing, numbers[self.changes], self.first_change)

    def forwards(self) -> Iterator[np.ndarray]:
        """Yield the allowed choices at the times 0, 1, ... The array is reused."""
        allowed = self.opening.copy()
        for left in range(self.horizon, 0, -1):
            yield allowed
            first, last = self.first_change[left : left + 2]
            if last > first:
                allowed[self.changes[first:last]] ^= True


class PolicySet(NamedTuple):
    space: StateSpace
    actions: OptimalActions

    @classmethod
    def every(cls, space: StateSpace, horizon: int) -> "PolicySet":
        return cls(space, OptimalActions.constant(np.ones(space.num_choices, bool), horizon))

    def starting(self, chances: np.ndarray) -> "PolicySet":
        """Return the same policies, for episodes whose starts have these other chances."""
        return self._replace(space=replace(self.space, start_chances=chances))
