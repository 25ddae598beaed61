"""PPO's update on one core. The gradient is plain PPO's, up to float rounding."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.cpu.heads import BLOCK, Heads, backward, forward, refresh
from rewardlab.learn.ppo.cpu.lanes import aligned_zeros
from rewardlab.learn.ppo.cpu.loss import (
    LossWeights,
    Samples,
    categorical_grads,
    gaussian_grads,
    value_grad,
)
from rewardlab.learn.ppo.cpu.minibatches import group, new_minibatch, standardising
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.parameters import Adam
from rewardlab.learn.ppo.experience import Experience, minibatch_bounds


class Updater:
    def __init__(self, network: Network, config: PPOConfig) -> None:
        self._network, self._config = network, config
        self.adam = Adam(network.parameters)
        self._bounds = minibatch_bounds(config)
        self._minibatch = new_minibatch(int(np.diff(self._bounds).max()), 2 * config.rollout_size)
        self._grads = aligned_zeros(*network.features.shape)
        self._log_std = network.log_std, network.log_std_in(network.parameters.gradient)
        self._spare = np.zeros((2, network.layout.num_actions))

    def __call__(self, experience: Experience) -> None:
        coefficients, target_kl = experience.coefficients, self._config.target_kl
        read = self.read(experience)
        for order in experience.orders(self._config):
            for start, stop in pairwise(self._bounds):
                kl = self.add_gradient(experience, *read, order[start:stop])
                self.adam.step(coefficients.learning_rate, coefficients.max_grad_norm)
            if target_kl is not None and kl > target_kl:
                break

    def read(self, experience: Experience) -> tuple[Any, Samples]:
        return self._network.encoder.read(experience.observations), self._samples(experience)

    def _samples(self, experience: Experience) -> Samples:
        network, actions = self._network, experience.actions
        is_continuous = network.layout.continuous
        return Samples(
            np.zeros(0, np.uint32) if is_continuous else actions.view(np.uint32),
            actions if is_continuous else np.zeros((0, 0), np.float32),
            experience.advantages,
            experience.distributions,
            experience.values,
            network.available(experience.observations),
        )

    def add_gradient(
        self, experience: Experience, inputs: Any, samples: Samples, chosen: np.ndarray
    ) -> float:
        """Add the gradient of these samples' mean loss.

        Return their KL estimate, if it is needed.
        """
        network, minibatch = self._network, self._minibatch
        count = group(chosen, experience.seen.view(np.uint32), minibatch)
        loss = self._loss(experience, samples, chosen)
        refresh(network.heads)
        network.encoder.refresh()
        kl, features, grads = 0.0, network.features, self._grads
        for start in range(0, count, network.rows_at_a_time):
            rows = minibatch.rows[start : min(start + network.rows_at_a_time, count)]
            groups = rows, minibatch.bounds[start:], minibatch.samples
            network.encoder.forward(inputs, rows, features)
            kl += through_heads(
                network.heads, loss, samples, *groups, features, grads, *self._log_std, self._spare
            )
            network.encoder.backward(inputs, rows, features, grads)
        return kl * loss.share

    def _loss(self, experience: Experience, samples: Samples, chosen: np.ndarray) -> LossWeights:
        given = experience.coefficients
        return LossWeights(
            1 / len(chosen),
            *(standardising(chosen, samples.advantages) if given.norm_adv else (0.0, 1.0)),
            given.clip_coef,
            given.clip_coef if given.clip_vloss else math.inf,
            given.ent_coef,
            given.vf_coef,
            self._config.target_kl is not None,
        )


@kernel
def through_heads(
    heads: Heads,
    loss: LossWeights,
    samples: Samples,
    rows: np.ndarray,
    bounds: np.ndarray,
    grouped: np.ndarray,
    features: np.ndarray,
    feature_grads: np.ndarray,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
    spare: np.ndarray,
) -> float:
    kl, actor = 0.0, slice(heads.actor, heads.actor + spare.shape[1])
    for start in range(0, len(rows), BLOCK):
        stop = min(start + BLOCK, len(rows))
        forward(heads, features[start:stop])
        for index in range(start, stop):
            row, taken = rows[index], grouped[bounds[index] : bounds[index + 1]]
            values, grads = heads.values[index - start], heads.grads[index - start]
            at_row = loss, samples, taken, row, values[actor], grads[actor]
            if len(log_std):
                kl += gaussian_grads(*at_row, log_std, log_std_gradient)
            else:
                kl += categorical_grads(*at_row, spare)
            old_value = samples.values[row]
            grads[heads.critic] = value_grad(loss, samples, taken, old_value, values[heads.critic])
        backward(heads, feature_grads[start:stop])
    return kl
