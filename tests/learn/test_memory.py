"""The recurrent agent."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from oracles import plain_ppo

import rewardlab
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.cpu.recurrent import new_network, new_updater
from rewardlab.learn.ppo.experience import experience_of
from rewardlab.learn.ppo.networks import initial_weights
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

TASKS = {
    "view": ("MiniGrid-MemoryS7-v0", {"max_steps": 20}),
    "table": ("OfficeWorld", {"max_steps": 20}),
    "continuous": ("Pendulum-v1", {"max_steps": 20}),
}


@pytest.mark.parametrize("name", ["sparse", "dissertation"])
@pytest.mark.parametrize("kind", TASKS)
def test_outputs_and_gradient_equal_automatic_differentiation(kind, name):
    rng, task = np.random.default_rng(0), load_task(*TASKS[kind])
    config = PPOConfig(network=name, memory=True, num_envs=5, num_steps=33, num_minibatches=2)
    weights = initial_weights(task.layout, name, rng, memory=True)
    weights = {k: v + rng.normal(0, 0.03, v.shape).astype(np.float32) for k, v in weights.items()}
    network = new_network(task.layout, name, weights)
    network.rows_at_a_time = 24  # so that the encoder takes a minibatch in parts
    environments = task.environments(rng, 5, 33, LevelSeeds(0, 50))
    environments.rollout(network)  # the next one begins with states that are not 0
    rollout = environments.rollout(network)
    rewards, context = rng.normal(size=(5, 33)), RewardContext(0.9, "bootstrap")
    experience = experience_of(rollout, rewards, context, config, rng)
    chosen = next(experience.orders(config))[:82]  # it ends within an environment's steps
    seen = experience.seen[chosen]

    begins = (chosen % 33 == 0) | rollout.batch.ended.ravel()[chosen.astype(int) - 1]
    starts = np.where(begins[:, None], rollout.states[seen], np.nan)
    assert starts[0].any() and (starts == 0).all(axis=1).any()
    inputs = plain_ppo.inputs_of(task.layout, rollout.observations[seen])
    actor, values = plain_ppo.network(weights, inputs, starts)
    old = np.column_stack([rollout.distributions, rollout.values])
    expected = np.column_stack([actor if task.layout.continuous else np.exp(actor), values])
    np.testing.assert_allclose(old[seen], expected, atol=3e-5)

    old *= np.exp(rng.normal(0, 0.2, old.shape)).astype(np.float32)
    experience = replace(experience, distributions=old[:, :-1].copy(), values=old[:, -1].copy())
    updater, parameters = new_updater(network, config), network.parameters
    updater.add_gradient(experience, *updater.read(experience), chosen)
    samples = old[seen], experience.actions[chosen], experience.advantages[chosen]
    gradient = jax.jit(jax.grad(plain_ppo.loss, has_aux=True), static_argnums=5)
    expected, _ = gradient(weights, inputs, *samples, experience.coefficients, starts)
    for key, found in parameters.named(parameters.gradient).items():
        largest = np.abs(expected[key]).max()
        assert largest > 0
        np.testing.assert_allclose(found, expected[key], atol=1e-4 * largest, err_msg=key)


def test_memory_solves_what_the_report_says_needs_it(environments, command):
    study = {"task": "tmaze.py:TMaze", "intent": "success", "seeds": 1, "steps": 40_000}
    study |= {"designs": {"sparse": "success"}, "learner": {"memory": [False, True]}}
    results = rewardlab.run(study | {"evaluations": {"episodes": 50, "count": 2}}, progress=False)
    without, with_memory = results.to_json()["results"]
    assert (without["seeds_solved"], with_memory["seeds_solved"]) == (0, 1)
    assert without["diagnosis"]["fault"] == "memory"
    assert "memory = true" in results.report.read_text()
    agent = results.folder / results.outcomes[1].run.folder / "agent.safetensors"
    scores = rewardlab.evaluate(checkpoint=agent, run_code=True, num_episodes=40)
    assert scores["greedy"]["success"] == 1
    status, out, _ = command("play", "--checkpoint", str(agent), "--run-code", "--greedy")
    assert status == 0 and "success" in out


def test_a_gpu_is_refused(write):
    study = {
        "task": "OfficeWorld",
        "intent": "x",
        "designs": {"a": "x"},
        "learner": {"memory": True},
    }
    with pytest.raises(rewardlab.InputError, match=r"memory = true, .* use device cpu"):
        rewardlab.run(study, device="gpu")
