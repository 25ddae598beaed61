"""The dissertation's actor-critic network.

A view passes two stages of 3x3 convolution, ReLU and 2x2 max-pooling to give 32 features; a table's
state looks its 32 features up. Separate actor and critic heads follow. Kernels are
[out, in, x, y] and the heads' matrices [in, out].

XLA's CPU convolution is many times slower than its matrix product inside a loop, so `prepare`
rewrites both convolutions as matrices that give only the outputs that pooling keeps.
"""

from functools import reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from rewardlab.tasks.grid import view
from rewardlab.tasks.table.world import MASK_OFFSET
from rewardlab.tasks.task import Layout

Weights = dict[str, jax.Array]

_FEATURES = 32
_HIDDEN = (256, 64)
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # of a pooling window
# Finite, so that probability * log-probability is 0 and not NaN.
_UNAVAILABLE = -1e30


def initial_weights(layout: Layout, rng: np.random.Generator) -> dict[str, np.ndarray]:
    weights = {}
    if layout.kind == "view":
        for name, inputs, outputs in (("conv1", 4, 16), ("conv2", 16, _FEATURES)):
            bound = (9 * inputs) ** -0.5
            weights[f"{name}.weight"] = rng.uniform(-bound, bound, (outputs, inputs, 3, 3))
            weights[f"{name}.bias"] = rng.uniform(-bound, bound, outputs)
    else:
        weights["embedding.weight"] = rng.standard_normal((layout.num_states, _FEATURES))
    for head, size, last_gain in (("actor", layout.num_actions, 0.01), ("critic", 1, 1.0)):
        for layer, (inputs, outputs) in enumerate(pairwise((_FEATURES, *_HIDDEN, size))):
            gain = last_gain if layer == len(_HIDDEN) else 2**0.5
            weights[f"{head}.{layer}.weight"] = gain * _orthogonal(inputs, outputs, rng)
            weights[f"{head}.{layer}.bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32, order="C") for name, array in weights.items()}


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T


def prepare(weights: Weights) -> Weights:
    """The weights as the [in, out] matrices that `forward` multiplies by."""
    matrices = dict(weights)
    if "conv1.weight" in weights:
        # One pooling window sees 4x4 inputs; each of its corners is the kernel at one offset. The
        # second stage has a single window, whose first row and column of inputs are padding.
        first, second = (_windows(weights[f"conv{stage}.weight"]) for stage in (1, 2))
        matrices["conv1.weight"] = first.reshape(4 * 4 * 4, -1)
        matrices["conv2.weight"] = second[1:, 1:].reshape(3 * 3 * 16, -1)
    return matrices


def _windows(kernel: jax.Array) -> jax.Array:
    """From [out, in, 3, 3] to [4, 4, in, corner, out]."""
    placed = [jnp.pad(kernel, ((0, 0), (0, 0), (x, 1 - x), (y, 1 - y))) for x, y in _CORNERS]
    return jnp.stack(placed).transpose(3, 4, 2, 0, 1)


def forward(
    layout: Layout, matrices: Weights, observations: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The log-probabilities [n, actions] and values [n] of observations [n, bytes]."""
    if layout.kind == "view":
        features = _view_features(matrices, observations)
        logits = _head(matrices, "actor", features)
    else:
        state = jax.lax.bitcast_convert_type(observations[:, :MASK_OFFSET], jnp.int32)
        features = matrices["embedding.weight"][state]
        available = observations[:, MASK_OFFSET : MASK_OFFSET + layout.num_actions]
        logits = jnp.where(available, _head(matrices, "actor", features), _UNAVAILABLE)
    return jax.nn.log_softmax(logits), _head(matrices, "critic", features)[:, 0]


def _view_features(matrices: Weights, observations: jax.Array) -> jax.Array:
    count = len(observations)
    direction = observations[:, view.DIRECTION_BYTE, None, None, None]
    direction = jnp.broadcast_to(direction, (count, view.SIZE, view.SIZE, 1))
    image = jnp.concatenate([view.images(observations, jnp), direction], axis=-1)
    # Pooling drops the last row and column of outputs, so only the first need padding.
    lines = jnp.pad(image, ((0, 0), (1, 0), (1, 0), (0, 0))).reshape(count, 8, 8 * 4)
    windows = [lines[:, x : x + 4, 4 * y : 4 * (y + 4)] for x in (0, 2, 4) for y in (0, 2, 4)]
    inputs = jnp.stack(windows, axis=1).reshape(count * 9, -1).astype(jnp.float32)
    return _stage(matrices, "conv2", _stage(matrices, "conv1", inputs).reshape(count, -1))


def _stage(matrices: Weights, name: str, windows: jax.Array) -> jax.Array:
    corners = jnp.split(windows @ matrices[f"{name}.weight"], len(_CORNERS), axis=1)
    # Adding a bias and ReLU both keep the order of numbers, so they can follow the maximum.
    return jax.nn.relu(reduce(jnp.maximum, corners) + matrices[f"{name}.bias"][None])


def _head(matrices: Weights, head: str, features: jax.Array) -> jax.Array:
    for layer in range(len(_HIDDEN) + 1):
        inputs = jax.nn.relu(features) if layer else features
        features = (
            inputs @ matrices[f"{head}.{layer}.weight"] + matrices[f"{head}.{layer}.bias"][None]
        )
    return features
