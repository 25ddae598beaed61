"""The two actor-critic networks: their shapes and first weights. `cpu` and `gpu` compute them.

Each turns an observation into features, and those pass separate ReLU layers for actor and critic.
Convolution kernels are [out, in, x, y], and all other matrices [in, out].

`sparse` lists what an observation holds: a wall here, a key there, a table's state, a number. Each
of those inputs has a row of `input.weight`, and the features are the ReLU of their sum. The actor
reads the first half and the critic the second, so the two share nothing.

`dissertation` passes a view through two blocks of 3x3 convolution, ReLU and 2x2 max-pooling. A
table's state looks its features up, and a Gymnasium environment's numbers are features as they are.

Each automaton that the agent sees adds a one-hot code to the numbers. With memory, a minimal GRU
(Feng et al., 2024) reads all the features, and each head reads its state before its own features.
"""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from rewardlab.learn.ppo.config import NetworkName
from rewardlab.tasks.grid.cells import EMPTY, UNSEEN
from rewardlab.tasks.layout import Layout

Weights = dict[str, np.ndarray]

HEADS = ("actor", "critic")
HIDDEN = {"sparse": (64,), "dissertation": (256, 64)}
SPARSE_WIDTH = 64  # features for each head
MEMORY = 64  # numbers in a recurrent agent's state
_LONGEST_MEMORY = 100  # steps; before training, its numbers fade over anything up to this
CHANNELS = (16, 32)  # after each convolution
MISSION_SIGNAL = 8  # about as large as the raw channels beside it
UNAVAILABLE = -1e30  # such an action's logit: finite, so that p * log p is 0 and not NaN

# The sparse network's inputs for one cell begin at these places. The last code of a kind stands for
# all higher ones too, by its amount: only users' own objects have those.
TYPES, COLOURS, STATES, FITS, CELL_INPUTS = 0, 12, 19, 22, 24
DIRECTIONS = 4
_CELL_SCALE, _STAGE_SCALE = 0.05, 0.3


def pooled_shape(layout: Layout, blocks: int) -> tuple[int, int]:
    """Return an image's size after pooling. One under four cells wide is first padded to that."""
    width, height = (max(side, 4) >> blocks if side else 0 for side in layout.shape)
    return width, height


def background(layout: Layout) -> int:
    """Return the commonest type of cell, which the sparse network knows by its having no inputs."""
    return EMPTY if layout.whole_grid else UNSEEN


def num_image_inputs(layout: Layout) -> int:
    return layout.num_cells * CELL_INPUTS + DIRECTIONS if layout.num_cells else 0


def num_features(layout: Layout, network: NetworkName) -> int:
    """Return how many features each head reads."""
    if network == "sparse":
        return SPARSE_WIDTH
    width, height = (1, 1) if layout.kind == "state" else pooled_shape(layout, 2)
    return width * height * CHANNELS[-1] + layout.num_plain_inputs


def has_memory(weights: Collection[str]) -> bool:
    return "memory.weight" in weights


def initial_weights(
    layout: Layout, network: NetworkName, rng: np.random.Generator, memory: bool = False
) -> Weights:
    weights = (_sparse_inputs if network == "sparse" else _dissertation_inputs)(layout, rng)
    if layout.continuous:
        weights["actor.log_std"] = np.zeros(layout.num_actions)
    hidden, width = HIDDEN[network], num_features(layout, network)
    if memory:
        weights |= _memory(width * (len(HEADS) if network == "sparse" else 1), rng)
    for head, size, last_gain in zip(HEADS, (layout.num_actions, 1), (0.01, 1.0), strict=True):
        sizes = (width + MEMORY * memory, *hidden, size)
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            gain = last_gain if layer == len(hidden) else 2**0.5
            weights[f"{head}.{layer}.weight"] = gain * _orthogonal(inputs, outputs, rng)
            weights[f"{head}.{layer}.bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32, order="C") for name, array in weights.items()}


def _memory(num_inputs: int, rng: np.random.Generator) -> Weights:
    """The first half of its outputs are the gates' logits, and the second the new contents."""
    gates = np.geomspace(0.9, 1 / _LONGEST_MEMORY, MEMORY)
    return {
        "memory.weight": _orthogonal(num_inputs, 2 * MEMORY, rng) * 2**0.5,
        "memory.bias": np.append(np.log(gates / (1 - gates)), np.zeros(MEMORY)),
    }


def _sparse_inputs(layout: Layout, rng: np.random.Generator) -> Weights:
    counts = (num_image_inputs(layout), layout.num_numbers, sum(layout.stages), layout.num_states)
    stage_scale = _STAGE_SCALE * max(len(layout.stages), 1) ** -0.5
    scales = (_CELL_SCALE, max(layout.num_numbers, 1) ** -0.5, stage_scale, 1)
    width = len(HEADS) * SPARSE_WIDTH
    rows = rng.standard_normal((sum(counts), width), np.float32)
    rows *= np.repeat(scales, counts)[:, None]
    return {"input.weight": rows, "input.bias": np.zeros(width)}


def _dissertation_inputs(layout: Layout, rng: np.random.Generator) -> Weights:
    if layout.kind == "state":
        return {"embedding.weight": rng.standard_normal((layout.num_states, CHANNELS[-1]))}
    weights = {}
    channels = (6 if layout.has_mission else 4, *CHANNELS) if layout.num_cells else ()
    for block, (inputs, outputs) in enumerate(pairwise(channels), 1):
        bound = (9 * inputs) ** -0.5
        weights[f"conv{block}.weight"] = rng.uniform(-bound, bound, (outputs, inputs, 3, 3))
        weights[f"conv{block}.bias"] = rng.uniform(-bound, bound, outputs)
    return weights


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
