"""Compiles the default learner by one update on blank views. Run it as a module."""

import numpy as np

from rewardlab.core.random_streams import new_streams
from rewardlab.learn.ppo.advantages import advantages
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.update import Updater
from rewardlab.learn.ppo.experience import Coefficients, Experience
from rewardlab.learn.ppo.networks import initial_weights
from rewardlab.tasks.layout import Layout


def rehearse() -> None:
    config, rng = PPOConfig(num_envs=2, num_steps=8), np.random.default_rng(0)
    layout = Layout(kind="view", num_bytes=56, num_actions=7, shape=(7, 7))
    network = Network(layout, config.network, initial_weights(layout, config.network, rng, False))
    views = np.zeros((1, layout.num_bytes), np.uint8)
    distributions, values, _ = network(views, np.zeros((1, 0)))
    zeros = np.zeros((config.num_envs, config.num_steps))
    estimates = advantages(zeros, zeros, zeros, zeros, zeros != 0, config.gae_lambda)
    firsts = np.zeros(config.rollout_size, np.int32)
    experience = Experience(
        views,
        distributions,
        np.asarray(values),
        seen=firsts,
        actions=firsts,
        advantages=estimates.ravel().astype(np.float32),
        coefficients=Coefficients.of(config),
        shuffling=new_streams(rng, 1),
    )
    Updater(network, config)(experience)


if __name__ == "__main__":
    rehearse()
