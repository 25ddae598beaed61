"""The deduplicated update against plain PPO."""

import jax
import numpy as np
import optax
import plain_ppo
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardlab.learn import update
from rewardlab.learn.advantages import advantages
from rewardlab.learn.blocks import BLOCK_ROWS, cut_into_blocks
from rewardlab.learn.network import initial_weights
from rewardlab.learn.policy import network_policy
from rewardlab.learn.update import Coefficients, Samples
from rewardlab.tasks.grid import view
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import LevelSeeds

SETTINGS = Coefficients(1e-3, 0.2, True, True, ent_coef=0.05, vf_coef=0.7, max_grad_norm=0.1)


class Case:
    """A real rollout, with old outputs far enough from the network's for both clips to act."""

    def __init__(self, task_id, num_steps, num_minibatches):
        rng = np.random.default_rng(0)
        task = load_task(task_id, {})
        self.layout = task.layout
        self.weights = initial_weights(task.layout, rng)
        self.weights["actor.2.weight"] *= 50
        environments = task.environments(rng, 16, num_steps, LevelSeeds(0, 50))
        self.rollout = rollout = environments.rollout(network_policy(task.layout, self.weights))
        self.seen, actions = rollout.seen.ravel(), rollout.actions.ravel()
        noise = rng.normal(0, 0.3, (3, len(actions))).astype(np.float32)
        self.samples = Samples(
            actions,
            np.log(rollout.outputs[self.seen, actions]) + noise[0],
            rollout.outputs[self.seen, -1] + noise[1],
            noise[2] + np.float32(0.1),
        )
        self.order = rng.permutation(len(actions))
        self.blocks = cut_into_blocks(self.seen, self.order, num_minibatches)

    def plain_gradient(self, weights, minibatch, settings):
        chosen = self.order[slice(*self.blocks.minibatch_bounds[minibatch : minibatch + 2])]
        rows = self.rollout.observations[self.seen[chosen]]
        old = Samples(*(column[chosen] for column in self.samples))
        gradient = jax.jit(jax.grad(plain_ppo.loss, has_aux=True), static_argnums=4)
        return gradient(weights, view.images(rows), rows[:, view.SIZE**2], old, settings)


@pytest.mark.parametrize(
    ("task_id", "num_steps", "settings"),
    [
        ("MiniGrid-DoorKey-8x8-v0", 100, SETTINGS),  # blocks that fill up with observations
        ("EnergyBoxesHard", 500, SETTINGS),  # and with samples
        ("MiniGrid-DoorKey-8x8-v0", 100, SETTINGS._replace(clip_vloss=False, norm_adv=False)),
    ],
)
def test_gradient_equals_plain_ppo(task_id, num_steps, settings):
    case = Case(task_id, num_steps, num_minibatches=3)
    assert np.diff(case.blocks.first_block).min() > 1

    @jax.jit
    def ours(weights, observations, samples, blocks, minibatch):
        in_order = update.sorted_samples(samples, blocks, settings.norm_adv)
        return update.minibatch_gradient(
            case.layout, weights, observations, in_order, blocks, minibatch, settings
        )

    for minibatch in range(3):
        arrays = (case.weights, case.rollout.observations, case.samples, case.blocks)
        gradient, kl = ours(*arrays, minibatch)
        expected, expected_kl = case.plain_gradient(case.weights, minibatch, settings)
        assert float(kl) == pytest.approx(float(expected_kl), rel=1e-4)
        for name, array in expected.items():
            assert np.abs(array).max() > 0
            np.testing.assert_allclose(gradient[name], array, atol=2e-5 * np.abs(array).max())


def test_an_epoch_equals_plain_adam_steps():
    case = Case("MiniGrid-DoorKey-8x8-v0", 64, num_minibatches=4)
    optimiser = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(1e-3, eps=1e-5))
    expected, state = case.weights, optimiser.init(case.weights)
    for minibatch in range(4):
        gradient, _ = case.plain_gradient(expected, minibatch, SETTINGS)
        step, state = optimiser.update(gradient, state)
        expected = optax.apply_updates(expected, step)
    moments = update.initial_moments(case.weights)
    arrays = (case.rollout.observations, case.samples, case.blocks)
    weights, _, _ = update.train_epoch(case.layout, case.weights, moments, *arrays, SETTINGS)
    for name, array in expected.items():
        assert np.abs(array - case.weights[name]).max() > 1e-4
        np.testing.assert_allclose(weights[name], array, atol=5e-6)


