"""Stable-Baselines3 PPO with the dissertation's network and settings."""

from typing import Any

import gymnasium
import minigrid  # noqa: F401
import numpy as np
import torch
from harness import Work
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class FourPlanes(gymnasium.ObservationWrapper):
    observation_space = gymnasium.spaces.Box(0, 10, (4, 7, 7), np.float32)

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        planes = np.empty((4, 7, 7), np.float32)
        planes[:3] = observation["image"].transpose(2, 0, 1)
        planes[3] = observation["direction"]
        return planes


class Convolutions(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space) -> None:
        super().__init__(space, features_dim=32)
        self.stages = nn.Sequential(
            *(nn.Conv2d(4, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            nn.Flatten(),
        )

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self.stages(planes)


def whole_training(task_id: str, settings: dict[str, Any], seed: int) -> Work:
    torch.set_num_threads(1)
    rollout_size = settings["num_envs"] * settings["num_steps"]
    model = PPO(
        "MlpPolicy",
        make_vec_env(lambda: FourPlanes(gymnasium.make(task_id)), settings["num_envs"], seed),
        learning_rate=settings["learning_rate"],
        n_steps=settings["num_steps"],
        batch_size=rollout_size // settings["num_minibatches"],
        n_epochs=settings["update_epochs"],
        gamma=settings["gamma"],
        gae_lambda=settings["gae_lambda"],
        clip_range=settings["clip_coef"],
        clip_range_vf=settings["clip_coef"],
        ent_coef=settings["ent_coef"],
        vf_coef=settings["vf_coef"] / 2,  # it does not halve the value loss
        max_grad_norm=settings["max_grad_norm"],
        policy_kwargs={
            "features_extractor_class": Convolutions,
            "net_arch": {"pi": [256, 64], "vf": [256, 64]},
            "activation_fn": nn.ReLU,
        },
        seed=seed,
        device="cpu",
    )
    for layer in model.policy.modules():
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()  # uniform, as in the dissertation, not orthogonal
    assert sum(weight.numel() for weight in model.policy.parameters()) == 55_544

    def work() -> dict[str, Any]:
        model.learn(settings["total_timesteps"] // rollout_size * rollout_size)
        lengths = [episode["l"] for episode in model.ep_info_buffer]
        return {"steps": model.num_timesteps, "length": float(np.mean(lengths))}

    return work
