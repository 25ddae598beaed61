"""A block of 3x3 convolution, ReLU and 2x2 max-pooling, and its gradient.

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


class ConvBlock(NamedTuple):
    # [corner, first column in the window, first row of the kernel, length] of each run of cells
    # under one line of the kernel. Cells that are padding in every window are left out.
    runs: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    transposed: np.ndarray
    kernel_gradient: np.ndarray
    bias_gradient: np.ndarray
    windows: np.ndarray  # [_BLOCK, cell * channel]
    window_grads: np.ndarray  # all 0 between calls
    corner_grads: np.ndarray


def new_block(
    parameters: Parameters, name: str, depth: int, across: range, down: range
) -> ConvBlock:
    """Build a block whose windows hold the cells `across` by `down`, of `depth` channels each."""
    runs = []
    for corner, (left, top) in enumerate(product(range(2), repeat=2)):
        start, stop = max(top, down.start), min(top + 3, down.stop)
        for x in range(max(left, across.start), min(left + 3, across.stop)):
            in_window = (x - across.start) * len(down) + start - down.start
            in_kernel = (x - left) * 3 + start - top
            runs.append((corner, in_window * depth, in_kernel * depth, (stop - start) * depth))
    names, width = (f"{name}.weight", f"{name}.bias"), len(across) * len(down) * depth
    weights, bias = (parameters.matrix(each, parameters.values) for each in names)
    return ConvBlock(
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
    block: ConvBlock,
    sources: np.ndarray,
    picks: np.ndarray,
    corners: np.ndarray,
    pooled: np.ndarray,
) -> None:
    """Run a block forward. Window i is the rows `picks[i]` of `sources`, side by side."""
    outputs = block.bias.shape[1]
    for start in range(0, len(picks), _BLOCK):
        chosen = picks[start : start + _BLOCK]
        _gather(sources, chosen, block.windows)
        height, previous = len(chosen) + -len(chosen) % TILE, -1
        for run in block.runs:
            corner, column, row, length = run[0], run[1], run[2], run[3]
            multiply(
                block.windows[:height, column : column + length],
                block.kernel[row : row + length],
                corners[start : start + height, corner * outputs : (corner + 1) * outputs],
                ADDED if corner == previous else BIASED,
                block.bias,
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
    block: ConvBlock,
    sources: np.ndarray,
    picks: np.ndarray,
    corners: np.ndarray,
    pooled: np.ndarray,
    grads: np.ndarray,
    source_grads: np.ndarray,
) -> None:
    """Backpropagate from `pooled` to the weights, and to `source_grads` unless that is empty."""
    outputs, width = block.bias.shape[1], sources.shape[1]
    for start in range(0, len(picks), _BLOCK):
        chosen = picks[start : start + _BLOCK]
        count = len(chosen)
        _gather(sources, chosen, block.windows)
        for row in range(count):
            for at in range(0, outputs, LINE):
                largest = load(pooled, start + row, at, LINE)
                grad = where_above(largest, 0, load(grads, start + row, at, LINE), 0)
                store(block.bias_gradient, 0, at, load(block.bias_gradient, 0, at, LINE) + grad)
                for column in range(at, CORNERS * outputs, outputs):
                    # The first corner that gave the largest result takes all of the error.
                    share = where_above(largest, load(corners, start + row, column, LINE), 0, grad)
                    store(block.corner_grads, row, column, share)
                    grad = grad - share
        height = count + -count % TILE
        block.corner_grads[count:height] = 0
        for run in block.runs:
            corner, column, row, length = run[0], run[1], run[2], run[3]
            its_grads = block.corner_grads[:height, corner * outputs : (corner + 1) * outputs]
            gradient = block.kernel_gradient[row : row + length]
            cells = block.windows[:count, column : column + length]
            multiply(cells.T, its_grads[:count], gradient, ADDED, gradient)
            if len(source_grads):
                back = block.window_grads[:height, column : column + length]
                multiply(its_grads, block.transposed[:, row : row + length], back, ADDED, back)
        if not len(source_grads):
            continue
        for row in range(count):
            for part in range(chosen.shape[1]):
                for at in range(0, width, LINE):
                    source = chosen[row, part]
                    grad = load(block.window_grads, row, part * width + at, LINE)
                    store(source_grads, source, at, load(source_grads, source, at, LINE) + grad)
                    store(block.window_grads, row, part * width + at, zeros(LINE))