def test_the_rollouts_cached_outputs_are_the_plain_networks():
    case = Case("MiniGrid-KeyCorridorS3R2-v0", 100, num_minibatches=1)
    rows = case.rollout.observations
    logs, values = plain_ppo.network(case.weights, view.images(rows), rows[:, view.SIZE**2])
    expected = np.column_stack([np.exp(logs), values])
    np.testing.assert_allclose(case.rollout.outputs, expected, atol=1e-5)
    taken = np.bincount(case.samples.actions, minlength=7) / len(case.seen)
    np.testing.assert_allclose(taken, expected[case.seen, :7].mean(axis=0), atol=0.04)


def test_the_network_starts_as_the_dissertations_does():
    weights = initial_weights(load_task("EnergyBoxes", {}).layout, np.random.default_rng(0))
    assert sum(array.size for array in weights.values()) == 55_544
    for name, gain in {
        "actor.0": 2**0.5,
        "critic.1": 2**0.5,
        "actor.2": 0.01,
        "critic.2": 1,
    }.items():
        singular_values = np.linalg.svd(weights[f"{name}.weight"], compute_uv=False)
        np.testing.assert_allclose(singular_values, gain, rtol=1e-5)
        assert not weights[f"{name}.bias"].any()
    assert np.abs(weights["conv1.weight"]).max() == pytest.approx(1 / 6, rel=0.02)
    assert np.abs(weights["conv2.weight"]).max() == pytest.approx(1 / 12, rel=0.02)


@given(st.integers(16, 6000), st.integers(1, 3000), st.integers(1, 8))
def test_blocks_hold_each_sample_once_at_its_own_observation(count, distinct, num_minibatches):
    rng = np.random.default_rng(count)
    seen, order = rng.integers(distinct, size=count, dtype=np.int32), rng.permutation(count)
    blocks = cut_into_blocks(seen, order, num_minibatches)
    for minibatch in range(num_minibatches):
        start, stop = blocks.minibatch_bounds[minibatch : minibatch + 2]
        found, rows_used = [], 0
        numbers = range(*blocks.first_block[minibatch : minibatch + 2])
        for block in numbers:
            span = slice(*blocks.block_bounds[block : block + 2])
            samples, rows = blocks.samples[span], blocks.rows[span]
            assert len(samples) <= len(blocks.offsets) and rows.max() < BLOCK_ROWS
            np.testing.assert_array_equal(blocks.observations[block, rows], seen[samples])
            found += samples.tolist()
            rows_used += rows.max() + 1
        assert sorted(found) == sorted(order[start:stop])
        # Only a block that is full of samples can split an observation with the next.
        assert rows_used <= len(set(seen[found])) + len(found) // len(blocks.offsets)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_advantages_are_the_weighted_sums_of_their_definition(seed, gae_lambda):
    rng = np.random.default_rng(seed)
    rewards, values, next_values, discounts = rng.random((4, 2, 12))
    ended = rng.random((2, 12)) < 0.3
    errors = rewards + discounts * next_values - values
    found = advantages(rewards, values, next_values, discounts, ended, gae_lambda)
    for env, start in np.ndindex(2, 12):
        expected, weight = 0, 1
        for step in range(start, 12):
            expected += weight * errors[env, step]
            if ended[env, step]:
                break
            weight *= gae_lambda * discounts[env, step]
        assert found[env, start] == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"agent_view_size": 5}, {"agent_view_size": 9}, {"fully_obs": True}]
)
def test_other_views_pass_plain_convolutions(options):
    task = load_task("MiniGrid-Unlock-v0", options)
    layout, rng = task.layout, np.random.default_rng(0)
    weights = initial_weights(layout, rng)
    rollout = task.environments(rng, 4, 8, LevelSeeds(0, 9)).rollout(
        network_policy(layout, weights)
    )
    rows = rollout.observations
    images = view.images(rows, np, layout.shape, layout.whole_grid)
    logs, values = plain_ppo.network(weights, images, rows[:, layout.num_cells])
    np.testing.assert_allclose(rollout.outputs, np.column_stack([np.exp(logs), values]), atol=1e-5)
