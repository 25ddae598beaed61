"""The dissertation network's features, of an image, of numbers or of a table's state."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, intern, new_intern_table
from rewardlab.core.kernels import kernel
from rewardlab.learn.ppo.cpu.convolutions import CORNERS, SIDE, convolve, convolve_back, new_block
from rewardlab.learn.ppo.cpu.images import images, plain_inputs
from rewardlab.learn.ppo.cpu.lanes import LINE, aligned_zeros
from rewardlab.learn.ppo.cpu.matrices import TILE, transpose
from rewardlab.learn.ppo.cpu.parameters import Parameters
from rewardlab.learn.ppo.networks import CHANNELS, pooled_shape
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.table.world import states_of

_PADDING = -1
_FIRST_CAPACITY = 2**14
_NO_ERRORS = np.zeros((0, 0), np.float32)


class TableEncoder:
    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self._layout, self.floats_per_row = layout, CHANNELS[-1] + layout.num_plain_inputs
        self._rows = parameters.matrix("embedding.weight", parameters.values)
        self._gradient = parameters.matrix("embedding.weight", parameters.gradient)

    def read(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return states_of(observations), plain_inputs(self._layout, observations)

    def forward(self, inputs: Any, rows: np.ndarray, features: np.ndarray) -> None:
        states, stages = inputs
        own = features[: len(rows), : self.floats_per_row]
        own[:, : CHANNELS[-1]], own[:, CHANNELS[-1] :] = self._rows[states[rows]], stages[rows]

    def backward(
        self, inputs: Any, rows: np.ndarray, features: np.ndarray, grads: np.ndarray
    ) -> None:
        np.add.at(self._gradient, inputs[0][rows], grads[: len(rows), : CHANNELS[-1]])

    def refresh(self) -> None:
        pass


class NumbersEncoder:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.floats_per_row = layout.num_plain_inputs

    def read(self, observations: np.ndarray) -> np.ndarray:
        return plain_inputs(self._layout, observations)

    def forward(self, values: np.ndarray, rows: np.ndarray, features: np.ndarray) -> None:
        features[: len(rows), : values.shape[1]] = values[rows]

    def backward(
        self, values: np.ndarray, rows: np.ndarray, features: np.ndarray, grads: np.ndarray
    ) -> None:
        pass

    def refresh(self) -> None:
        pass


class Patches(NamedTuple):
    """Images, cut into the first block's windows."""

    indices: np.ndarray  # [image, window]
    distinct: np.ndarray  # [index, cell * channel]
    slots: np.ndarray  # [index], all 0 between calls
    numbers: np.ndarray


def _windows(shape: tuple[int, int], pooled: tuple[int, int], cells: list[range]) -> np.ndarray:
    """Return the image's cells that each window holds, as [window, cell]."""
    return np.array(
        [
            [
                x * shape[1] + y if 0 <= x < shape[0] and 0 <= y < shape[1] else _PADDING
                for x, y in ((2 * left + x - 1, 2 * top + y - 1) for x, y in product(*cells))
            ]
            for left, top in np.ndindex(pooled)
        ],
        np.int32,
    )


