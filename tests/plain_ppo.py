"""PPO's network and loss in their textbook form: every sample alone, ordinary convolutions."""

import jax
import jax.numpy as jnp


def network(weights, image, direction):
    planes = jnp.broadcast_to(direction[:, None, None, None], (*image.shape[:3], 1))
    x = jnp.concatenate([image, planes], axis=-1).transpose(0, 3, 1, 2).astype(jnp.float32)
    for stage in ("conv1", "conv2"):
        x = jax.lax.conv(x, weights[f"{stage}.weight"], (1, 1), "SAME")
        x = jax.nn.relu(x + weights[f"{stage}.bias"][None, :, None, None])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def head(name):
        y = x.reshape(len(x), -1)
        for layer in range(3):
            y = y @ weights[f"{name}.{layer}.weight"] + weights[f"{name}.{layer}.bias"][None]
            y = jax.nn.relu(y) if layer < 2 else y
        return y

    return jax.nn.log_softmax(head("actor")), head("critic")[:, 0]


def loss(weights, image, direction, old, settings):
    """The loss of one minibatch, and its KL estimate."""
    log_probabilities, values = network(weights, image, direction)
    log_ratio = log_probabilities[jnp.arange(len(values)), old.actions] - old.log_probabilities
    ratio, advantages, clip = jnp.exp(log_ratio), old.advantages, settings.clip_coef
    if settings.norm_adv:
        advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
    policy = jnp.maximum(-advantages * ratio, -advantages * jnp.clip(ratio, 1 - clip, 1 + clip))
    returns = old.values + old.advantages
    errors = (values - returns) ** 2
    if settings.clip_vloss:
        clipped = old.values + jnp.clip(values - old.values, -clip, clip)
        errors = jnp.maximum(errors, (clipped - returns) ** 2)
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(axis=1).mean()
    total = policy.mean() + settings.vf_coef * 0.5 * errors.mean() - settings.ent_coef * entropy
    return total, (ratio - 1 - log_ratio).mean()
