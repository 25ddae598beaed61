"""From a policy's outputs to actions."""

import numpy as np

from rewardlab.tasks.task import Layout, Policy


def sample_actions(layout: Layout, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if layout.continuous:
        mean, log_std = np.split(outputs[:, :-1], 2, axis=1)
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)
    cumulative = outputs[:, :-1].cumsum(axis=1, dtype=np.float64)
    return (cumulative <= rng.random((len(outputs), 1)) * cumulative[:, -1:]).sum(axis=1)


def greedy(layout: Layout, policy: Policy) -> Policy:
    """Always the likeliest action, or the mean of a continuous one."""

    def certain(observations: np.ndarray) -> np.ndarray:
        outputs = np.array(policy(observations))
        if layout.continuous:
            outputs[:, layout.num_actions : -1] = -np.inf
        else:
            outputs[:, :-1] = (
                np.arange(layout.num_actions) == outputs[:, :-1].argmax(axis=1)[:, None]
            )
        return outputs

    return certain
