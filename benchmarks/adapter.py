"""What the adapter and the wrappers cost, each beside its peer on one core.

Give it the Python of another environment, which has `rejax==0.1.3 gymnax==0.0.9 sbx-rl`, to run
those peers too.
"""

import sys
import time
from statistics import median
from typing import Any

import gymnasium
import numpy as np
import ours
from harness import Work, keep_to_one_core, measure

import rewardlab
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.cpu.update import Updater
from rewardlab.learn.trainer import train
from rewardlab.tasks.loading import load_task

GOALS = {"CartPole-v1": 475, "Pendulum-v1": -200}
STEPS = 303_104
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
THREE_TERMS = "success + 0.1 * once(picked_up) + 0.05 * potential(-distance)"
HALL = "tests/environments/cooling.py:Cooling"


def training(task_id: str, options: dict[str, Any], reward: str, steps: int) -> Work:
    """Time a whole run, its evaluations, and the environment's own `step` in training."""
    train(ours.trainer(task_id, {"total_timesteps": 1}, 0, reward, options))

    def work() -> dict[str, Any]:
        run, evaluating = ours.trainer(task_id, {"total_timesteps": steps}, 1, reward, options), []
        evaluate, began = run.evaluate, time.perf_counter()

        def timed(**arguments: Any) -> Any:
            start, score = time.perf_counter(), evaluate(**arguments)
            evaluating.append(time.perf_counter() - start)
            return score

        run.evaluate = timed
        train(run)
        seconds = time.perf_counter() - began
        own = 0.0 if run.problem.task.compiled else step_time(run.problem.task.factory(), 200)
        return {"seconds": seconds, "evaluating": sum(evaluating), "steps": run.steps, "own": own}

    return work


def solving(task_id: str, goal: float, seed: int) -> Work:
    """Evaluate ten episodes after every fourth update, as the peers do."""

    def work() -> dict[str, Any]:
        run = ours.trainer(task_id, {"total_timesteps": STEPS}, seed)
        update = Updater(run.network, run.config)
        for number, experience in enumerate(run.experiences(), 1):
            update(experience)
            if number % 4 == 0 and run.evaluate(count=10).intent >= goal:
                return {"solved": True}
        return {"solved": False}

    return work


def step_time(env: Any, longest: int, steps: int = 5000) -> float:
    """Return the best mean time of a random step, of five rounds and without resets."""
    env.action_space.seed(0)
    actions, rounds = [env.action_space.sample() for _ in range(steps)], []
    actions = [each.item() if np.ndim(each) == 0 else each for each in actions]
    for _ in range(5):
        left, seconds = iter(actions), 0.0
        while left.__length_hint__():
            env.reset(seed=left.__length_hint__())
            began = time.perf_counter()
            for _, action in zip(range(longest), left, strict=False):
                if any(env.step(action)[2:4]):
                    break
            seconds += time.perf_counter() - began
        rounds.append(seconds / steps)
    return min(rounds)


def wrappers() -> None:
    real, made = (
        step_time(e, 640) for e in (gymnasium.make(DOOR_KEY), rewardlab.make(DOOR_KEY, THREE_TERMS))
    )
    print(f"make: {1e6 * made:.1f} us, the real {1e6 * real:.1f}: {real / made:.2f} times")
    for name, formula in (
        (DOOR_KEY, THREE_TERMS),
        ("CartPole-v1", "native - 0.1 * abs(obs_0) + potential(-abs(obs_2))"),
        ("Pendulum-v1", "native - 0.1 * (action - prev(action)) ** 2"),
    ):
        bare, paid = (
            step_time(e, 200)
            for e in (gymnasium.make(name), rewardlab.Reward(gymnasium.make(name), formula))
        )
        print(f"Reward, {name}: adds {1e6 * (paid - bare):.1f} us to {1e6 * bare:.1f}")


def costs() -> None:
    for name, options, reward, steps in (
        (HALL, {"max_steps": 200}, "-fan_kw - over - 200 * tripped", 300_000),
        ("Pendulum-v1", {"compiled": False}, "native", 200_000),
        ("CartPole-v1", {}, "native", 100_000),
        ("CartPole-v1", {}, "native", 1_000_000),
        (DOOR_KEY, {}, "native", 1_000_000),
    ):
        run = measure("adapter:training", name, options, reward, steps)
        step, own = (run["seconds"] - run["evaluating"]) / run["steps"], run["own"]
        beyond = (
            "" if "CartPole" in name or not own else f", {1e6 * (step - own):.1f} beyond its own"
        )
        share = run["evaluating"] / run["seconds"]
        print(f"{name}, {steps:,}: {1e6 * step:.1f} us a step{beyond}; evaluating {share:.0%}")


def beside_peers(python: str) -> None:
    for name, goal in GOALS.items():
        settings = PPOConfig.for_task(load_task(name, {}), {}).model_dump()
        own = measure("adapter:training", name, {}, "native", STEPS)
        peer = measure("control_peers:rejax_training", name, settings, STEPS, 1, python=python)
        print(
            f"{name}: {own['seconds']:.2f} s, Rejax {peer['seconds']:.2f} unevaluated: "
            f"{peer['seconds'] / own['seconds']:.2f} times; "
            f"start-up {own['start_up']:.1f} and {peer['start_up']:.1f} s",
            flush=True,
        )
        given = name, settings, STEPS, goal
        for who, runs in {
            "rewardlab": [measure("adapter:solving", name, goal, seed) for seed in (1, 2, 3)],
            "Rejax": [
                measure("control_peers:rejax_solving", *given, seed, python=python)
                for seed in (1, 2, 3)
            ],
            "SBX": [measure("control_peers:sbx_solving", *given, 1, python=python)],
        }.items():
            times = [each["start_up"] + each["seconds"] for each in runs]
            listed = (
                f"{t:.1f}{'' if each['solved'] else ' unsolved'}"
                for t, each in zip(times, runs, strict=True)
            )
            print(
                f"  {who} to {goal}, with start-up: median {median(times):.1f} s;",
                *listed,
                flush=True,
            )


if __name__ == "__main__":
    keep_to_one_core()
    wrappers()
    costs()
    if sys.argv[1:]:
        beside_peers(sys.argv[1])
