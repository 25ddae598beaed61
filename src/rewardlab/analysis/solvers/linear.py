"""Solves x = b + W x for the transition weights W of one policy.

The methods here keep each entry's own relative accuracy, so that 0.5^60 survives beside 1.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rewardlab.analysis.budget import Budget
from rewardlab.core.errors import Undecided
from rewardlab.core.kernels import kernel

Solver = Callable[[np.ndarray], np.ndarray]

_ALWAYS_FACTORISED = 1500
_MOST_BAND_WORK = 1e12
_KRYLOV_STEPS = 100
_KRYLOV_RESIDUAL = 1e-14
_COST_OF_A_STATE = 10
_UNSEEN, _ON_THE_PATH, _SOLVED = range(3)


def float_solver(
    size: int, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, budget: Budget
) -> Solver:
    """Return a solver of x = b + W x in floats. `rows` must be in rising order."""
    kept = weights != 0
    rows, columns, weights = rows[kept], columns[kept], weights[kept]
    if (rows[1:] != rows[:-1]).all():
        following, weight = np.arange(size), np.zeros(size)
        following[rows], weight[rows] = columns, weights
        return lambda known: _without_chance(following, weight, known, budget)
    links = sparse.csr_array((weights, (rows, columns)), (size, size))
    return _Sparse(links, budget)


def _without_chance(
    following: np.ndarray, weight: np.ndarray, known: np.ndarray, budget: Budget
) -> np.ndarray:
    budget.spend(_COST_OF_A_STATE * len(known))
    x, path = known.astype(float), np.empty(len(known), np.int32)
    if not _along_paths(following, weight, x, np.zeros(len(x), np.uint8), path):
        raise Undecided("gamma is too close to 1 for floating-point arithmetic; lower it")
    return x


@kernel
def _along_paths(
    following: np.ndarray, weight: np.ndarray, x: np.ndarray, marks: np.ndarray, path: np.ndarray
) -> bool:
    """Turn b into x, where each state has one successor. Return False for an undiscounted loop.

    A path is followed until it ends, loops or meets a solved state, and is then summed backwards.
    """
    for first in range(len(x)):
        state, length = first, 0
        while marks[state] == _UNSEEN and weight[state]:
            marks[state], path[length] = _ON_THE_PATH, state
            state, length = following[state], length + 1
        if marks[state] == _ON_THE_PATH:
            lap, kept, lost, other = x[state], weight[state], 1 - weight[state], following[state]
            while other != state:
                lap += kept * x[other]
                # This sum is 1 - kept, without the cancellation.
                lost += kept * (1 - weight[other])
                kept, other = kept * weight[other], following[other]
            if lost <= 0:
                return False
            x[state], marks[state] = lap / lost, _SOLVED
        for index in range(length - 1, -1, -1):
            state = path[index]
            if marks[state] != _SOLVED:
                x[state] += weight[state] * x[following[state]]
                marks[state] = _SOLVED
    return True


class _Sparse:
    """Solves a sparse system by Krylov steps, or else by factorising it.

    Factors fill memory on well-mixed graphs, just those where Krylov steps are quick.
    """

    def __init__(self, links: sparse.csr_array, budget: Budget) -> None:
        self._links = links
        self._matrix = sparse.eye_array(links.shape[0], format="csr") - links
        self._budget = budget
        self._factors: linalg.SuperLU | None = None

    def __call__(self, known: np.ndarray) -> np.ndarray:
        if self._factors is None:
            large = len(known) > _ALWAYS_FACTORISED
            if large and (x := self._by_krylov(known)) is not None:
                return x
            if large and self._band_work() > _MOST_BAND_WORK:
                raise Undecided(
                    "the task's random transitions link too many states to solve exactly; try "
                    "`--method search`"
                )
            self._factors = self._factorised()
        self._budget.spend(2 * self._factors.nnz)
        return self._factors.solve(known)

    def _by_krylov(self, known: np.ndarray) -> np.ndarray | None:
        x, residual = np.zeros(len(known)), known
        for _ in range(4):
            scale = np.abs(residual).max()
            if scale == 0:
                return x
            self._budget.spend(2 * _KRYLOV_STEPS * self._matrix.nnz)
            step, status = linalg.bicgstab(
                self._matrix, residual / scale, rtol=1e-9, maxiter=_KRYLOV_STEPS
            )
            if status > 0 or not np.isfinite(step).all():
                return None
            x = x + scale * step
            residual = known - self._matrix @ x
            sizes = np.abs(known) + self._links @ np.abs(x)
            if (np.abs(residual) <= _KRYLOV_RESIDUAL * sizes).all():
                return x
        return None

    def _band_work(self) -> float:
        order = csgraph.reverse_cuthill_mckee(self._matrix)
        banded = abs(self._matrix + self._matrix.T)[order][:, order]
        width = np.arange(len(order)) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
        return float((width.astype(float) ** 2).sum())

    def _factorised(self) -> linalg.SuperLU:
        try:
            # Pivots stay on the diagonal, so that elimination only adds terms of one sign.
            factors = linalg.splu(
                self._matrix.tocsc(), diag_pivot_thresh=0, options={"SymmetricMode": True}
            )
        except RuntimeError:
            raise Undecided(
                "the chance of leaving some loop is too small for floating-point arithmetic; try "
                "`--criterion discounted --time-limit deadline`"
            ) from None
        self._budget.spend(30 * factors.nnz)
        return factors
