"""What the solvers with no deadline share: the steps of a policy, in floats or in residues."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.mdp.residues import as_objects, exact_solver
from rewardlab.analysis.mdp.reward_table import UNDERFLOW, RewardTable, exact_probabilities
from rewardlab.analysis.mdp.state_space import StateSpace, index_ranges
from rewardlab.analysis.solvers.linear import Solver, float_solver
from rewardlab.core.errors import Undecided
from rewardlab.tasks.model import END

MOST_IMPROVEMENTS = 1000
_MOST_EXACT_OUTCOMES = 1_000_000
_COST_OF_A_RESIDUE = 2000


@dataclass(frozen=True)
class StationarySolution:
    """The solution of a problem in which the time does not matter."""

    value: float
    error: float
    allowed: np.ndarray  # [choice], every one that is best as far as floats can tell
    ties_are_exact: Callable[[], bool]
    caveat: str | None = None  # why even good behaviour within `allowed` would prove nothing


@dataclass(frozen=True)
class ChoiceOutcomes:
    """Some choices with their outcomes. The last four arrays are by outcome."""

    solver: Callable[[int, np.ndarray, np.ndarray, np.ndarray], Solver]
    first_outcome: np.ndarray
    probability: np.ndarray
    target: np.ndarray
    kind: np.ndarray
    source: np.ndarray

    @classmethod
    def of(cls, space: StateSpace, budget: Budget) -> "ChoiceOutcomes":
        graph = space.graph
        arrays = (graph.first_outcome, graph.probability, graph.target, graph.kind, space.source)
        return cls(partial(float_solver, budget=budget), *arrays)

    @classmethod
    def exactly(cls, space: StateSpace, budget: Budget) -> "ChoiceOutcomes":
        if space.num_outcomes > _MOST_EXACT_OUTCOMES:
            raise Undecided(
                "a tie between policies involves too many states to check exactly; change a "
                "weight a little to break the tie"
            )
        budget.spend(_COST_OF_A_RESIDUE * space.num_outcomes)
        probability = as_objects(exact_probabilities(space))
        return replace(cls.of(space, budget), solver=exact_solver, probability=probability)

    def only(self, choices: np.ndarray) -> "ChoiceOutcomes":
        counts = self.first_outcome[choices + 1] - self.first_outcome[choices]
        first_outcome, own = (
            np.append(0, np.cumsum(counts)),
            index_ranges(self.first_outcome, choices),
        )
        arrays = (self.probability, self.target, self.kind, self.source)
        return ChoiceOutcomes(self.solver, first_outcome, *(array[own] for array in arrays))

    def expected(self, by_outcome: np.ndarray) -> np.ndarray:
        weighted = self.probability * by_outcome
        if len(weighted) == len(self.first_outcome) - 1:  # no choice has a second outcome
            return weighted
        return np.add.reduceat(weighted, self.first_outcome[:-1])

    def ahead(self, by_state: np.ndarray) -> np.ndarray:
        """Return the value of each outcome's target."""
        return np.append(by_state, 0)[self.target]

    def summing(self, factor: np.ndarray) -> Solver:
        """Return a solver of x = b + E[factor * x(next state)], for the choices of one policy."""
        goes_on = self.target != END
        weights = (self.probability * factor)[goes_on]
        size = len(self.first_outcome) - 1
        return self.solver(size, self.source[goes_on], self.target[goes_on], weights)


def exact_pay(table: RewardTable) -> tuple[np.ndarray, np.ndarray]:
    """Return the pay and the discount of each kind, as arrays of residues."""
    pay = table.exact()
    return as_objects(pay.values[0]), as_objects(pay.discount)


def near_best(
    space: StateSpace, values: np.ndarray, errors: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Return the choices `among` those given that no other one is surely better than."""
    floor = space.over_choices(np.maximum, np.where(among, values - errors, -np.inf))
    return among & (values + errors >= floor[space.owner] - UNDERFLOW)


def all_equal(space: StateSpace, values: np.ndarray, among: np.ndarray) -> bool:
    """Tell whether these residues [choice] agree within each state."""
    integers = np.array([int(value) for value in values])
    return bool((integers == integers[space.first_of(among)][space.owner])[among].all())
