"""Stable-Baselines3 PPO with the RL Zoo's MiniGrid settings, trained until it succeeds."""

import time
from typing import Any

import gymnasium
import numpy as np
import torch
from harness import PROMISING, Work
from minigrid.wrappers import FlatObsWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

EPISODES, MOST_FAILURES = 100, 10
_RECENT = 20
_EVALUATION_LEVELS = 2**30


def flattened(task_id: str) -> gymnasium.Env:
    env = FlatObsWrapper(gymnasium.make(task_id))
    # Rollouts are stored in the space's type. Its own uint8 would cut normalised observations to
    # whole numbers, and the peer would then learn nothing.
    env.observation_space = gymnasium.spaces.Box(0, 255, env.observation_space.shape, np.float32)
    return env


class UntilSolved(BaseCallback):
    """Its clock stands still during evaluations."""

    def __init__(self, task_id: str, most_seconds: float) -> None:
        super().__init__()
        self.envs = [flattened(task_id) for _ in range(EPISODES)]
        self.most_seconds, self.seconds, self.solved = most_seconds, 0.0, False

    def _on_training_start(self) -> None:
        self.resumed = time.perf_counter()

    def _on_rollout_start(self) -> None:
        self.seconds += time.perf_counter() - self.resumed
        recent = [episode["r"] > 0 for episode in self.model.ep_info_buffer][-_RECENT:]
        self.solved = sum(recent) >= PROMISING * _RECENT and self.passes()
        self.resumed = time.perf_counter()

    def _on_step(self) -> bool:
        return not self.solved and self.seconds < self.most_seconds

    def passes(self) -> bool:
        playing = {
            env: env.reset(seed=_EVALUATION_LEVELS + index)[0]
            for index, env in enumerate(self.envs)
        }
        failures = 0
        while playing and failures <= MOST_FAILURES:
            observations = self.training_env.normalize_obs(np.stack(list(playing.values())))
            for env, action in zip(list(playing), self.model.predict(observations)[0], strict=True):
                playing[env], reward, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    failures += reward <= 0
                    del playing[env]
        return failures <= MOST_FAILURES


def until_solved(task_id: str, seed: int, most_seconds: float) -> Work:
    torch.set_num_threads(1)
    envs = make_vec_env(lambda: flattened(task_id), 8, seed)
    # The entry `minigrid-defaults` of rl_zoo3 2.9.2. What it leaves out is PPO's default.
    model = PPO(
        "MlpPolicy",
        VecNormalize(envs, gamma=0.99),
        n_steps=128,
        batch_size=64,
        n_epochs=10,
        learning_rate=2.5e-4,
        ent_coef=0.0,
        seed=seed,
        device="cpu",
    )
    watch = UntilSolved(task_id, most_seconds)

    def work() -> dict[str, Any]:
        model.learn(10**9, watch)
        steps = model.num_timesteps - model.n_envs
        return {"seconds": watch.seconds, "steps": steps, "solved": bool(watch.solved)}

    return work
