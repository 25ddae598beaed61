"""PPO's loss (Schulman et al., 2017) and one epoch of Adam steps on it, as one compiled call."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from rewardlab.learn.blocks import Blocks
from rewardlab.learn.network import Weights, forward, prepare
from rewardlab.tasks.task import Layout

_ADAM = optax.scale_by_adam(eps=1e-5)
_LARGEST_LOG_RATIO = 20.0


class Samples(NamedTuple):
    """A rollout, flattened, as the policy that took it saw it."""

    actions: Any
    log_probabilities: Any
    values: Any
    advantages: Any


class Coefficients(NamedTuple):
    """Arguments and not constants, so that a sweep over them compiles once."""

    learning_rate: float
    clip_coef: float
    clip_vloss: bool
    norm_adv: bool
    ent_coef: float
    vf_coef: float
    max_grad_norm: float


@jax.jit
def initial_moments(weights: Weights) -> Any:
    return _ADAM.init(ravel_pytree(weights)[0])


def normal_log_density(outputs: Any, actions: Any, xp: Any = jnp) -> Any:
    """Up to a constant, for `outputs` that hold means and then log standard deviations."""
    mean, log_std = xp.split(outputs, 2, axis=-1)
    return -(((actions - mean) * xp.exp(-log_std)) ** 2 / 2 + log_std).sum(axis=-1)


def _sample_losses(
    layout: Layout,
    actor: jax.Array,
    values: jax.Array,
    rows: jax.Array,
    old: Samples,
    advantages: jax.Array,
    coefficients: Coefficients,
) -> tuple[jax.Array, jax.Array]:
    """Each sample's loss and KL estimate, from the network's outputs for the distinct rows."""
    clip = coefficients.clip_coef
    if layout.continuous:
        entropy = actor[:, layout.num_actions :].sum(axis=1)
        # Unlike a probability, a density has no upper bound.
        log_ratio = normal_log_density(_gather(actor, rows), old.actions) - old.log_probabilities
        log_ratio = jnp.minimum(log_ratio, _LARGEST_LOG_RATIO)
    else:
        entropy = -(jnp.exp(actor) * actor).sum(axis=1)
        log_ratio = (
            _gather(actor.ravel(), rows * actor.shape[1] + old.actions) - old.log_probabilities
        )
    ratio = jnp.exp(log_ratio)
    policy_loss = -jnp.minimum(advantages * ratio, advantages * jnp.clip(ratio, 1 - clip, 1 + clip))

    # The target is the old value plus the raw advantage, so the error is change - advantage.
    change = _gather(values, rows) - old.values
    clipped = jnp.where(coefficients.clip_vloss, jnp.clip(change, -clip, clip), change)
    value_loss = jnp.maximum((change - old.advantages) ** 2, (clipped - old.advantages) ** 2) / 2

    bonus = coefficients.ent_coef * _gather(entropy, rows)
    return policy_loss + coefficients.vf_coef * value_loss - bonus, ratio - 1 - log_ratio


def _gather(array: jax.Array, indices: ArrayLike) -> jax.Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sorted_samples(samples: Samples, blocks: Blocks, norm_adv: bool) -> tuple[Samples, jax.Array]:
    """The samples in the blocks' order, and their advantages normalised per minibatch."""
    samples = jax.tree.map(lambda column: _gather(column, blocks.samples), samples)
    sizes = jnp.diff(blocks.minibatch_bounds)
    # Padding falls in a segment of its own, which the sums drop.
    minibatch = jnp.repeat(
        jnp.arange(len(sizes) + 1), jnp.append(sizes, 1), total_repeat_length=len(blocks.samples)
    )
    total = partial(jax.ops.segment_sum, segment_ids=minibatch, num_segments=len(sizes))
    centred = samples.advantages - (total(samples.advantages) / sizes)[minibatch]
    spread = jnp.sqrt(total(centred**2) / (sizes - 1))
    return samples, jnp.where(norm_adv, centred / (spread + 1e-8)[minibatch], samples.advantages)


def minibatch_gradient(
    layout: Layout,
    weights: Weights,
    observations: jax.Array,
    samples: tuple[Samples, jax.Array],
    blocks: Blocks,
    minibatch: jax.Array,
    coefficients: Coefficients,
) -> tuple[Weights, jax.Array]:
    """The gradient of a minibatch's mean loss, and its mean KL estimate."""
    width = len(blocks.offsets)
    size = blocks.minibatch_bounds[minibatch + 1] - blocks.minibatch_bounds[minibatch]
    matrices, back_to_weights = jax.vjp(partial(prepare, layout), weights)

    def block_loss(matrices: Weights, block: jax.Array) -> tuple[jax.Array, jax.Array]:
        start, stop = blocks.block_bounds[block], blocks.block_bounds[block + 1]
        own = blocks.offsets < stop - start
        # Later blocks' samples are blanked before the loss, where they could overflow.
        rows, (old, advantages) = jax.tree.map(
            lambda column: jnp.where(
                own.reshape(-1, *[1] * (column.ndim - 1)),
                jax.lax.dynamic_slice_in_dim(column, start, width),
                0,
            ),
            (blocks.rows, samples),
        )
        outputs = forward(layout, matrices, observations[blocks.observations[block]])
        losses, kl = _sample_losses(layout, *outputs, rows, old, advantages, coefficients)
        return jnp.where(own, losses, 0).sum() / size, jnp.where(own, kl, 0).sum() / size

    def add_block(block: jax.Array, sums: Any) -> Any:
        return jax.tree.map(jnp.add, sums, jax.grad(block_loss, has_aux=True)(matrices, block))

    gradient, kl = jax.lax.fori_loop(
        blocks.first_block[minibatch],
        blocks.first_block[minibatch + 1],
        add_block,
        (jax.tree.map(jnp.zeros_like, matrices), 0.0),
    )
    return back_to_weights(gradient)[0], kl


@partial(jax.jit, static_argnums=0)
def train_epoch(
    layout: Layout,
    weights: Weights,
    moments: Any,
    observations: jax.Array,
    samples: Samples,
    blocks: Blocks,
    coefficients: Coefficients,
) -> tuple[Weights, Any, jax.Array]:
    """New weights and Adam moments, and the last minibatch's KL estimate.

    `observations` are the rollout's distinct ones, padded to a size that never changes.
    """
    in_order = sorted_samples(samples, blocks, coefficients.norm_adv)
    # Adam is quicker on one long vector than on sixteen arrays.
    flat, unflatten = ravel_pytree(weights)
    clip = optax.clip_by_global_norm(coefficients.max_grad_norm)

    def descend(state: Any, minibatch: jax.Array) -> tuple[Any, jax.Array]:
        flat, moments = state
        gradient, kl = minibatch_gradient(
            layout, unflatten(flat), observations, in_order, blocks, minibatch, coefficients
        )
        gradient, _ = clip.update(ravel_pytree(gradient)[0], optax.EmptyState())
        direction, moments = _ADAM.update(gradient, moments)
        return (flat - coefficients.learning_rate * direction, moments), kl

    minibatches = jnp.arange(len(blocks.first_block) - 1)
    (flat, moments), kl = jax.lax.scan(descend, (flat, moments), minibatches)
    return unflatten(flat), moments, kl[-1]
