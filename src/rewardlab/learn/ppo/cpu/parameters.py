"""A network's weights in one vector, as the padded matrices that kernels read, and Adam on it."""

import math

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.saved_state import fill
from rewardlab.learn.ppo.cpu.lanes import (
    LINE,
    aligned_zeros,
    load,
    magnitude,
    multiply_add,
    padded,
    square_root,
    store,
    where_above,
    zeros,
)
from rewardlab.learn.ppo.experience import ADAM_BETAS, ADAM_EPSILON
from rewardlab.learn.ppo.networks import Weights

SPAN = 4 * LINE  # Adam visits or skips this many weights at a time
# Moments that decayed further would be subnormal, which some processors handle very slowly.
_NEGLIGIBLE = 1e-30


def _matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) == 4:
        return padded(9 * padded(shape[1], 4)), shape[0]
    return padded(shape[0]) if len(shape) == 2 else 1, padded(shape[-1])


class Parameters:
    """The weights and their gradient.

    Padding starts at 0 and gets no gradient, so it stays there.
    """

    def __init__(self, weights: Weights) -> None:
        self._shapes = {name: array.shape for name, array in weights.items()}
        self.offsets, size = {}, 0
        for name, shape in self._shapes.items():
            self.offsets[name] = size
            size += padded(math.prod(_matrix_shape(shape)), SPAN)
        self.values, self.gradient, self.transposed = (aligned_zeros(size) for _ in range(3))
        # A span that has never had a gradient has no moments, and Adam would leave it as it is.
        self.in_use = np.ones(size // SPAN, bool)
        self.assign(weights)

    def matrix(self, name: str, vector: np.ndarray) -> np.ndarray:
        """Return a view of one layer's padded matrix.

        A bias is one row. A convolution kernel has a row for each x, y and input channel.
        """
        rows, columns = _matrix_shape(self._shapes[name])
        return vector[self.offsets[name] :][: rows * columns].reshape(rows, columns)

    def transposed_matrix(self, name: str) -> np.ndarray:
        matrix = self.matrix(name, self.transposed)
        return matrix.reshape(matrix.shape[::-1])

    def spans(self, name: str) -> np.ndarray:
        count = -(-self.matrix(name, self.values).size // SPAN)
        return self.in_use[self.offsets[name] // SPAN :][:count]

    def named(self, vector: np.ndarray) -> Weights:
        """Return views of a vector, in the shapes in which weights are stored."""
        return {name: self._unpadded(name, vector) for name in self._shapes}

    def assign(self, weights: Weights) -> None:
        for name, view in self.named(self.values).items():
            view[...] = weights[name]

    def _unpadded(self, name: str, vector: np.ndarray) -> np.ndarray:
        matrix, shape = self.matrix(name, vector), self._shapes[name]
        if len(shape) == 4:
            cube = matrix[: 9 * padded(shape[1], 4)].reshape(3, 3, -1, shape[0])
            return cube[:, :, : shape[1]].transpose(3, 2, 0, 1)
        return matrix[: shape[0], : shape[1]] if len(shape) == 2 else matrix[0, : shape[0]]


class Adam:
    """Adam (Kingma and Ba, 2015) on a gradient whose norm is clipped.

    A step zeroes the gradient.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        vectors = (parameters.values, parameters.gradient)
        self._values, self._gradient = (vector.reshape(-1, SPAN) for vector in vectors)
        self._means, self._squares = (aligned_zeros(*self._values.shape) for _ in range(2))
        self._spare = aligned_zeros(1, SPAN)
        self._steps = 0

    def state(self) -> tuple[int, list[np.ndarray]]:
        return self._steps, [self._means, self._squares, self._parameters.in_use]

    def restore(self, state: tuple[int, list[np.ndarray]]) -> None:
        self._steps = state[0]
        fill(self.state()[1], state[1])

    def step(self, learning_rate: float, max_grad_norm: float) -> None:
        self._steps += 1
        in_use = self._parameters.in_use
        norm = _norm(self._gradient, in_use, self._spare)
        # A norm that overflows must spoil the weights, and not quietly stop the learning.
        scale = max_grad_norm / max(norm, max_grad_norm) if math.isfinite(norm) else math.nan
        mean_share, square_share = (1 - beta**self._steps for beta in ADAM_BETAS)
        _descend(
            *(self._values, self._gradient, self._means, self._squares, in_use),
            scale,
            learning_rate / mean_share,
            1 / square_share,
        )


@kernel
def _norm(gradient: np.ndarray, in_use: np.ndarray, spare: np.ndarray) -> float:
    sums = zeros(SPAN)
    for span in range(len(gradient)):
        if in_use[span]:
            lanes = load(gradient, span, 0, SPAN)
            sums = multiply_add(lanes, lanes, sums)
    store(spare, 0, 0, sums)
    total = 0.0
    for part in spare[0]:
        total += part
    return math.sqrt(total)


@kernel
def _descend(
    values: np.ndarray,
    gradient: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    in_use: np.ndarray,
    scale: float,
    rate: float,
    square_scale: float,
) -> None:
    first, second = ADAM_BETAS
    for span in range(len(values)):
        if not in_use[span]:
            continue
        for at in range(0, SPAN, LINE):
            grad = load(gradient, span, at, LINE) * scale
            mean = multiply_add(load(means, span, at, LINE), first, grad * (1 - first))
            square = multiply_add(load(squares, span, at, LINE), second, grad * grad * (1 - second))
            mean = where_above(magnitude(mean), _NEGLIGIBLE, mean, 0)
            square = where_above(square, _NEGLIGIBLE, square, 0)
            change = mean * rate / (square_root(square * square_scale) + ADAM_EPSILON)
            store(values, span, at, load(values, span, at, LINE) - change)
            store(means, span, at, mean)
            store(squares, span, at, square)
            store(gradient, span, at, zeros(LINE))
