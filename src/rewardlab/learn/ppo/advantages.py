"""Generalised advantage estimation (Schulman et al., 2016), with a discount for each step."""

import numpy as np

from rewardlab.core.kernels import kernel


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    discounts: np.ndarray,
    ended: np.ndarray,
    gae_lambda: float,
) -> np.ndarray:
    """A_t = delta_t + lambda * d_t * A_(t+1) within an episode, on arrays [environment, step].

    delta_t = r_t + d_t * V(s_(t+1)) - V(s_t). A timeout always ends the sum, but it cuts off the
    next value only where d_t is 0, which is what separates a deadline from bootstrapping.
    """
    sums = rewards + discounts * next_values - values
    _sum_backwards(sums, np.where(ended, 0.0, gae_lambda * discounts))
    return sums


@kernel
def _sum_backwards(sums: np.ndarray, decay: np.ndarray) -> None:
    for env in range(sums.shape[0]):
        for step in range(sums.shape[1] - 2, -1, -1):
            sums[env, step] += decay[env, step] * sums[env, step + 1]
