"""A recurrent agent: a minimal GRU between the encoder and the heads.

Its state moves as h += gate * (content - h). Gate and content depend on the observation alone, so
an update works them out once for each distinct observation, as it does the features.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.interning import intern, new_intern_table
from rewardlab.core.kernels import kernel, specialised
from rewardlab.learn.ppo.config import NetworkName, PPOConfig
from rewardlab.learn.ppo.cpu.heads import refresh
from rewardlab.learn.ppo.cpu.lanes import LINE, aligned_zeros, load, multiply_add, store, zeros
from rewardlab.learn.ppo.cpu.loss import Samples
from rewardlab.learn.ppo.cpu.matrices import ADDED, BIASED, TILE, add_rows, multiply, transpose
from rewardlab.learn.ppo.cpu.minibatches import group
from rewardlab.learn.ppo.cpu.network import Network, answer_from_features
from rewardlab.learn.ppo.cpu.update import Updater, through_heads
from rewardlab.learn.ppo.experience import Experience
from rewardlab.learn.ppo.networks import HEADS, MEMORY, Weights, has_memory
from rewardlab.learn.ppo.normalisation import InputScale
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.policy import Decisions

_MOST_LOGIT = 30.0  # a gate that is more firmly shut would breed subnormal gradients


def new_network(
    layout: Layout, name: NetworkName, weights: Weights, input_scale: InputScale | None = None
) -> Network:
    kind = RecurrentNetwork if has_memory(weights) else Network
    return kind(layout, name, weights, input_scale)


def new_updater(network: Network, config: PPOConfig) -> Updater:
    if isinstance(network, RecurrentNetwork):
        return RecurrentUpdater(network, config)
    return Updater(network, config)


class _Layer(NamedTuple):
    """The memory's layer, on some distinct observations."""

    weight: np.ndarray
    bias: np.ndarray
    encoded: np.ndarray  # [observation, feature]
    gated: np.ndarray  # [observation], the gates and then the contents
    num_parts: int  # the heads' inputs are this many times the state, then a share of `encoded`


class RecurrentNetwork(Network):
    state_size = MEMORY

    def __init__(
        self,
        layout: Layout,
        name: NetworkName,
        weights: Weights,
        input_scale: InputScale | None = None,
    ) -> None:
        super().__init__(layout, name, weights, input_scale)
        self._num_parts = len(HEADS) if name == "sparse" else 1
        self._layer = self.new_layer(self.rows_at_a_time)
        self._remember: Any = None

    def new_layer(self, rows: int) -> _Layer:
        parameters = self.parameters
        weight, bias = (
            parameters.matrix(f"memory.{part}", parameters.values) for part in ("weight", "bias")
        )
        room = (aligned_zeros(rows + TILE, width) for width in weight.shape)
        return _Layer(weight, bias, next(room), next(room), self._num_parts)

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        distributions = np.empty((len(observations), self.layout.distribution_size), np.float32)
        values, states = np.empty(len(observations), np.float32), states.copy()
        for start in range(0, len(observations), self.rows_at_a_time):
            part = slice(start, start + self.rows_at_a_time)
            some = self.inputs(observations[part])
            read, rows = self.encoder.read(some), self._rows[: len(some)]
            self.encoder.forward(read, rows, self._layer.encoded)
            given: tuple[Any, ...] = (
                self._layer,
                states[part],
                self.heads,
                self.features,
                self.available(some),
            )
            given += (self.log_std, distributions[part], values[part])
            self._remember = self._remember or specialised(_answer, *given)
            self._remember(*given)
        return Decisions(distributions, values, states)


class _Sequences(NamedTuple):
    """A minibatch, whose samples follow one another as they did in the rollout."""

    rows: np.ndarray  # [sample], its observation's row in the layer
    continues: np.ndarray  # whether its state comes from the sample before
    states: np.ndarray  # [sample], before its step; given where it does not continue
    inputs: np.ndarray  # [sample], the heads'
    grads: np.ndarray


class RecurrentUpdater(Updater):
    """Backpropagates through each environment's rollout, from the state with which it began."""

    _network: RecurrentNetwork

    def __init__(self, network: RecurrentNetwork, config: PPOConfig) -> None:
        super().__init__(network, config)
        size, parameters = len(self._minibatch.samples), network.parameters
        self._layer = network.new_layer(size)
        self._layer_grads = network.new_layer(size)._replace(
            weight=parameters.matrix("memory.weight", parameters.gradient),
            bias=parameters.matrix("memory.bias", parameters.gradient),
        )
        self._transposed = parameters.transposed_matrix("memory.weight")
        self._states = aligned_zeros(size + 1, MEMORY)
        self._inputs, self._grads = (aligned_zeros(size, network.heads.num_features) for _ in "ig")
        self._each_alone = np.arange(size + 1, dtype=np.uint32)
        self._square = aligned_zeros(4 * LINE, LINE)

    def read(self, experience: Experience) -> tuple[Any, Samples]:
        """Read each observation once, whatever the states with which it was met."""
        words = experience.observations.view(np.uint64)
        table, views = (
            new_intern_table(len(words), 8 * words.shape[1]),
            np.empty(len(words), np.uint32),
        )
        _number(table, words, views)
        read = self._network.encoder.read(table.words[: table.used[0]].view(np.uint8))
        return (read, views[experience.seen]), self._samples(experience)

    def add_gradient(
        self, experience: Experience, inputs: Any, samples: Samples, chosen: np.ndarray
    ) -> float:
        network, (read, views), layer, grads = self._network, inputs, self._layer, self._layer_grads
        assert experience.states is not None and experience.follows is not None
        distinct = self._minibatch.rows[: group(chosen, views, self._minibatch)]
        parts = [
            slice(at, at + network.rows_at_a_time)
            for at in range(0, len(distinct), network.rows_at_a_time)
        ]
        for part in parts:
            network.encoder.forward(read, distinct[part], layer.encoded[part])
        _gate(layer, len(distinct))

        seen, rows = experience.seen.view(np.uint32)[chosen], np.empty(views.max() + 1, np.uint32)
        rows[distinct] = self._each_alone[: len(distinct)]
        continues = experience.follows[chosen]
        continues[0] = False
        continues[1:] &= chosen[1:] == chosen[:-1] + 1
        self._states[: len(chosen)][~continues] = experience.states[seen[~continues]]
        sequences = _Sequences(
            rows[views[chosen]], continues, self._states, self._inputs, self._grads
        )
        _unroll(layer, sequences)

        refresh(network.heads)
        loss, groups = self._loss(experience, samples, chosen), (seen, self._each_alone, chosen)
        kl = through_heads(
            network.heads,
            loss,
            samples,
            *groups,
            self._inputs,
            self._grads,
            *self._log_std,
            self._spare,
        )

        transpose(layer.weight, self._transposed, self._square)
        _back_through_time(layer, grads, self._transposed, sequences, len(distinct))
        network.encoder.refresh()
        for part in parts:
            if len(parts) > 1:  # an encoder goes back only through its last rows
                network.encoder.forward(read, distinct[part], layer.encoded[part])
            network.encoder.backward(read, distinct[part], layer.encoded[part], grads.encoded[part])
        return kl * loss.share


