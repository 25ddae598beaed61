"""An actor-critic network on the CPU, as a policy that a simulator can ask."""

import math
from typing import Any, Protocol

import numpy as np

from rewardlab.core.kernels import inlined, kernel, specialised
from rewardlab.learn.ppo.config import NetworkName
from rewardlab.learn.ppo.cpu.convolutional import ImageEncoder, NumbersEncoder, TableEncoder
from rewardlab.learn.ppo.cpu.heads import BLOCK, Heads, forward, new_heads
from rewardlab.learn.ppo.cpu.lanes import aligned_zeros
from rewardlab.learn.ppo.cpu.parameters import Parameters
from rewardlab.learn.ppo.cpu.sparse import FirstLayer, SparseEncoder, features_of
from rewardlab.learn.ppo.networks import HIDDEN, UNAVAILABLE, Weights
from rewardlab.learn.ppo.normalisation import InputScale, scale_numbers
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.policy import Decisions, Policy
from rewardlab.tasks.table.world import MASK_OFFSET

_FLOATS_AT_A_TIME = 2**20
_MOST_ROWS = 1024
_UNSCALED = np.zeros(0, np.int64), np.zeros((3, 0))


class Encoder(Protocol):
    """The layers before the heads. `rows` are indices of distinct observations that it has read."""

    floats_per_row: int  # of working memory

    def read(self, observations: np.ndarray) -> Any:
        """Do whatever part of the work needs no weights."""

    def forward(self, inputs: Any, rows: np.ndarray, features: np.ndarray) -> None: ...

    def backward(
        self, inputs: Any, rows: np.ndarray, features: np.ndarray, grads: np.ndarray
    ) -> None:
        """Add to the gradient, for the rows of the last call of `forward`."""

    def refresh(self) -> None:
        """Prepare for `backward`. Call it whenever the weights have changed."""


def _encoder(layout: Layout, name: NetworkName, parameters: Parameters) -> Encoder:
    if name == "sparse":
        return SparseEncoder(layout, parameters)
    if layout.kind == "state":
        return TableEncoder(layout, parameters)
    return ImageEncoder(layout, parameters) if layout.num_cells else NumbersEncoder(layout)


