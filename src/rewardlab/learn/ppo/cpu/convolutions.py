"""A stage of 3x3 convolution, ReLU and 2x2 max-pooling, and its gradient.

It turns a window of 4x4 cells into one cell: the kernel is laid on each of the window's four
corners, and the largest result counts. So only outputs that pooling keeps are ever computed.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.learn.ppo.cpu.lanes import LINE, aligned_zeros, load, store, where_above, zeros
from rewardlab.learn.ppo.cpu.matrices import ADDED, BIASED, TILE, multiply
from rewardlab.learn.ppo.cpu.parameters import Parameters

SIDE = 4  # of a window
CORNERS = 4
_BLOCK = 32  # windows at a time, so that they stay in the fastest cache


class Stage(NamedTuple):
    # [corner, first column in the window, first row of the kernel, length] of each run of cells
    # under one line of the kernel. Cells that are padding in every window are left out.
    runs: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    transposed: np.ndarray
    kernel_gradient: np.ndarray
    bias_gradient: np.ndarray
    windows: np.ndarray  # [_BLOCK, cell * channel]
    window_errors: np.ndarray  # all 0 between calls
    corner_errors: np.ndarray


def new_stage(parameters: Parameters, name: str, depth: int, across: range, down: range) -> Stage:
    """Its windows hold only the cells `across` by `down` of the 4x4, each of `depth` channels."""
    runs = []
    for corner, (left, top) in enumerate(product(range(2), repeat=2)):
        start, stop = max(top, down.start), min(top + 3, down.stop)
        for x in range(max(left, across.start), min(left + 3, across.stop)):
            in_window = (x - across.start) * len(down) + start - down.start
            in_kernel = (x - left) * 3 + start - top
            runs.append((corner, in_window * depth, in_kernel * depth, (stop - start) * depth))
    names, width = (f"{name}.weight", f"{name}.bias"), len(across) * len(down) * depth
    weights, bias = (parameters.matrix(each, parameters.values) for each in names)
    return Stage(
        np.array(runs),
        weights,
        bias,
        parameters.transposed_matrix(names[0]),
        *(parameters.matrix(each, parameters.gradient) for each in names),
        *(aligned_zeros(_BLOCK, size) for size in (width, width, CORNERS * bias.size)),
    )


@kernel
def _gather(sources: np.ndarray, picks: np.ndarray, windows: np.ndarray) -> None:
    width = sources.shape[1]
    for row in range(len(picks)):
        for part in range(picks.shape[1]):
            for at in range(0, width, LINE):
                store(windows, row, part * width + at, load(sources, picks[row, part], at, LINE))


@kernel
def convolve(
    stage: Stage, sources: np.ndarray, picks: np.ndarray, corners: np.ndarray, pooled: np.ndarray
) -> None:
    """Window i is the rows `picks[i]` of `sources`, side by side."""
    outputs = stage.bias.shape[1]
    for start in range(0, len(picks), _BLOCK):
        chosen = picks[start : start + _BLOCK]
        _gather(sources, chosen, stage.windows)
        height, previous = len(chosen) + -len(chosen) % TILE, -1
        for run in stage.runs:
            corner, column, row, length = run[0], run[1], run[2], run[3]
            multiply(
                stage.windows[:height, column : column + length],
                stage.kernel[row : row + length],
                corners[start : start + height, corner * outputs : (corner + 1) * outputs],
                ADDED if corner == previous else BIASED,
                stage.bias,
            )
            previous = corner
        for row in range(start, start + len(chosen)):
            for at in range(0, outputs, LINE):
                largest = zeros(LINE)
                for corner in range(CORNERS):
                    lanes = load(corners, row, corner * outputs + at, LINE)
                    largest = where_above(lanes, largest, lanes, largest)
                store(pooled, row, at, largest)


@kernel
def convolve_back(
    stage: Stage,
    sources: np.ndarray,
    picks: np.ndarray,
    corners: np.ndarray,
    pooled: np.ndarray,
    errors: np.ndarray,
    source_errors: np.ndarray,
) -> None:
    """From the errors of `pooled`, add to the gradients, and to `source_errors` unless empty."""
    outputs, width = stage.bias.shape[1], sources.shape[1]
    for start in range(0, len(picks), _BLOCK):
        chosen = picks[start : start + _BLOCK]
        count = len(chosen)
        _gather(sources, chosen, stage.windows)
        for row in range(count):
            for at in range(0, outputs, LINE):
                largest = load(pooled, start + row, at, LINE)
                error = where_above(largest, 0, load(errors, start + row, at, LINE), 0)
                store(stage.bias_gradient, 0, at, load(stage.bias_gradient, 0, at, LINE) + error)
                for column in range(at, CORNERS * outputs, outputs):
                    # The first corner that gave the largest result takes all of the error.
                    share = where_above(largest, load(corners, start + row, column, LINE), 0, error)
                    store(stage.corner_errors, row, column, share)
                    error = error - share
        height = count + -count % TILE
        stage.corner_errors[count:height] = 0
        for run in stage.runs:
            corner, column, row, length = run[0], run[1], run[2], run[3]
            its_errors = stage.corner_errors[:height, corner * outputs : (corner + 1) * outputs]
            gradient = stage.kernel_gradient[row : row + length]
            cells = stage.windows[:count, column : column + length]
            multiply(cells.T, its_errors[:count], gradient, ADDED, gradient)
            if len(source_errors):
                back = stage.window_errors[:height, column : column + length]
                multiply(its_errors, stage.transposed[:, row : row + length], back, ADDED, back)
        if not len(source_errors):
            continue
        for row in range(count):
            for part in range(chosen.shape[1]):
                for at in range(0, width, LINE):
                    source = chosen[row, part]
                    error = load(stage.window_errors, row, part * width + at, LINE)
                    store(source_errors, source, at, load(source_errors, source, at, LINE) + error)
                    store(stage.window_errors, row, part * width + at, zeros(LINE))
