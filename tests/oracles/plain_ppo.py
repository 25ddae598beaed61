"""PPO's networks and loss in their textbook form: every sample alone, ordinary convolutions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rewardlab.tasks.grid import view
from rewardlab.tasks.grid.cells import unpack


class Inputs(NamedTuple):
    planes: np.ndarray  # [sample, channel, x, y]
    numbers: np.ndarray
    states: np.ndarray  # one-hot
    available: np.ndarray
    listed: np.ndarray  # all that the sparse network reads


def inputs_of(layout, rows):
    count, cells = len(rows), layout.num_cells
    numbers = np.frombuffer(rows[:, : 4 * layout.num_numbers].tobytes(), np.float32)
    numbers, rest = numbers.reshape(count, layout.num_numbers), rows[:, 4 * layout.num_numbers :]
    first = rows.shape[1] - 8 * -(-len(layout.stages) // 8)
    codes = [np.eye(size)[rows[:, first + at]] for at, size in enumerate(layout.stages)]
    numbers = np.hstack([numbers, *codes])
    states, available = np.zeros((count, layout.num_states)), np.ones((count, layout.num_actions))
    if layout.kind == "state":
        states[np.arange(count), np.frombuffer(rows[:, :4].tobytes(), np.int32)] = 1
        available = rows[:, 4 : 4 + layout.num_actions]
    planes = np.zeros((count, 6 if layout.has_mission else 4, *layout.shape), int)
    if cells and layout.kind == "view":
        planes[:, :3] = np.moveaxis(view.images(rest, np, layout.shape, layout.whole_grid), 3, 1)
        planes[:, 3] = rest[:, cells, None, None]
    elif cells:
        rest = rest[:, : 3 * layout.num_cells + 1]  # without the padding
        planes[:, :3] = np.moveaxis(rest[:, :-1].reshape(count, *layout.shape, 3), 3, 1)
        planes[:, 3] = rest[:, -1, None, None]
    for part in range(2 * layout.has_mission):
        kind, colour, _ = unpack(rest[:, cells + 1 + part, None, None])
        planes[:, 4 + part] = 8 * ((planes[:, 0] == kind) & (planes[:, 1] == colour) & (kind > 0))
    hot = [one_hot_image(each, layout.whole_grid) if cells else [] for each in planes]
    return Inputs(planes, numbers, states, available, np.hstack([hot, numbers, states]))


def one_hot_image(planes, whole_grid):
    def code(value, count):
        return [value == each for each in range(count - 1)] + [max(value - count + 2, 0)]

    found = []
    for kind, colour, state, _, *fits in planes.reshape(len(planes), -1).T.tolist():
        is_blank = (kind, colour, state) == (int(whole_grid), 0, 0)
        is_bare = (kind, colour, state) in ((0, 0, 0), (1, 0, 0), (2, 5, 0))
        found += [0] * 12 if is_blank else code(kind, 12)
        found += [0] * 7 if is_bare else code(colour, 7)
        found += code(state - 1, 3) + [each > 0 for each in fits or (0, 0)]
    return found + code(planes[3, 0, 0], 4)


def features(weights, inputs):
    """The actor's and the critic's."""
    if "input.weight" in weights:
        summed = inputs.listed @ weights["input.weight"] + weights["input.bias"][None]
        return jnp.split(jax.nn.relu(summed), 2, axis=1)
    if "embedding.weight" in weights:
        return [jnp.hstack([inputs.states @ weights["embedding.weight"], inputs.numbers])] * 2
    if "conv1.weight" not in weights:
        return [inputs.numbers] * 2
    x = jnp.asarray(inputs.planes, jnp.float32)
    x = jnp.pad(x, [(0, 0), (0, 0), *((0, max(4 - side, 0)) for side in x.shape[2:])])
    for stage in ("conv1", "conv2"):
        x = jax.lax.conv(x, weights[f"{stage}.weight"], (1, 1), "SAME")
        x = jax.nn.relu(x + weights[f"{stage}.bias"][None, :, None, None])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return [jnp.hstack([x.reshape(len(x), -1), inputs.numbers])] * 2


def remembering(weights, own, starts):
    """Each head's inputs under a minimal GRU. A sample whose `starts` are NaN follows the last."""
    read = jnp.hstack(own) if "input.weight" in weights else own[0]
    logits, contents = jnp.split(
        read @ weights["memory.weight"] + weights["memory.bias"][None], 2, 1
    )

    def step(state, given):
        gate, content, start = given
        state = (1 - gate) * jnp.where(jnp.isnan(start), state, start) + gate * content
        return state, state

    given = jax.nn.sigmoid(logits), contents, starts
    _, states = jax.lax.scan(step, jnp.zeros(starts.shape[1]), given)
    return [jnp.hstack([states, each]) for each in own]


def network(weights, inputs, starts=None):
    """Log-probabilities, or else means and log standard deviations; and values."""

    def head(name, y):
        for layer in range(3):
            if f"{name}.{layer}.weight" in weights:
                y = jax.nn.relu(y) if layer else y
                y = y @ weights[f"{name}.{layer}.weight"] + weights[f"{name}.{layer}.bias"][None]
        return y

    own = features(weights, inputs)
    own = own if starts is None else remembering(weights, own, starts)
    actor, critic = map(head, ("actor", "critic"), own)
    if "actor.log_std" in weights:
        return jnp.hstack([actor, 0 * actor + weights["actor.log_std"][None]]), critic[:, 0]
    return jax.nn.log_softmax(jnp.where(inputs.available, actor, -1e9)), critic[:, 0]


def log_density(outputs, actions):
    mean, log_std = jnp.split(outputs, 2, axis=1)
    return jax.scipy.stats.norm.logpdf(actions, mean, jnp.exp(log_std)).sum(axis=1)


def loss(weights, inputs, old_outputs, actions, raw_advantages, settings, starts=None):
    """The loss of one minibatch, and its KL estimate."""
    actor, values = network(weights, inputs, starts)
    if "actor.log_std" in weights:
        log_ratio = log_density(actor, actions) - log_density(old_outputs[:, :-1], actions)
        entropy = weights["actor.log_std"].sum()
    else:
        taken = jnp.arange(len(values)), actions
        log_ratio = actor[taken] - jnp.log(old_outputs[taken])
        entropy = -(jnp.exp(actor) * actor).sum(axis=1).mean()
    ratio, advantages, clip = jnp.exp(log_ratio), raw_advantages, settings.clip_coef
    if settings.norm_adv:
        advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
    policy = jnp.maximum(-advantages * ratio, -advantages * jnp.clip(ratio, 1 - clip, 1 + clip))
    old_values = old_outputs[:, -1]
    returns = old_values + raw_advantages
    errors = (values - returns) ** 2
    if settings.clip_vloss:
        clipped = old_values + jnp.clip(values - old_values, -clip, clip)
        errors = jnp.maximum(errors, (clipped - returns) ** 2)
    total = policy.mean() + settings.vf_coef * 0.5 * errors.mean() - settings.ent_coef * entropy
    return total, (ratio - 1 - log_ratio).mean()
