"""One timed training, by rewardlab or Stable-Baselines3. `training.py` starts this file.

Libraries are imported inside the functions, because importing is part of start-up.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

# Getting ready returns the training, which returns its steps and its final mean episode length.
Training = Callable[[], tuple[int, float]]


def rewardlab(task_id: str, settings: dict[str, Any], seed: int) -> Training:
    from rewardlab.learn.episodes import Problem
    from rewardlab.learn.ppo import Trainer, train
    from rewardlab.learn.settings import Evaluations, Learner
    from rewardlab.rewards.formula import parse_formula
    from rewardlab.tasks.loading import load_task

    def problem() -> Problem:
        task = load_task(task_id, {})
        return Problem(task, parse_formula("native", task, {}), parse_formula("success", task, {}))

    learner = Learner.checked(settings)
    # Compiles everything. Its task is thrown away, so the timed run builds all its own levels.
    Trainer(problem(), learner, seed).update()

    def training() -> tuple[int, float]:
        result = train(problem(), learner, Evaluations(), seed)
        return learner.steps, result.evaluations[learner.steps].length

    return training


def stable_baselines(task_id: str, settings: dict[str, Any], seed: int) -> Training:
    import gymnasium
    import minigrid  # noqa: F401
    import numpy as np
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    torch.set_num_threads(1)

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

    def training() -> tuple[int, float]:
        model.learn(settings["total_timesteps"] // rollout_size * rollout_size)
        lengths = [episode["l"] for episode in model.ep_info_buffer]
        return model.num_timesteps, float(np.mean(lengths))

    return training


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    began = time.perf_counter()
    training = {"rewardlab": rewardlab, "sb3": stable_baselines}[name](*arguments)
    ready = time.perf_counter()
    steps, length = training()
    seconds = time.perf_counter() - ready
    print(json.dumps([ready - began, seconds, steps, length]))
