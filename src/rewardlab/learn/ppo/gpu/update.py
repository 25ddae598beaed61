"""PPO's loss (Schulman et al., 2017), and a whole update of several seeds as one compiled call.

Every sample passes the network, since the number of distinct observations differs between seeds.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rewardlab.learn.ppo.config import SEEDS_TOGETHER, NetworkName, PPOConfig
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.experience import (
    ADAM_BETAS,
    ADAM_EPSILON,
    LARGEST_LOG_RATIO,
    Coefficients,
    Experience,
    minibatch_bounds,
)
from rewardlab.learn.ppo.gpu.network import Weights, forward
from rewardlab.tasks.layout import Layout

_ADAM = optax.scale_by_adam(*ADAM_BETAS, eps=ADAM_EPSILON)


class _Samples(NamedTuple):
    observations: Any
    distributions: Any  # of the policy that took them
    values: Any
    actions: Any
    advantages: Any


class BatchedUpdater:
    """Updates the networks of up to SEEDS_TOGETHER seeds with the same task and settings.

    A batch's size changes float results, so a smaller one is filled up with copies.
    """

    def __init__(self, networks: Mapping[int, Network], config: PPOConfig, platform: str) -> None:
        """The keys of `networks` are places in the batch."""
        self._networks, self._config = networks, config
        self._layout = next(iter(networks.values())).layout
        self._device = jax.devices(platform)[0]
        self._moments = jax.vmap(_ADAM.init)(self._weights())
        starts, sizes = minibatch_bounds(config)[:-1], np.diff(minibatch_bounds(config))
        # Minibatches may differ in size by one. The odd place then repeats a sample, and is masked.
        offsets = np.arange(sizes.max())
        self._is_real = offsets < sizes[:, None]
        self._places = np.array(starts)[:, None] + offsets * self._is_real

    def _weights(self) -> Weights:
        """Send the weights for each update, as a trainer rescales its critic in between."""
        weights = {place: network.weights() for place, network in self._networks.items()}
        return jax.device_put(_stacked(weights), self._device)

    def state(self, place: int) -> list[np.ndarray]:
        """Return Adam's state for one seed."""
        return [np.asarray(array[place]) for array in jax.tree.leaves(self._moments)]

    def restore(self, place: int, state: list[np.ndarray]) -> None:
        arrays, shape = jax.tree.flatten(self._moments)
        filled = [array.at[place].set(own) for array, own in zip(arrays, state, strict=True)]
        self._moments = jax.tree.unflatten(shape, filled)

    def __call__(self, experiences: Mapping[int, Experience]) -> None:
        data = {
            place: (
                _Samples(
                    each.observations[each.seen],
                    each.distributions[each.seen],
                    each.values[each.seen],
                    each.actions,
                    each.advantages,
                ),
                np.stack([order[self._places] for order in each.orders(self._config)]),
                each.coefficients,
            )
            for place, each in experiences.items()
        }
        # By default a GPU multiplies with about three digits.
        with jax.default_matmul_precision("highest"):
            updated, self._moments = _update_all(
                *(self._layout, self._config.network, self._is_real),
                *(self._config.target_kl or math.inf, self._weights(), self._moments),
                *_stacked(data),
            )
        weights = jax.device_get(updated)
        for place in experiences:
            own = {name: array[place] for name, array in weights.items()}
            self._networks[place].parameters.assign(own)


def _stacked(by_place: Mapping[int, Any]) -> Any:
    filler = next(iter(by_place.values()))
    trees: Sequence[Any] = [by_place.get(place, filler) for place in range(SEEDS_TOGETHER)]
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def _log_density(outputs: jax.Array, actions: jax.Array) -> jax.Array:
    """Return the log density up to a constant.

    `outputs` hold means, then log standard deviations.
    """
    mean, log_std = jnp.split(outputs, 2, axis=-1)
    return -(((actions - mean) * jnp.exp(-log_std)) ** 2 / 2 + log_std).sum(axis=-1)


def _loss(
    weights: Weights,
    layout: Layout,
    network: NetworkName,
    old: _Samples,
    is_real: jax.Array,
    coefficients: Coefficients,
) -> tuple[jax.Array, jax.Array]:
    """Return a minibatch's mean loss, and its mean KL estimate."""
    actor, values = forward(layout, network, weights, old.observations)
    if layout.continuous:
        entropy = actor[:, layout.num_actions :].sum(axis=1)
        before = _log_density(old.distributions, old.actions)
        log_ratio = jnp.minimum(_log_density(actor, old.actions) - before, LARGEST_LOG_RATIO)
    else:
        entropy = -(jnp.exp(actor) * actor).sum(axis=1)
        taken = jax.nn.one_hot(old.actions, layout.num_actions)
        before = jnp.log((old.distributions * taken).sum(axis=1))
        log_ratio = (actor * taken).sum(axis=1) - before
    centred = old.advantages - old.advantages.mean(where=is_real)
    standard = centred / (old.advantages.std(ddof=1, where=is_real) + 1e-8)
    advantages = jnp.where(coefficients.norm_adv, standard, old.advantages)
    ratio, clip = jnp.exp(log_ratio), coefficients.clip_coef
    policy_loss = -jnp.minimum(advantages * ratio, advantages * jnp.clip(ratio, 1 - clip, 1 + clip))

    # The target is the old value plus the raw advantage, so the error is change - advantage.
    change = values - old.values
    clipped = jnp.where(coefficients.clip_vloss, jnp.clip(change, -clip, clip), change)
    value_loss = jnp.maximum((change - old.advantages) ** 2, (clipped - old.advantages) ** 2) / 2
    losses = policy_loss + coefficients.vf_coef * value_loss - coefficients.ent_coef * entropy
    return losses.mean(where=is_real), (ratio - 1 - log_ratio).mean(where=is_real)


@partial(jax.jit, static_argnums=(0, 1))
def _update_all(
    layout: Layout, network: NetworkName, is_real: jax.Array, target_kl: float, *by_seed: Any
) -> tuple[Weights, Any]:
    def update(
        weights: Weights, moments: Any, samples: _Samples, orders: jax.Array, given: Coefficients
    ) -> tuple[Weights, Any]:
        def descend(state: Any, minibatch: Any) -> tuple[Any, jax.Array]:
            (weights, moments), (chosen, is_real) = state, minibatch
            old = jax.tree.map(lambda column: column[chosen], samples)
            grads, kl = jax.grad(_loss, has_aux=True)(weights, layout, network, old, is_real, given)
            clip = optax.clip_by_global_norm(given.max_grad_norm)
            direction, moments = _ADAM.update(clip.update(grads, optax.EmptyState())[0], moments)
            return (optax.tree.add_scale(weights, -given.learning_rate, direction), moments), kl

        def epoch(carried: Any, order: jax.Array) -> tuple[Any, None]:
            state, has_stopped = carried
            moved, kl = jax.lax.scan(descend, state, (order, is_real))
            state = optax.tree.where(has_stopped, state, moved)
            return (state, has_stopped | (kl[-1] > target_kl)), None

        return jax.lax.scan(epoch, ((weights, moments), False), orders)[0][0]

    return jax.vmap(update)(*by_seed)
