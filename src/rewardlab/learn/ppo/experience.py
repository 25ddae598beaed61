"""Holds what an update learns from, on either device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.core.random_streams import new_streams, uniform
from rewardlab.learn.ppo.advantages import advantages
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.normalisation import ValueScale
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Rollout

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

    @classmethod
    def of(cls, config: PPOConfig) -> "Coefficients":
        return cls(*(getattr(config, name) for name in cls._fields))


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
    # For a recurrent agent: its state at each observation, and whether a sample comes straight
    # after the one before it in an episode.
    states: np.ndarray | None = None
    follows: np.ndarray | None = None

    def orders(self, config: PPOConfig) -> Iterator[np.ndarray]:
        """Yield, for each epoch, the order in which the samples are dealt into minibatches."""
        length = 1 if self.follows is None else config.num_steps  # of what stays together
        order, stream = np.arange(0, len(self.seen), length, dtype=np.uint32), self.shuffling.copy()
        for _ in range(config.update_epochs):
            _shuffle(order, stream)
            yield (
                order
                if length == 1
                else (order[:, None] + np.arange(length, dtype=np.uint32)).ravel()
            )


def experience_of(
    rollout: Rollout,
    rewards: np.ndarray,
    context: RewardContext,
    config: PPOConfig,
    rng: np.random.Generator,
    value_scale: ValueScale | None = None,
) -> Experience:
    """Estimate a rollout's advantages, and flatten it into samples."""
    batch, values = rollout.batch, rollout.values
    discounts, samples = context.discount(batch), _samples(batch, rng)
    if value_scale:
        values = value_scale.values(values, rewards.ravel()[samples], discounts.ravel()[samples])
    estimates = advantages(
        rewards,
        values.take(rollout.seen),
        next_values=values.take(rollout.reached),
        discounts=discounts,
        ended=batch.ended,
        gae_lambda=config.gae_lambda,
    ).ravel()[samples]
    seen = rollout.seen.ravel()[samples]
    if value_scale:
        values, estimates = value_scale.follow(values.take(seen) + estimates, values, estimates)
    coefficients = Coefficients.of(config)
    if config.anneal_lr:
        rate = config.learning_rate * (1 - context.progress)
        coefficients = coefficients._replace(learning_rate=rate)
    return Experience(
        rollout.observations,
        rollout.distributions,
        values.astype(np.float32, copy=False),
        seen,
        rollout.actions.reshape(-1, *rollout.actions.shape[2:])[samples],
        estimates.astype(np.float32),
        coefficients,
        new_streams(rng, 1),
        *((rollout.states, _follows(batch)) if config.memory else ()),
    )


def _follows(batch: Batch) -> np.ndarray:
    """An idle step counts as an end, and the step that takes its place stands alone."""
    follows = ~batch.is_idle
    follows[:, 0] = False
    follows[:, 1:] &= ~batch.ended[:, :-1]
    return follows.ravel()


def _samples(batch: Batch, rng: np.random.Generator) -> np.ndarray | slice:
    """Choose the steps to learn from. A random other step takes the place of each idle one."""
    is_idle = batch.is_idle.ravel()
    if not is_idle.any() or is_idle.all():
        return slice(None)
    samples = np.arange(len(is_idle))
    samples[is_idle] = rng.choice(samples[~is_idle], is_idle.sum())
    return samples


def minibatch_bounds(config: PPOConfig) -> list[int]:
    count = config.num_minibatches
    return [index * config.rollout_size // count for index in range(count + 1)]


@kernel
def _shuffle(order: np.ndarray, stream: np.ndarray) -> None:
    """Shuffle by Fisher and Yates's method, several times as fast as NumPy does."""
    for last in range(len(order) - 1, 0, -1):
        other = int(uniform(stream, 0) * (last + 1))
        order[last], order[other] = order[other], order[last]
