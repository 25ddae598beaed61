"""Minibatches cut into blocks, so that the network sees each distinct observation of one once.

A block has up to BLOCK_ROWS distinct observations and the samples that were taken at them. Every
block has the same shape, and only their number varies, so one compiled update serves all.
"""

from typing import NamedTuple

import numpy as np

from rewardlab.compiling import kernel

BLOCK_ROWS = 64
_MOST_BLOCK_SAMPLES = 2048


class Blocks(NamedTuple):
    """One epoch. Samples are sorted by minibatch, and within that by observation."""

    minibatch_bounds: np.ndarray  # [minibatches + 1], in samples
    first_block: np.ndarray  # [minibatches + 1]
    block_bounds: np.ndarray  # [blocks + 1], in samples
    observations: np.ndarray  # [blocks, BLOCK_ROWS], indices of distinct observations
    samples: np.ndarray  # indices into the rollout, padded so that the last block can be sliced
    rows: np.ndarray  # the same shape: each sample's observation within its block
    offsets: np.ndarray  # 0, 1, 2, ... up to the most samples that a block holds


def cut_into_blocks(seen: np.ndarray, order: np.ndarray, num_minibatches: int) -> Blocks:
    """Split the samples `order` into minibatches. `seen` gives each sample's observation."""
    count = len(order)
    width = min(-(-count // num_minibatches), _MOST_BLOCK_SAMPLES)
    # All but the last block of a minibatch are full, of either rows or samples.
    most_blocks = count // min(BLOCK_ROWS, width) + num_minibatches
    blocks = Blocks(
        minibatch_bounds=(np.arange(num_minibatches + 1) * count // num_minibatches).astype(
            np.int32
        ),
        first_block=np.zeros(num_minibatches + 1, np.int32),
        block_bounds=np.zeros(most_blocks + 1, np.int32),
        observations=np.zeros((most_blocks, BLOCK_ROWS), np.int32),
        samples=np.zeros(count + width, np.int32),
        rows=np.zeros(count + width, np.int32),
        offsets=np.arange(width, dtype=np.int32),
    )
    tally = np.zeros(seen.max() + 1, np.int32)
    _sort(seen, order, blocks, tally, np.zeros_like(tally))
    _cut(seen, blocks)
    return blocks


@kernel
def _sort(
    seen: np.ndarray, order: np.ndarray, blocks: Blocks, tally: np.ndarray, cursor: np.ndarray
) -> None:
    # A counting sort, by first appearance in the minibatch. An observation's index depends on
    # which levels earlier runs had built, so sorting by index would let that reach the float sums.
    for minibatch in range(len(blocks.minibatch_bounds) - 1):
        start, stop = blocks.minibatch_bounds[minibatch], blocks.minibatch_bounds[minibatch + 1]
        for sample in order[start:stop]:
            tally[seen[sample]] += 1
        free = start
        for sample in order[start:stop]:
            observation = seen[sample]
            if tally[observation]:
                cursor[observation] = free
                free += tally[observation]
                tally[observation] = 0
            blocks.samples[cursor[observation]] = sample
            cursor[observation] += 1


@kernel
def _cut(seen: np.ndarray, blocks: Blocks) -> None:
    block = 0
    for minibatch in range(len(blocks.minibatch_bounds) - 1):
        position, stop = blocks.minibatch_bounds[minibatch], blocks.minibatch_bounds[minibatch + 1]
        while position < stop:
            row = -1
            end = min(stop, position + len(blocks.offsets))
            while position < end:
                observation = seen[blocks.samples[position]]
                if row < 0 or observation != blocks.observations[block, row]:
                    if row == BLOCK_ROWS - 1:
                        break
                    row += 1
                    blocks.observations[block, row] = observation
                blocks.rows[position] = row
                position += 1
            block += 1
            blocks.block_bounds[block] = position
        blocks.first_block[minibatch + 1] = block
