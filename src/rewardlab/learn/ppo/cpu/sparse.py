"""Features as a sum of one row of weights for each input that an observation has."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.learn.ppo.cpu.images import (
    blank_images,
    first_codes,
    images,
    numbers,
    packed_channels,
    paint_packed,
)
from rewardlab.learn.ppo.cpu.lanes import STRIP, load, multiply_add, store, where_above
from rewardlab.learn.ppo.cpu.parameters import SPAN, Parameters
from rewardlab.learn.ppo.networks import (
    CELL_INPUTS,
    COLOURS,
    DIRECTIONS,
    FITS,
    HEADS,
    SPARSE_WIDTH,
    STATES,
    TYPES,
    background,
    num_image_inputs,
)
from rewardlab.tasks.grid.cells import EMPTY, GREY, UNSEEN, WALL
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.table.world import states_of

_GREY_WALL = WALL | GREY >> 4 << 8
_WIDTH = len(HEADS) * SPARSE_WIDTH


class Inputs(NamedTuple):
    """The active inputs. Those of observation i stand at `bounds[i]` up to `bounds[i + 1]`."""

    bounds: np.ndarray
    places: np.ndarray
    amounts: np.ndarray


class FirstLayer(NamedTuple):
    """All that the first layer needs for some observations of numbers or of a compiled grid."""

    channels: np.ndarray  # of each packed cell
    painted: np.ndarray
    inputs: Inputs
    rows: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    num_numbers: int
    stages: np.ndarray
    blank: int
    first_number: int


class SparseEncoder:
    """The sparse network's first layer."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self._layout, self._num_listed = layout, layout.num_numbers + len(layout.stages)
        self._stages = np.array(
            [np.arange(layout.num_bytes)[layout.stage_bytes], first_codes(layout)]
        )
        self._weights, self._gradients = (
            (parameters.matrix("input.weight", vector), parameters.matrix("input.bias", vector))
            for vector in (parameters.values, parameters.gradient)
        )
        self._in_use = parameters.spans("input.weight")
        self._in_use[:] = False
        self.floats_per_row = self._weights[1].size

    def read(self, observations: np.ndarray) -> Inputs:
        layout, count = self._layout, len(observations)
        if layout.kind == "state":
            stages = observations[:, layout.stage_bytes] + self._stages[1]
            places = np.column_stack([states_of(observations) + layout.num_plain_inputs, stages])
            bounds, amounts = (
                np.arange(0, places.size + 1, places.shape[1], dtype=np.uint32),
                np.ones(places.size, np.float32),
            )
            return Inputs(bounds, places.astype(np.uint32).ravel(), amounts)
        inputs = self._new_inputs(count)
        parts = images(layout, observations), numbers(layout, observations), observations
        _list_inputs(*parts, self._stages, background(layout), num_image_inputs(layout), inputs)
        return inputs

    def first_layer(self, most_rows: int) -> FirstLayer | None:
        """Return None for observations that `features_of` cannot read."""
        layout = self._layout
        if layout.kind == "state" or (layout.num_cells and layout.kind != "view"):
            return None
        return FirstLayer(
            packed_channels(layout.whole_grid),
            blank_images(layout, most_rows),
            self._new_inputs(most_rows),
            np.arange(most_rows, dtype=np.uint32),
            *self._weights,
            layout.num_numbers,
            self._stages,
            background(layout),
            num_image_inputs(layout),
        )

    def _new_inputs(self, count: int) -> Inputs:
        # Memory that is never written costs nothing.
        most = count * (5 * self._layout.num_cells + 1 + self._num_listed)
        return Inputs(
            np.zeros(count + 1, np.uint32), np.empty(most, np.uint32), np.empty(most, np.float32)
        )

    def forward(self, inputs: Inputs, rows: np.ndarray, features: np.ndarray) -> None:
        _sum_rows(inputs, rows, *self._weights, features)

    def backward(
        self, inputs: Inputs, rows: np.ndarray, features: np.ndarray, grads: np.ndarray
    ) -> None:
        _share_grads(inputs, rows, features, grads, *self._gradients, self._in_use)

    def refresh(self) -> None:
        pass


