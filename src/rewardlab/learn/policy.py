"""Policies that are made from a trained one."""

import numpy as np

from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.tasks.grid.view import pack_image
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.policy import Decisions, Policy


class Greedy(Policy):
    """Always takes another policy's likeliest action, or the mean of a continuous one."""

    def __init__(self, layout: Layout, policy: Policy) -> None:
        self._layout, self._policy, self.state_size = layout, policy, policy.state_size

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        decisions, count = self._policy(observations, states), self._layout.num_actions
        certain = decisions.distributions.copy()
        if self._layout.continuous:
            certain[:, count:] = -np.inf
        else:
            certain[:] = np.arange(count) == certain.argmax(axis=1)[:, None]
        return decisions._replace(distributions=certain)


class PackedViews(Policy):
    """Lets a network that learnt on the compiled grid act on the adapter's raw images."""

    def __init__(self, adapted: Layout, network: Network) -> None:
        self._adapted, self._network = adapted, network

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        raw, view = observations[:, 4 * self._adapted.num_numbers :], self._network.layout
        views = np.zeros((len(raw), view.num_bytes), np.uint8)
        views[:, : view.num_cells] = pack_image(
            raw[:, : 3 * view.num_cells].reshape(len(raw), -1, 3)
        )
        views[:, view.num_cells] = raw[:, 3 * view.num_cells]
        return self._network(views, states)