@kernel
def _number(table: Any, words: np.ndarray, numbers: np.ndarray) -> None:
    for row in range(len(words)):
        numbers[row] = intern(table, words[row])


@kernel
def _gate(layer: _Layer, count: int) -> None:
    height = count + -count % TILE
    multiply(layer.encoded[:height], layer.weight, layer.gated[:height], BIASED, layer.bias)
    for row in range(count):
        for at in range(MEMORY):
            logit = max(layer.gated[row, at], np.float32(-_MOST_LOGIT))
            layer.gated[row, at] = np.float32(1) / (np.float32(1) + math.exp(-logit))


@kernel
def _step(layer: _Layer, row: int, states: np.ndarray, index: int, inputs: np.ndarray) -> None:
    """Move one state on by an observation, and write the heads' inputs."""
    state = load(states, index, 0, MEMORY)
    change = load(layer.gated, row, MEMORY, MEMORY) - state
    state = multiply_add(load(layer.gated, row, 0, MEMORY), change, state)
    width = layer.encoded.shape[1] // layer.num_parts
    for part in range(layer.num_parts):
        first = part * (MEMORY + width)
        store(inputs, index, first, state)
        for at in range(0, width, LINE):
            store(
                inputs,
                index,
                first + MEMORY + at,
                load(layer.encoded, row, part * width + at, LINE),
            )


@kernel
def _answer(
    layer: _Layer,
    states: np.ndarray,
    heads: Any,
    inputs: np.ndarray,
    available: np.ndarray,
    log_std: np.ndarray,
    distributions: np.ndarray,
    values: np.ndarray,
) -> None:
    _gate(layer, len(states))
    for row in range(len(states)):
        for at in range(MEMORY):
            inputs[row, at] = states[row, at]
        _step(layer, row, inputs, row, inputs)
        for at in range(MEMORY):
            states[row, at] = inputs[row, at]
    answer_from_features(heads, inputs, available, log_std, distributions, values)


@kernel
def _unroll(layer: _Layer, sequences: _Sequences) -> None:
    for index, row in enumerate(sequences.rows):
        if sequences.continues[index]:
            store(sequences.states, index, 0, load(sequences.inputs, index - 1, 0, MEMORY))
        _step(layer, row, sequences.states, index, sequences.inputs)


@kernel
def _back_through_time(
    layer: _Layer, grads: _Layer, transposed: np.ndarray, sequences: _Sequences, count: int
) -> None:
    """Turn the derivatives by the heads' inputs into the layer's, and those by the features."""
    height, width = count + -count % TILE, layer.encoded.shape[1] // layer.num_parts
    grads.encoded[:height], grads.gated[:height] = 0, 0
    later = zeros(MEMORY)
    for index in range(len(sequences.rows) - 1, -1, -1):
        row, by_state = sequences.rows[index], later
        for part in range(layer.num_parts):
            first = part * (MEMORY + width)
            by_state = by_state + load(sequences.grads, index, first, MEMORY)
            for at in range(0, width, LINE):
                own = load(sequences.grads, index, first + MEMORY + at, LINE)
                column = part * width + at
                store(grads.encoded, row, column, load(grads.encoded, row, column, LINE) + own)
        gate = load(layer.gated, row, 0, MEMORY)
        by_content = by_state * gate
        change = load(layer.gated, row, MEMORY, MEMORY) - load(sequences.states, index, 0, MEMORY)
        by_logit = (by_content - by_content * gate) * change
        store(grads.gated, row, 0, load(grads.gated, row, 0, MEMORY) + by_logit)
        store(grads.gated, row, MEMORY, load(grads.gated, row, MEMORY, MEMORY) + by_content)
        later = by_state - by_content if sequences.continues[index] else zeros(MEMORY)
    multiply(layer.encoded[:count].T, grads.gated[:count], grads.weight, ADDED, grads.weight)
    add_rows(grads.gated[:count], grads.bias)
    multiply(grads.gated[:height], transposed, grads.encoded[:height], ADDED, grads.encoded)
