"""Random steps of DoorKey-8x8 with the 7x7 view, in 32 environments on one core. Nothing learns.

Needs Linux and the `bench` extra. Run nothing else meanwhile.
"""

from collections.abc import Callable
from statistics import median
from typing import Any

from harness import Work, keep_to_one_core, measure

NUM_ENVS, NUM_STEPS = 32, 1024


def _repeated(rollout: Callable[[], Any], times: int) -> Work:
    rollout()

    def work() -> dict[str, Any]:
        for _ in range(times):
            rollout()
        return {"steps": times * NUM_ENVS * NUM_STEPS}

    return work


def rewardlab(is_built: bool) -> Work:
    """The learner's own rollouts, which also hash each view and record the facts."""
    import numpy as np

    from rewardlab.learn.ppo.config import PPOConfig
    from rewardlab.tasks.grid.levels import build_wanted
    from rewardlab.tasks.loading import load_task

    task = load_task("MiniGrid-DoorKey-8x8-v0", {}).for_reading(["native"])
    envs = task.environments(np.random.default_rng(0), NUM_ENVS, NUM_STEPS, PPOConfig().levels)
    if is_built:
        build_wanted(envs.world.pool, np.arange(PPOConfig().level_pool), task.draw_level)
    return _repeated(lambda: envs.rollout(task.random_policy), 60)


def _in_jax(reset: Callable[..., Any], step: Callable[..., Any], num_actions: int) -> Work:
    import jax

    def advance(timesteps: Any, actions: jax.Array) -> tuple[Any, jax.Array]:
        timesteps = jax.vmap(step)(timesteps, actions)
        return timesteps, timesteps.observation

    @jax.jit
    def rollout(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, NUM_ENVS + 1)
        actions = jax.random.randint(keys[0], (NUM_STEPS, NUM_ENVS), 0, num_actions)
        return jax.lax.scan(advance, jax.vmap(reset)(keys[1:]), actions)[1]

    return _repeated(lambda: rollout(jax.random.key(0)).block_until_ready(), 15)


def xland(resets: bool) -> Work:
    """Batched, its automatic reset builds a level at every step, so it is also timed without."""
    from functools import partial

    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make("MiniGrid-DoorKey-8x8")
    env = GymAutoResetWrapper(env) if resets else env
    return _in_jax(partial(env.reset, params), partial(env.step, params), env.num_actions(params))


def navix() -> Work:
    import navix

    view = navix.observations.symbolic_first_person
    env = navix.make("Navix-DoorKey-Random-8x8-v0", observation_fn=view, max_steps=640)
    return _in_jax(env.reset, env.step, len(env.action_set))


CONTENDERS = {
    "rewardlab": ("rewardlab", True),
    "rewardlab, building levels": ("rewardlab", False),
    "XLand-MiniGrid": ("xland", True),
    "XLand-MiniGrid, never reset": ("xland", False),
    "NAVIX": ("navix",),
}

if __name__ == "__main__":
    keep_to_one_core()
    rates: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _ in range(3):
        for name, (function, *arguments) in CONTENDERS.items():
            run = measure(f"simulation:{function}", *arguments)
            rates[name].append(run["steps"] / run["seconds"])
    for name, found in rates.items():
        ratio = median(rates["rewardlab"]) / median(found)
        print(f"{name:28} {median(found):11,.0f} steps/s; ours is {ratio:.1f} times that")
