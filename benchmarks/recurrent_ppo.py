"""sb3-contrib's RecurrentPPO, with our rollout, our epochs and layers of our size."""

from typing import Any

import gymnasium
import torch
from harness import Work
from minigrid.wrappers import ImgObsWrapper
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env


def whole_training(task_id: str, settings: dict[str, Any], seed: int) -> Work:
    torch.set_num_threads(1)

    def flat() -> gymnasium.Env:
        return gymnasium.wrappers.FlattenObservation(ImgObsWrapper(gymnasium.make(task_id)))

    model = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(flat, 16, seed),
        learning_rate=2e-3,
        n_steps=256,
        batch_size=1024,
        n_epochs=4,
        ent_coef=0.02,
        policy_kwargs={
            "lstm_hidden_size": 64,
            "shared_lstm": True,
            "enable_critic_lstm": False,
            "net_arch": {"pi": [64], "vf": [64]},
        },
        seed=seed,
        device="cpu",
    )
    return lambda: {"steps": model.learn(settings["total_timesteps"]).num_timesteps}