class ImageEncoder:
    """Patches repeat far more than whole views, so the first block sees each distinct one once."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self._layout, self._depth = layout, 8 if layout.has_mission else 4
        middle, last = (pooled_shape(layout, blocks) for blocks in (1, 2))
        whole = [range(SIDE)] * 2
        # A lone window begins with padding, and may end with it.
        inner = [range(1, side + 1) if side < SIDE else range(SIDE) for side in middle]
        self._cells, self._places = (
            _windows(layout.shape, middle, whole),
            _windows(middle, last, inner),
        )
        self._first = new_block(parameters, "conv1", self._depth, *whole)
        self._second = new_block(parameters, "conv2", CHANNELS[0], *inner)
        self.floats_per_row = (CORNERS + 2) * CHANNELS[0] * len(self._cells)
        self._spare = aligned_zeros(4 * LINE, LINE)
        self._make_room(0)

    def _make_room(self, count: int) -> None:
        self._room = count
        # Row 0 of the first block's results is the second's padding.
        patches, windows = count * len(self._cells) + 1, count * len(self._places)
        self._used = np.zeros((patches, 1), np.int32)
        self._picks = np.zeros((windows, self._places.shape[1]), np.int32)
        self._corners, self._pooled, self._grads = (
            [
                aligned_zeros(rows + TILE, times * channels)
                for rows, channels in zip((patches, windows), CHANNELS, strict=True)
            ]
            for times in (CORNERS, 1, 1)
        )

    def read(self, observations: np.ndarray) -> Patches:
        painted = images(self._layout, observations)
        indices = np.empty((len(painted), len(self._cells)), np.int32)
        patch = np.empty((SIDE * SIDE, painted.shape[2]), np.uint32)
        capacity = min(indices.size, _FIRST_CAPACITY)
        while True:
            distinct = new_intern_table(capacity, patch.nbytes)
            words = patch.reshape(-1).view(np.uint64)
            if _cut(painted, self._cells, patch, words, distinct, indices):
                break
            capacity *= 4
        cells = distinct.words[: distinct.used[0]].view(np.uint8).astype(np.float32)
        slots = np.zeros(len(cells), np.int32)
        return Patches(indices, cells, slots, plain_inputs(self._layout, observations))

    def forward(self, patches: Patches, rows: np.ndarray, features: np.ndarray) -> None:
        if len(rows) > self._room:
            self._make_room(2 * len(rows))
        count = _pick(patches, rows, self._places, self._used, self._picks)
        used, picks = self._used[:count], self._picks[: len(rows) * len(self._places)]
        self._chosen = used, picks
        convolve(self._first, patches.distinct, used, self._corners[0], self._pooled[0][1:])
        convolve(self._second, self._pooled[0], picks, self._corners[1], self._pooled[1])
        own, as_features = self._in_stored_order(self._pooled[1], features, len(rows))
        as_features[...] = own
        if count := self._layout.num_plain_inputs:
            features[: len(rows), own[0].size :][:, :count] = patches.numbers[rows]

    def backward(
        self, patches: Patches, rows: np.ndarray, features: np.ndarray, grads: np.ndarray
    ) -> None:
        used, picks = self._chosen
        own, as_features = self._in_stored_order(self._grads[1], grads, len(rows))
        own[...] = as_features
        self._grads[0][: len(used) + 1] = 0
        results = self._corners[1], self._pooled[1], self._grads[1]
        convolve_back(self._second, self._pooled[0], picks, *results, self._grads[0])
        results = self._corners[0], self._pooled[0][1:], self._grads[0][1:]
        convolve_back(self._first, patches.distinct, used, *results, _NO_ERRORS)

    def refresh(self) -> None:
        transpose(self._second.kernel, self._second.transposed, self._spare)

    def _in_stored_order(
        self, own: np.ndarray, features: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return views [row, channel, window] of both arrays."""
        windows = len(self._places)
        return (
            own[: count * windows].reshape(count, windows, -1).transpose(0, 2, 1),
            features[:count, : windows * CHANNELS[-1]].reshape(count, -1, windows),
        )


@kernel
def _cut(
    painted: np.ndarray,
    cells: np.ndarray,
    patch: np.ndarray,
    patch_words: np.ndarray,
    distinct: InternTable,
    indices: np.ndarray,
) -> bool:
    """Cut images into patches, and return whether `distinct` had room."""
    for image in range(len(painted)):
        for window in range(len(cells)):
            if distinct.used[0] == len(distinct.words):
                return False
            for word in range(patch.shape[1]):
                for place in range(SIDE * SIDE):
                    cell = cells[window, place]
                    patch[place, word] = 0 if cell == _PADDING else painted[image, cell, word]
            indices[image, window] = intern(distinct, patch_words)
    return True


@kernel
def _pick(
    patches: Patches, rows: np.ndarray, places: np.ndarray, used: np.ndarray, picks: np.ndarray
) -> int:
    """Number the rows' distinct patches from 1, and build the second block's windows of them."""
    count = 0
    for index, row in enumerate(rows):
        for window in range(len(places)):
            for cell, place in enumerate(places[window]):
                slot = 0
                if place != _PADDING:
                    patch = patches.indices[row, place]
                    used[count, 0] = patch
                    count += patches.slots[patch] == 0
                    slot = patches.slots[patch] = patches.slots[patch] or count
                picks[index * len(places) + window, cell] = slot
    for patch in used[:count, 0]:
        patches.slots[patch] = 0
    return count