class Network(Policy):
    def __init__(
        self,
        layout: Layout,
        name: NetworkName,
        weights: Weights,
        input_scale: InputScale | None = None,
    ) -> None:
        self.layout, self.input_scale = layout, input_scale
        self._last_critic_layer = f"critic.{len(HIDDEN[name])}"
        self.parameters = parameters = Parameters(weights)
        self.encoder = _encoder(layout, name, parameters)
        self.heads = new_heads(name, parameters)
        per_row = self.encoder.floats_per_row + 2 * self.heads.num_features
        self.rows_at_a_time = min(max(_FLOATS_AT_A_TIME // per_row, 1), _MOST_ROWS)
        self.features = aligned_zeros(self.rows_at_a_time, self.heads.num_features)
        self._rows = np.arange(self.rows_at_a_time, dtype=np.uint32)
        self.log_std = self.log_std_in(parameters.values)
        self._at_once: tuple[Any, ...] = ()
        first_layer = None
        if isinstance(self.encoder, SparseEncoder):
            first_layer = self.encoder.first_layer(self.rows_at_a_time)
        if first_layer:
            scale = (input_scale.entries, input_scale.table) if input_scale else _UNSCALED
            self._at_once = *scale, first_layer, self.heads, self.features, self.log_std
        self._answer_at_once: Any = None

    def weights(self) -> Weights:
        named = self.parameters.named(self.parameters.values)
        return {name: view.copy() for name, view in named.items()}

    def saved(self) -> Weights:
        """Return what an agent's file holds: the weights, and its observations' statistics."""
        return self.weights() | (self.input_scale.statistics() if self.input_scale else {})

    def value_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the weight and the bias of the critic's last layer."""
        named, layer = self.parameters.named(self.parameters.values), self._last_critic_layer
        return named[f"{layer}.weight"], named[f"{layer}.bias"]

    def inputs(self, observations: np.ndarray) -> np.ndarray:
        """Return the observations as the first layer reads them."""
        return self.input_scale(observations) if self.input_scale else observations

    def log_std_in(self, vector: np.ndarray) -> np.ndarray:
        """Return the log standard deviations in a vector, which are none for discrete actions."""
        return self.parameters.named(vector).get("actor.log_std", vector[:0])

    def available(self, observations: np.ndarray) -> np.ndarray:
        """Return the mask [observation, action].

        It has no columns if every action is always available.
        """
        count = self.layout.num_actions if self.layout.kind == "state" else 0
        return observations[:, MASK_OFFSET : MASK_OFFSET + count].copy()

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        distributions = np.empty((len(observations), self.layout.distribution_size), np.float32)
        values = np.empty(len(observations), np.float32)
        if self._at_once:
            # A rollout asks about a few observations at a time, so calls are most of the cost.
            packed = observations.copy()
            given = *self._at_once, packed.view(np.float32), packed, distributions, values
            self._answer_at_once = self._answer_at_once or specialised(_answer_sparsely, *given)
            self._answer_at_once(*given)
            return Decisions(distributions, values)
        for start in range(0, len(observations), self.rows_at_a_time):
            part = slice(start, start + self.rows_at_a_time)
            some = self.inputs(observations[part])
            self.encoder.forward(self.encoder.read(some), self._rows[: len(some)], self.features)
            answer_from_features(
                self.heads,
                self.features,
                self.available(some),
                self.log_std,
                distributions[part],
                values[part],
            )
        return Decisions(distributions, values)


@inlined
def softmax(logits: np.ndarray, available: np.ndarray, probabilities: np.ndarray) -> None:
    """Write the probabilities, and turn the logits into log-probabilities."""
    largest, total = np.float32(-np.inf), np.float32(0)
    for action in range(len(logits)):
        if len(available) and not available[action]:
            logits[action] = UNAVAILABLE
        largest = max(largest, logits[action])
    for action in range(len(logits)):
        logits[action] -= largest
        probabilities[action] = math.exp(logits[action])
        total += probabilities[action]
    log_total = math.log(total)
    for action in range(len(logits)):
        logits[action] -= log_total
        probabilities[action] /= total


@kernel
def answer_from_features(
    heads: Heads,
    features: np.ndarray,
    available: np.ndarray,
    log_std: np.ndarray,
    distributions: np.ndarray,
    values: np.ndarray,
) -> None:
    num_actions = distributions.shape[1] - len(log_std)
    for start in range(0, len(distributions), BLOCK):
        stop = min(start + BLOCK, len(distributions))
        forward(heads, features[start:stop])
        for row in range(start, stop):
            actor = heads.values[row - start, heads.actor : heads.actor + num_actions]
            for action in range(len(log_std)):
                distributions[row, action] = actor[action]
                distributions[row, num_actions + action] = log_std[action]
            if not len(log_std):
                softmax(actor, available[row], distributions[row])
            values[row] = heads.values[row - start, heads.critic]


@kernel
def _answer_sparsely(
    scaled: np.ndarray,
    scales: np.ndarray,
    first_layer: FirstLayer,
    heads: Heads,
    features: np.ndarray,
    log_std: np.ndarray,
    numbers: np.ndarray,
    packed: np.ndarray,
    distributions: np.ndarray,
    values: np.ndarray,
) -> None:
    """Run the whole sparse network in one call."""
    scale_numbers(scaled, scales, numbers)
    for start in range(0, len(packed), len(features)):
        part = slice(start, start + len(features))
        features_of(first_layer, numbers[part], packed[part], features)
        unmasked = packed[part, :0]
        answer_from_features(heads, features, unmasked, log_std, distributions[part], values[part])
