"""The networks as dense matrix products, which stay fast when each seed has weights of its own."""

from functools import reduce

import jax
import jax.numpy as jnp

from rewardlab.learn.ppo import networks
from rewardlab.learn.ppo.config import NetworkName
from rewardlab.learn.ppo.networks import HEADS, HIDDEN
from rewardlab.tasks.grid import view
from rewardlab.tasks.grid.cells import EMPTY, GREY, UNSEEN, WALL, unpack
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.table.world import MASK_OFFSET

Weights = dict[str, jax.Array]

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # of a pooling window


def forward(
    layout: Layout, network: NetworkName, weights: Weights, observations: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the actor's outputs and the values [n] of observations [n, bytes].

    Those outputs are log-probabilities [n, actions], or else means and log standard deviations.
    """
    if network == "sparse":
        summed = _inputs_times(layout, weights["input.weight"], observations)
        features = jnp.split(jax.nn.relu(summed + weights["input.bias"][None]), len(HEADS), axis=1)
    else:
        features = [_dissertation_features(layout, weights, observations)] * len(HEADS)
    logits, values = (
        _head(weights, head, len(HIDDEN[network]) + 1, inputs)
        for head, inputs in zip(HEADS, features, strict=True)
    )
    if layout.continuous:
        log_std = jnp.broadcast_to(weights["actor.log_std"], logits.shape)
        return jnp.concatenate([logits, log_std], axis=1), values[:, 0]
    if layout.kind == "state":
        available = observations[:, MASK_OFFSET : MASK_OFFSET + layout.num_actions]
        logits = jnp.where(available, logits, networks.UNAVAILABLE)
    return jax.nn.log_softmax(logits), values[:, 0]


def _head(weights: Weights, head: str, depth: int, features: jax.Array) -> jax.Array:
    for layer in range(depth):
        inputs = jax.nn.relu(features) if layer else features
        name = f"{head}.{layer}"
        features = inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"][None]
    return features


def _states(observations: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(observations[:, :MASK_OFFSET], jnp.int32)


def _numbers(layout: Layout, observations: jax.Array) -> jax.Array:
    """Return the numbers, and then a one-hot code of each stage."""
    words = observations[:, : 4 * layout.num_numbers]
    words = words.reshape(len(observations), layout.num_numbers, 4)
    stages = observations[:, layout.stage_bytes]
    codes = [jax.nn.one_hot(stages[:, at], size) for at, size in enumerate(layout.stages)]
    return jnp.concatenate([jax.lax.bitcast_convert_type(words, jnp.float32), *codes], axis=1)


def _image(layout: Layout, observations: jax.Array) -> jax.Array:
    """Return the image [n, x, y, channel], with channels for the direction and the mission too."""
    observations = observations[:, 4 * layout.num_numbers :]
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
        channels.append(fits.astype(jnp.uint8) * networks.MISSION_SIGNAL)
    return jnp.concatenate(channels, axis=-1).astype(jnp.int32)


def _one_hot(codes: jax.Array, count: int) -> jax.Array:
    beyond = jnp.maximum(codes - (count - 1), 0)
    return jax.nn.one_hot(codes - beyond, count) * (1 + beyond[..., None])


def _inputs_times(layout: Layout, matrix: jax.Array, observations: jax.Array) -> jax.Array:
    if layout.kind == "state":
        count = layout.num_plain_inputs
        return (
            matrix[count + _states(observations)] + _numbers(layout, observations) @ matrix[:count]
        )
    inputs = [_numbers(layout, observations)]
    if layout.num_cells:
        image = _image(layout, observations)
        kind, colour, state, direction = (image[..., channel] for channel in range(4))

        def is_plain(its_kind: int, its_colour: int = 0) -> jax.Array:
            return ((kind == its_kind) & (colour == its_colour) & (state == 0))[..., None]

        is_bare = is_plain(UNSEEN) | is_plain(EMPTY) | is_plain(WALL, GREY >> 4)
        planes = (
            _one_hot(kind, networks.COLOURS) * ~is_plain(networks.background(layout)),
            _one_hot(colour, networks.STATES - networks.COLOURS) * ~is_bare,
            _one_hot(state - 1, networks.FITS - networks.STATES),
            image[..., 4:] != 0 if layout.has_mission else jnp.zeros((*kind.shape, 2)),
        )
        cells = jnp.concatenate(planes, axis=-1).reshape(len(image), -1)
        inputs = [cells, _one_hot(direction[:, 0, 0], networks.DIRECTIONS), *inputs]
    return jnp.concatenate(inputs, axis=1) @ matrix


def _dissertation_features(layout: Layout, weights: Weights, observations: jax.Array) -> jax.Array:
    if layout.kind == "state":
        own = weights["embedding.weight"][_states(observations)]
        return jnp.concatenate([own, _numbers(layout, observations)], axis=1)
    if not layout.num_cells:
        return _numbers(layout, observations)
    image = _image(layout, observations).astype(jnp.float32)
    image = jnp.pad(image, ((0, 0), *((0, max(4 - side, 0)) for side in layout.shape), (0, 0)))
    for name in ("conv1", "conv2"):
        image = _block(image, weights[f"{name}.weight"], weights[f"{name}.bias"])
    features = image.transpose(0, 3, 1, 2).reshape(len(image), -1)
    return jnp.concatenate([features, _numbers(layout, observations)], axis=1)


def _block(image: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Run one convolution with its pooling.

    One pooling window sees 4x4 inputs; each of its corners is the kernel at one offset.
    """
    width, height = image.shape[1] // 2, image.shape[2] // 2
    padded = jnp.pad(image, ((0, 0), (1, 1), (1, 1), (0, 0)))
    shifted = [
        padded[:, x : x + 2 * width : 2, y : y + 2 * height : 2] for x in range(4) for y in range(4)
    ]
    placed = [jnp.pad(kernel, ((0, 0), (0, 0), (x, 1 - x), (y, 1 - y))) for x, y in _CORNERS]
    matrix = jnp.stack(placed).transpose(3, 4, 2, 0, 1).reshape(-1, len(_CORNERS) * len(bias))
    corners = jnp.split(jnp.concatenate(shifted, axis=-1) @ matrix, len(_CORNERS), axis=-1)
    # Adding a bias and ReLU both keep the order of numbers, so they can follow the maximum.
    return jax.nn.relu(reduce(jnp.maximum, corners) + bias[None, None, None])
