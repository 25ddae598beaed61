"""The network as a policy that a simulator can ask about observations."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from rewardlab.learn.network import Weights, forward, prepare
from rewardlab.tasks.task import Layout, Policy

# A row's float bits depend on the size of its batch, though not on its place or its neighbours.
# One fixed size keeps results reproducible, and is compiled once.
_CHUNK = 16

_prepare = jax.jit(prepare, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def _outputs(layout: Layout, matrices: Weights, observations: jax.Array) -> jax.Array:
    actor, values = forward(layout, matrices, observations)
    return jnp.column_stack([actor if layout.continuous else jnp.exp(actor), values])


def network_policy(layout: Layout, weights: Weights) -> Policy:
    matrices = _prepare(layout, weights)

    def policy(observations: np.ndarray) -> np.ndarray:
        count = len(observations)
        chunks = np.zeros((-(-count // _CHUNK), _CHUNK, layout.num_bytes), np.uint8)
        chunks.reshape(-1, layout.num_bytes)[:count] = observations
        return np.concatenate([_outputs(layout, matrices, chunk) for chunk in chunks])[:count]

    return policy