@kernel
def features_of(
    given: FirstLayer, numbers: np.ndarray, packed: np.ndarray, features: np.ndarray
) -> None:
    """`numbers` is a view of `packed`."""
    painted, own = given.painted[: len(packed)], numbers[:, : given.num_numbers]
    paint_packed(packed, given.channels, painted)
    _list_inputs(painted, own, packed, given.stages, given.blank, given.first_number, given.inputs)
    _sum_rows(given.inputs, given.rows[: len(packed)], given.weights, given.bias, features)


@inlined
def _add_code(inputs: Inputs, used: int, first: int, end: int, code: int | np.int64) -> int:
    place = min(first + code, end - 1)
    inputs.places[used], inputs.amounts[used] = place, 1 + first + code - place
    return used + 1


@kernel
def _list_inputs(
    painted: np.ndarray,
    values: np.ndarray,
    packed: np.ndarray,
    stages: np.ndarray,
    blank: int,
    first_number: int,
    inputs: Inputs,
) -> None:
    """`stages` has the byte of `packed` that holds each one, and under that its first code."""
    count, cells, words = painted.shape
    used = 0
    for row in range(count):
        for cell in range(cells):
            channels, at = np.int64(painted[row, cell, 0] & 0xFFFFFF), cell * CELL_INPUTS
            if channels == blank:
                continue
            used = _add_code(inputs, used, at + TYPES, at + COLOURS, channels & 0xFF)
            if channels not in (UNSEEN, EMPTY, _GREY_WALL):
                used = _add_code(inputs, used, at + COLOURS, at + STATES, channels >> 8 & 0xFF)
            if channels >> 16:
                used = _add_code(inputs, used, at + STATES, at + FITS, (channels >> 16) - 1)
            for part in range(2 * (words - 1)):
                if painted[row, cell, 1] >> 8 * part & 0xFF:
                    used = _add_code(inputs, used, at + FITS, at + CELL_INPUTS, part)
        if cells:
            direction = np.int64(painted[row, 0, 0] >> 24)
            used = _add_code(inputs, used, first_number - DIRECTIONS, first_number, direction)
        for index, value in enumerate(values[row]):
            if value:
                inputs.places[used], inputs.amounts[used] = first_number + index, value
                used += 1
        for stage in range(stages.shape[1]):
            code = stages[1, stage] + packed[row, stages[0, stage]]
            inputs.places[used], inputs.amounts[used] = first_number + code, 1
            used += 1
        inputs.bounds[row + 1] = used


@kernel
def _sum_rows(
    inputs: Inputs, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, features: np.ndarray
) -> None:
    for column in range(0, _WIDTH, STRIP):
        for index, row in enumerate(rows):
            sums = load(bias, 0, column, STRIP)
            for at in range(inputs.bounds[row], inputs.bounds[row + 1]):
                own = load(weights, inputs.places[at], column, STRIP)
                sums = multiply_add(inputs.amounts[at], own, sums)
            store(features, index, column, where_above(sums, 0, sums, 0))


@kernel
def _share_grads(
    inputs: Inputs,
    rows: np.ndarray,
    features: np.ndarray,
    grads: np.ndarray,
    gradient: np.ndarray,
    bias_gradient: np.ndarray,
    in_use: np.ndarray,
) -> None:
    for column in range(0, _WIDTH, STRIP):
        for index, row in enumerate(rows):
            grad = load(grads, index, column, STRIP)
            grad = where_above(load(features, index, column, STRIP), 0, grad, 0)
            store(bias_gradient, 0, column, load(bias_gradient, 0, column, STRIP) + grad)
            for at in range(inputs.bounds[row], inputs.bounds[row + 1]):
                place = inputs.places[at]
                summed = multiply_add(
                    inputs.amounts[at], grad, load(gradient, place, column, STRIP)
                )
                store(gradient, place, column, summed)
                if column == 0:
                    for span in range(_WIDTH // SPAN):
                        in_use[place * (_WIDTH // SPAN) + span] = True
