"""The derivatives of PPO's loss (Schulman et al., 2017) by the network's outputs.

Each function sums over the samples `taken` at one observation, for which the rollout's policy gave
the outputs `old`. `gpu/update.py` has the loss itself.
"""

import math
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.learn.ppo.cpu.network import softmax
from rewardlab.learn.ppo.experience import LARGEST_LOG_RATIO

# Smaller gradients would breed subnormal numbers, which some processors multiply very slowly.
_NEGLIGIBLE = 1e-20


class Samples(NamedTuple):
    choices: np.ndarray  # empty if actions are continuous
    draws: np.ndarray  # [sample, number], empty if they are not
    advantages: np.ndarray
    distributions: np.ndarray  # by observation, as are the next two
    values: np.ndarray
    available: np.ndarray


class LossWeights(NamedTuple):
    """The weights and bounds in one minibatch's loss."""

    share: float  # of each sample
    centre: float  # and scale, of the advantages in the policy's term
    scale: float
    clip: float
    value_clip: float
    ent_coef: float
    vf_coef: float
    wants_kl: bool


@inlined
def _slope(loss: LossWeights, advantage: float, ratio: float) -> float:
    """Return the derivative of the clipped policy term by the action's log-probability."""
    advantage = (advantage - loss.centre) * loss.scale
    is_clipped = math.copysign(1.0, advantage) * (ratio - 1) > loss.clip
    return 0.0 if is_clipped else -advantage * ratio


@inlined
def value_grad(
    loss: LossWeights, samples: Samples, taken: np.ndarray, old: float, value: float
) -> float:
    # The target is the old value plus the raw advantage, so the error is change - advantage.
    change = np.float64(value) - old
    clipped = min(max(change, -loss.value_clip), loss.value_clip)
    total = 0.0
    for sample in taken:
        grad = change - samples.advantages[sample]
        total += 0.0 if abs(clipped - samples.advantages[sample]) > abs(grad) else grad
    return loss.vf_coef * loss.share * total


@inlined
def categorical_grads(
    loss: LossWeights,
    samples: Samples,
    taken: np.ndarray,
    row: int,
    logits: np.ndarray,
    grads: np.ndarray,
    spare: np.ndarray,
) -> float:
    """Differentiate the loss of a categorical policy, and return the sum of the KL estimates."""
    old, ratios, slopes = samples.distributions[row], spare[0], spare[1]
    softmax(logits, samples.available[row], grads)
    entropy = total = kl = 0.0
    for action in range(len(logits)):
        entropy -= grads[action] * logits[action]
        ratios[action] = np.float64(grads[action]) / old[action] if old[action] else 1.0
        slopes[action] = 0
    for sample in taken:
        action = samples.choices[sample]
        slopes[action] += _slope(loss, samples.advantages[sample], ratios[action])
        if loss.wants_kl:
            kl += ratios[action] - 1 - math.log(ratios[action])
    for action in range(len(logits)):
        total += slopes[action]
    for action in range(len(logits)):
        bonus = loss.ent_coef * len(taken) * (logits[action] + entropy)
        grad = loss.share * (slopes[action] + grads[action] * (bonus - total))
        grads[action] = 0.0 if abs(grad) < _NEGLIGIBLE else grad
    return kl


@kernel
def gaussian_grads(
    loss: LossWeights,
    samples: Samples,
    taken: np.ndarray,
    row: int,
    means: np.ndarray,
    grads: np.ndarray,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
) -> float:
    """Differentiate the loss of a Gaussian policy, and return the sum of the KL estimates."""
    old, size, kl = samples.distributions[row], len(means), 0.0
    grads[:] = 0
    for sample in taken:
        draw, log_ratio = samples.draws[sample], 0.0
        for at in range(size):
            now = (draw[at] - means[at]) * math.exp(-log_std[at])
            then = (draw[at] - old[at]) * math.exp(-old[size + at])
            log_ratio += (then**2 - now**2) / 2 + old[size + at] - log_std[at]
        capped = min(log_ratio, LARGEST_LOG_RATIO)
        kl += math.exp(capped) - 1 - capped
        slope = _slope(loss, samples.advantages[sample], math.exp(capped)) * (capped == log_ratio)
        for at in range(size):
            narrowness = math.exp(-log_std[at])
            now = (draw[at] - means[at]) * narrowness
            grads[at] += loss.share * slope * now * narrowness
            log_std_gradient[at] += loss.share * (slope * (now**2 - 1) - loss.ent_coef)
    return kl
