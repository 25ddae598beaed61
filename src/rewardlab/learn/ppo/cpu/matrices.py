"""Products of small matrices, with a layer's bias and ReLU folded in.

BLAS would need a pass of its own for those, and its results depend on a batch's size and on
threads. Here each sum runs in one order, so a row's result depends on that row alone.

A result's rows come in multiples of TILE, and its columns in multiples of LINE.
"""

from typing import Any

import numpy as np
from numba import types

from rewardlab.core.kernels import kernel, kernel_of
from rewardlab.learn.ppo.cpu.lanes import (
    LINE,
    WIDEST,
    element,
    interleave,
    load,
    multiply_add,
    store,
    where_above,
    zeros,
)

TILE = 4
_MATRIX = types.float32[:, :]

# What `multiply` makes of the product.
PLAIN = 0
ADDED = 1  # to what `out` holds
BIASED = 2  # by the first row of `other`
RECTIFIED = 3  # the same, and then ReLU
GATED = 4  # 0 wherever `other` is not over 0


def _panels(width: int) -> Any:
    @kernel
    def multiply_panels(
        left: np.ndarray, right: np.ndarray, out: np.ndarray, mode: int, other: np.ndarray, at: int
    ) -> int:
        """Work out the columns from `at` on, `width` at a time. Returns the first one left."""
        while at + width <= out.shape[1]:
            for top in range(0, len(out), TILE):
                first = second = third = fourth = zeros(width)
                for inner in range(len(right)):
                    lanes = load(right, inner, at, width)
                    first = multiply_add(element(left, top, inner), lanes, first)
                    second = multiply_add(element(left, top + 1, inner), lanes, second)
                    third = multiply_add(element(left, top + 2, inner), lanes, third)
                    fourth = multiply_add(element(left, top + 3, inner), lanes, fourth)
                for row in range(top, top + TILE):
                    sums, first, second, third = first, second, third, fourth
                    if mode == ADDED:
                        sums = sums + load(out, row, at, width)
                    elif mode == GATED:
                        sums = where_above(load(other, row, at, width), 0, sums, 0)
                    elif mode != PLAIN:
                        sums = sums + load(other, 0, at, width)
                    if mode == RECTIFIED:
                        sums = where_above(sums, 0, sums, 0)
                    store(out, row, at, sums)
            at += width
        return at

    return multiply_panels


_wide, _medium, _narrow = map(_panels, (WIDEST, max(WIDEST // 2, LINE), LINE))


@kernel_of(_MATRIX, _MATRIX, _MATRIX, types.intp, _MATRIX)
def multiply(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, mode: int, other: np.ndarray
) -> None:
    """Write `left @ right` into `out`. Only `left` may be a transposed view."""
    done = _wide(left, right, out, mode, other, 0)
    done = _medium(left, right, out, mode, other, done)
    _narrow(left, right, out, mode, other, done)


@kernel_of(_MATRIX, _MATRIX)
def add_rows(matrix: np.ndarray, total: np.ndarray) -> None:
    """Add every row to the one row of `total`."""
    for column in range(0, matrix.shape[1], LINE):
        sums = load(total, 0, column, LINE)
        for row in range(len(matrix)):
            sums = sums + load(matrix, row, column, LINE)
        store(total, 0, column, sums)


@kernel
def transpose(matrix: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """Transpose a matrix, by four perfect shuffles of each square's rows.

    `spare` is [4 * LINE, LINE].
    """
    half = LINE // 2
    for top in range(0, matrix.shape[0], LINE):
        for left in range(0, matrix.shape[1], LINE):
            for row in range(LINE):
                store(spare, row, 0, load(matrix, top + row, left, LINE))
            for start in range(0, 4 * LINE, LINE):
                target = (start + LINE) % (4 * LINE)
                for row in range(half):
                    upper = load(spare, start + row, 0, LINE)
                    low, high = interleave(upper, load(spare, start + half + row, 0, LINE))
                    store(spare, target + 2 * row, 0, low)
                    store(spare, target + 2 * row + 1, 0, high)
            for row in range(LINE):
                store(out, left + row, top, load(spare, row, 0, LINE))
