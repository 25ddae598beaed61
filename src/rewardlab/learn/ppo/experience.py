"""Holds what an update learns from, on either device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import uniform
from rewardlab.learn.ppo.config import PPOConfig

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-5
LARGEST_LOG_RATIO = 20.0  # unlike a probability, a density has no upper bound


class Coefficients(NamedTuple):
    """The settings that compiled code reads."""

    learning_rate: float
    clip_coef: float
    clip_vloss: bool
    norm_adv: bool
    ent_coef: float
    vf_coef: float
    max_grad_norm: float


@dataclass(frozen=True)
class Experience:
    """A rollout, flattened into samples, as the policy that took it saw it."""

    observations: np.ndarray  # [distinct, bytes]
    distributions: np.ndarray
    values: np.ndarray
    seen: np.ndarray
    actions: np.ndarray
    advantages: np.ndarray
    coefficients: Coefficients
    shuffling: np.ndarray  # one random stream

    def orders(self, settings: PPOConfig) -> Iterator[np.ndarray]:
        """Yield, for each epoch, the order in which the samples are dealt into minibatches."""
        order, stream = np.arange(len(self.seen), dtype=np.uint32), self.shuffling.copy()
        for _ in range(settings.update_epochs):
            _shuffle(order, stream)
            yield order


def minibatch_bounds(settings: PPOConfig) -> list[int]:
    count = settings.num_minibatches
    return [index * settings.rollout_size // count for index in range(count + 1)]


@kernel
def _shuffle(order: np.ndarray, stream: np.ndarray) -> None:
    """Shuffle by Fisher and Yates's method, several times as fast as NumPy does."""
    for last in range(len(order) - 1, 0, -1):
        other = int(uniform(stream, 0) * (last + 1))
        order[last], order[other] = order[other], order[last]
