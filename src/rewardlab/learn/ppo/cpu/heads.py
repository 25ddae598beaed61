"""The actor's and the critic's dense layers, on a block of rows at a time."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel, template
from rewardlab.learn.ppo.config import NetworkName
from rewardlab.learn.ppo.cpu.lanes import LINE, aligned_zeros, load, store
from rewardlab.learn.ppo.cpu.matrices import (
    ADDED,
    BIASED,
    GATED,
    PLAIN,
    RECTIFIED,
    TILE,
    add_rows,
    multiply,
    transpose,
)
from rewardlab.learn.ppo.cpu.parameters import Parameters
from rewardlab.learn.ppo.networks import HEADS, HIDDEN

BLOCK = 64

# Of a layer: the columns of `values` that it reads and writes, where its weights and bias begin,
# and how its products end on the way forward and back.
_SOURCE, _INPUTS, _TARGET, _OUTPUTS, _WEIGHTS, _BIAS, _FORWARD, _BACK = range(8)


class Heads(NamedTuple):
    layers: np.ndarray
    weights: np.ndarray
    transposed: np.ndarray
    gradient: np.ndarray
    values: np.ndarray  # [BLOCK, column]: the features, then each layer's outputs
    grads: np.ndarray  # the loss's derivatives by those, before ReLU
    spare: np.ndarray
    num_features: int
    actor: int  # the columns at which the last layers' outputs begin
    critic: int


def new_heads(network: NetworkName, parameters: Parameters) -> Heads:
    width = len(parameters.matrix("actor.0.weight", parameters.values))
    is_shared = network == "dissertation"
    all_features = free = width if is_shared else width * len(HEADS)
    layers, ends = [], []
    for index, head in enumerate(HEADS):
        source = 0 if is_shared else index * width
        for layer in range(len(HIDDEN[network]) + 1):
            names = f"{head}.{layer}.weight", f"{head}.{layer}.bias"
            inputs, outputs = parameters.matrix(names[0], parameters.values).shape
            forward = RECTIFIED if layer < len(HIDDEN[network]) else BIASED
            back = GATED if layer else ADDED if is_shared and not index else PLAIN
            offsets = (parameters.offsets[name] for name in names)
            layers.append((source, inputs, free, outputs, *offsets, forward, back))
            source, free = free, free + outputs
        ends.append(source)
    # An odd number of cache lines in a row spreads a column over all of the cache.
    values, grads = (aligned_zeros(BLOCK, free | LINE) for _ in range(2))
    vectors = parameters.values, parameters.transposed, parameters.gradient
    spare = aligned_zeros(4 * LINE, LINE)
    return Heads(np.array(layers), *vectors, values, grads, spare, all_features, *ends)


@template
def _matrix(vector: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return vector[start : start + rows * columns].reshape(rows, columns)


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int, width: int) -> None:
    for row in range(count):
        for at in range(0, width, LINE):
            store(target, row, at, load(source, row, at, LINE))


@kernel
def forward(heads: Heads, features: np.ndarray) -> None:
    """Run the dense layers on up to BLOCK rows."""
    _copy(features, heads.values, len(features), heads.num_features)
    values = heads.values[: len(features) + -len(features) % TILE]
    for layer in heads.layers:
        source, inputs, target, outputs = (
            layer[_SOURCE],
            layer[_INPUTS],
            layer[_TARGET],
            layer[_OUTPUTS],
        )
        multiply(
            values[:, source : source + inputs],
            _matrix(heads.weights, layer[_WEIGHTS], inputs, outputs),
            values[:, target : target + outputs],
            layer[_FORWARD],
            _matrix(heads.weights, layer[_BIAS], 1, outputs),
        )


@kernel
def backward(heads: Heads, feature_grads: np.ndarray) -> None:
    """Backpropagate from the last layers' outputs, and add to the weights' gradient."""
    count = len(feature_grads)
    height = count + -count % TILE
    for layer in heads.layers[::-1]:
        source, inputs, target, outputs = (
            layer[_SOURCE],
            layer[_INPUTS],
            layer[_TARGET],
            layer[_OUTPUTS],
        )
        read = heads.values[:height, source : source + inputs]
        grads = heads.grads[:height, target : target + outputs]
        gradient = _matrix(heads.gradient, layer[_WEIGHTS], inputs, outputs)
        multiply(read[:count].T, grads[:count], gradient, ADDED, gradient)
        add_rows(grads[:count], _matrix(heads.gradient, layer[_BIAS], 1, outputs))
        transposed = _matrix(heads.transposed, layer[_WEIGHTS], outputs, inputs)
        back = heads.grads[:height, source : source + inputs]
        multiply(grads, transposed, back, layer[_BACK], read)
    _copy(heads.grads, feature_grads, count, heads.num_features)


@kernel
def refresh(heads: Heads) -> None:
    """Transpose the weights for `backward`. Call it whenever they have changed."""
    for layer in heads.layers:
        start, inputs, outputs = layer[_WEIGHTS], layer[_INPUTS], layer[_OUTPUTS]
        weights = _matrix(heads.weights, start, inputs, outputs)
        transpose(weights, _matrix(heads.transposed, start, outputs, inputs), heads.spare)
