"""The dissertation's actor-critic network.

A view passes two stages of 3x3 convolution, ReLU and 2x2 max-pooling to give 32 features; a table's
state looks its 32 features up. Separate actor and critic heads follow. Kernels are
[out, in, x, y] and the heads' matrices [in, out]. Other sizes of view give more features, and a
Gymnasium environment's numbers are features as they are.

XLA's CPU convolution is many times slower than its matrix product inside a loop, so `prepare`
rewrites both convolutions as matrices that give only the outputs that pooling keeps.
"""

from functools import reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from rewardlab.tasks.grid import view
from rewardlab.tasks.grid.cells import unpack
from rewardlab.tasks.table.world import MASK_OFFSET
from rewardlab.tasks.task import Layout

Weights = dict[str, jax.Array]

_FEATURES = 32
_HIDDEN = (256, 64)
_MISSION_SIGNAL = 8  # about as large as the raw channels beside it
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # of a pooling window
# Finite, so that probability * log-probability is 0 and not NaN.
_UNAVAILABLE = -1e30


def _is_standard(layout: Layout) -> bool:
    return layout.shape == (view.SIZE, view.SIZE)


def _num_features(layout: Layout) -> int:
    if layout.kind == "state":
        return _FEATURES
    width, height = (max(side // 4, 1) if side else 0 for side in layout.shape)
    return width * height * _FEATURES + layout.num_numbers


def initial_weights(layout: Layout, rng: np.random.Generator) -> dict[str, np.ndarray]:
    weights = {}
    if layout.num_cells:
        channels = 6 if layout.has_mission else 4
        for name, inputs, outputs in (("conv1", channels, 16), ("conv2", 16, _FEATURES)):
            bound = (9 * inputs) ** -0.5
            weights[f"{name}.weight"] = rng.uniform(-bound, bound, (outputs, inputs, 3, 3))
            weights[f"{name}.bias"] = rng.uniform(-bound, bound, outputs)
    if layout.kind == "state":
        weights["embedding.weight"] = rng.standard_normal((layout.num_states, _FEATURES))
    if layout.continuous:
        weights["actor.log_std"] = np.zeros(layout.num_actions)
    for head, size, last_gain in (("actor", layout.num_actions, 0.01), ("critic", 1, 1.0)):
        for layer, (inputs, outputs) in enumerate(
            pairwise((_num_features(layout), *_HIDDEN, size))
        ):
            gain = last_gain if layer == len(_HIDDEN) else 2**0.5
            weights[f"{head}.{layer}.weight"] = gain * _orthogonal(inputs, outputs, rng)
            weights[f"{head}.{layer}.bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32, order="C") for name, array in weights.items()}


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T


def prepare(layout: Layout, weights: Weights) -> Weights:
    """The weights as the [in, out] matrices that `forward` multiplies by."""
    matrices = dict(weights)
    if layout.num_cells:
        # One pooling window sees 4x4 inputs; each of its corners is the kernel at one offset.
        # At 7x7 the second stage has one window, whose first row and column of inputs are padding.
        first, second = (_windows(weights[f"conv{stage}.weight"]) for stage in (1, 2))
        second = second[1:, 1:] if _is_standard(layout) else second
        matrices["conv1.weight"] = first.reshape(-1, len(_CORNERS) * 16)
        matrices["conv2.weight"] = second.reshape(-1, len(_CORNERS) * _FEATURES)
    return matrices


def _windows(kernel: jax.Array) -> jax.Array:
    """From [out, in, 3, 3] to [4, 4, in, corner, out]."""
    placed = [jnp.pad(kernel, ((0, 0), (0, 0), (x, 1 - x), (y, 1 - y))) for x, y in _CORNERS]
    return jnp.stack(placed).transpose(3, 4, 2, 0, 1)


def forward(
    layout: Layout, matrices: Weights, observations: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The actor's outputs and the values [n] of observations [n, bytes].

    Those outputs are log-probabilities [n, actions], or else means and log standard deviations.
    """
    if layout.kind == "state":
        state = jax.lax.bitcast_convert_type(observations[:, :MASK_OFFSET], jnp.int32)
        features = matrices["embedding.weight"][state]
    else:
        features = _features(layout, matrices, observations)
    logits, values = _head(matrices, "actor", features), _head(matrices, "critic", features)[:, 0]
    if layout.continuous:
        log_std = jnp.broadcast_to(matrices["actor.log_std"], logits.shape)
        return jnp.concatenate([logits, log_std], axis=1), values
    if layout.kind == "state":
        available = observations[:, MASK_OFFSET : MASK_OFFSET + layout.num_actions]
        logits = jnp.where(available, logits, _UNAVAILABLE)
    return jax.nn.log_softmax(logits), values


def _features(layout: Layout, matrices: Weights, observations: jax.Array) -> jax.Array:
    count, split = len(observations), 4 * layout.num_numbers
    parts = []
    if layout.num_cells:
        image = _image(layout, observations[:, split:])
        parts.append(
            (_standard_features if _is_standard(layout) else _any_features)(matrices, image)
        )
    if split:
        words = observations[:, :split].reshape(count, -1, 4)
        parts.append(jax.lax.bitcast_convert_type(words, jnp.float32))
    return jnp.concatenate(parts, axis=1)


def _image(layout: Layout, observations: jax.Array) -> jax.Array:
    """[n, x, y, channel]: MiniGrid's three, the direction, and what fits the mission."""
    count, cells = len(observations), layout.num_cells
    if layout.kind == "view":
        image = view.images(observations, jnp, layout.shape, layout.whole_grid)
    else:
        image, cells = observations[:, : 3 * cells].reshape(count, *layout.shape, 3), 3 * cells
    direction = observations[:, cells, None, None, None]
    channels = [image, jnp.broadcast_to(direction, (count, *layout.shape, 1))]
    if layout.has_mission:
        kind, colour, _ = unpack(observations[:, None, None, cells + 1 : cells + 3], jnp)
        fits = (image[..., :1] == kind) & (image[..., 1:2] == colour) & (kind != 0)
        channels.append(fits.astype(jnp.uint8) * _MISSION_SIGNAL)
    return jnp.concatenate(channels, axis=-1)


def _standard_features(matrices: Weights, image: jax.Array) -> jax.Array:
    count, depth = len(image), image.shape[-1]
    # Pooling drops the last row and column of outputs, so only the first need padding.
    lines = jnp.pad(image, ((0, 0), (1, 0), (1, 0), (0, 0))).reshape(count, 8, 8 * depth)
    windows = [
        lines[:, x : x + 4, depth * y : depth * (y + 4)] for x in (0, 2, 4) for y in (0, 2, 4)
    ]
    inputs = jnp.stack(windows, axis=1).reshape(count * 9, -1).astype(jnp.float32)
    return _stage(matrices, "conv2", _stage(matrices, "conv1", inputs).reshape(count, -1))


def _any_features(matrices: Weights, image: jax.Array) -> jax.Array:
    """An image under four cells wide is padded to that."""
    count = len(image)
    image = jnp.pad(image, ((0, 0), *((0, max(4 - side, 0)) for side in image.shape[1:3]), (0, 0)))
    for name in ("conv1", "conv2"):
        width, height = image.shape[1] // 2, image.shape[2] // 2
        padded = jnp.pad(image, ((0, 0), (1, 1), (1, 1), (0, 0)))
        shifted = [
            padded[:, x : x + 2 * width : 2, y : y + 2 * height : 2]
            for x in range(4)
            for y in range(4)
        ]
        windows = jnp.concatenate(shifted, axis=-1).reshape(count * width * height, -1)
        image = _stage(matrices, name, windows.astype(jnp.float32)).reshape(
            count, width, height, -1
        )
    return image.transpose(0, 3, 1, 2).reshape(count, -1)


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
