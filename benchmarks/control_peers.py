"""Rejax and SBX as contenders. They need an environment of their own: see `adapter.py`."""

import time
from typing import Any

from harness import Work

_EPISODES = 10


def _rejax(task_id: str, settings: dict[str, Any], steps: int, steps_between: int) -> Any:
    from rejax import PPO

    return PPO.create(
        env=task_id,
        total_timesteps=steps,
        eval_freq=steps_between,
        skip_initial_evaluation=True,
        num_epochs=settings["update_epochs"],
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "relu"},
        normalize_observations=True,
        normalize_rewards=True,
        **{
            key: settings[key]
            for key in (
                *("num_envs", "num_steps", "num_minibatches", "learning_rate"),
                *("ent_coef", "max_grad_norm"),
            )
        },
    )


def rejax_training(task_id: str, settings: dict[str, Any], steps: int, seed: int) -> Work:
    """It is not evaluated. Compiling is start-up."""
    import jax

    learner = _rejax(task_id, settings, steps, steps).replace(eval_callback=lambda *_: 0.0)
    key = jax.random.PRNGKey(seed)
    compiled = jax.jit(learner.train).lower(key).compile()
    return lambda: {"steps": steps} if jax.block_until_ready(compiled(key)) else {}


def rejax_solving(
    task_id: str, settings: dict[str, Any], steps: int, goal: float, seed: int
) -> Work:
    """It cannot stop early, so its time is the share of the run before it first passed."""
    import jax
    from rejax.evaluate import evaluate

    def returns(learner: Any, state: Any, key: Any) -> Any:
        limit = learner.env_params.max_steps_in_episode
        played = evaluate(
            learner.make_act(state), key, learner.env, learner.env_params, _EPISODES, limit
        )
        return played[1].mean()

    between = 4 * settings["num_envs"] * settings["num_steps"]
    learner = _rejax(task_id, settings, steps, between).replace(eval_callback=returns)
    key = jax.random.PRNGKey(seed)
    compiled = jax.jit(learner.train).lower(key).compile()

    def work() -> dict[str, Any]:
        began, curve = time.perf_counter(), compiled(key)[1].tolist()
        passed = next((at for at, each in enumerate(curve, 1) if each >= goal), None)
        share = (passed or len(curve)) / len(curve)
        return {"seconds": share * (time.perf_counter() - began), "solved": bool(passed)}

    return work


def sbx_solving(task_id: str, settings: dict[str, Any], steps: int, goal: float, seed: int) -> Work:
    """The clock stops for its evaluations."""
    from sbx import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    rollout = settings["num_envs"] * settings["num_steps"]
    env = VecNormalize(make_vec_env(task_id, settings["num_envs"], seed))
    judged = VecNormalize(make_vec_env(task_id, _EPISODES, 10**6), training=False)
    judged.obs_rms = env.obs_rms
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=settings["num_steps"],
        batch_size=rollout // settings["num_minibatches"],
        n_epochs=settings["update_epochs"],
        learning_rate=settings["learning_rate"],
        seed=seed,
    )

    def work() -> dict[str, Any]:
        seconds = 0.0
        while model.num_timesteps < steps:
            began = time.perf_counter()
            model.learn(4 * rollout, reset_num_timesteps=False)
            seconds += time.perf_counter() - began
            if evaluate_policy(model, judged, _EPISODES, deterministic=False)[0] >= goal:
                return {"seconds": seconds, "solved": True}
        return {"seconds": seconds, "solved": False}

    return work
