"""Both devices' updates against plain PPO."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import plain_ppo

from rewardlab.core.random_streams import new_streams
from rewardlab.learn.ppo.advantages import advantages
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.learn.ppo.cpu.minibatches import group, new_minibatch
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.update import Updater
from rewardlab.learn.ppo.experience import Coefficients, Experience, minibatch_bounds
from rewardlab.learn.ppo.gpu.network import forward
from rewardlab.learn.ppo.gpu.update import BatchedUpdater
from rewardlab.learn.ppo.networks import initial_weights
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

SETTINGS = Coefficients(1e-3, 0.2, True, True, ent_coef=0.05, vf_coef=0.7, max_grad_norm=0.1)
NETWORKS = ("sparse", "dissertation")
TABLE = "state,action,next_state\n" + "".join(
    f"s{state},a{action},s{(3 * state + action) % 40}\n"
    for state in range(40)
    for action in range(2 + state % 19)
)
TASKS = {
    "view": ("MiniGrid-DoorKey-8x8-v0", {}),
    "repeats": ("EnergyBoxesHard", {}),
    "mission": ("MiniGrid-PutNear-6x6-N2-v1", {}),
    "view of 3": ("MiniGrid-Unlock-v0", {"agent_view_size": 3}),
    "view of 5": ("MiniGrid-Unlock-v0", {"agent_view_size": 5}),
    "view of 9": ("MiniGrid-KeyCorridorS3R2-v0", {"agent_view_size": 9}),
    "whole grid": ("MiniGrid-Unlock-v0", {"fully_obs": True}),
    "image and text": ("MiniGrid-Fetch-5x5-N2-v0", {"compiled": False}),
    "table": ("t.csv", {"max_steps": 30}, TABLE),
    "numbers": ("CartPole-v1", {}),
    "continuous": ("Pendulum-v1", {}),
    "view and stages": ("MiniGrid-Unlock-v0", {}),
    "table and stages": ("t.csv", {"max_steps": 30}, TABLE),
    "numbers and stages": ("CartPole-v1", {}),
}
STAGES = "times(action == 1, 5) + once(t == 3)"
plain_gradient = jax.jit(jax.grad(plain_ppo.loss, has_aux=True), static_argnums=5)


class Case:
    """A real rollout, with old outputs far enough from the network's for both clips to act."""

    def __init__(self, kind, name, coefficients=SETTINGS, seed=0, **settings):
        rng, task = np.random.default_rng(seed), load_task(*TASKS[kind])
        if "stages" in kind:
            task = observing(task, parse_formula(STAGES, task, {}), 0.99)
        sizes = {"num_envs": 11, "num_steps": 47, "num_minibatches": 2, "update_epochs": 2}
        self.settings = settings = PPOConfig(network=name, **sizes | {"target_kl": 1e9} | settings)
        self.layout = layout = task.layout
        self.weights = {
            name: array + rng.normal(0, 0.03, array.shape).astype(np.float32)
            for name, array in initial_weights(layout, name, rng).items()
        }
        self.network = Network(layout, name, self.weights)
        environments = task.environments(rng, 11, settings.num_steps, LevelSeeds(0, 50))
        self.rollout = rollout = environments.rollout(self.network)
        self.inputs = plain_ppo.inputs_of(layout, rollout.observations)
        self.outputs = np.column_stack([rollout.distributions, rollout.values])
        noise = rng.normal(0, 0.3, self.outputs.shape).astype(np.float32)
        old = self.outputs + noise
        if not layout.continuous:
            old[:, :-1] = self.outputs[:, :-1] * np.exp(noise[:, :-1])
        actions = rollout.actions.reshape(-1, *rollout.actions.shape[2:])
        estimates = rng.normal(0.1, 0.3, len(actions)).astype(np.float32)
        taken = rollout.seen.ravel(), actions, estimates
        self.experience = Experience(
            rollout.observations,
            old[:, :-1].copy(),
            old[:, -1].copy(),
            *taken,
            coefficients,
            new_streams(rng, 1),
        )

    def plain_gradient(self, weights, chosen):
        given, seen = self.experience, self.experience.seen[chosen]
        inputs = plain_ppo.Inputs(*(part[seen] for part in self.inputs))
        old = np.column_stack([given.distributions, given.values])[seen]
        samples = old, given.actions[chosen], given.advantages[chosen]
        return plain_gradient(weights, inputs, *samples, given.coefficients)

    def plain_update(self):
        optimiser = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(1e-3, eps=1e-5))
        weights, state = self.weights, optimiser.init(self.weights)
        for order in self.experience.orders(self.settings):
            for start, stop in pairwise(minibatch_bounds(self.settings)):
                gradient, kl = self.plain_gradient(weights, order[start:stop])
                step, state = jax.jit(optimiser.update)(gradient, state)
                weights = jax.tree.map(np.add, weights, step)
            if kl > self.settings.target_kl:
                break
        return weights

    def assert_gradient_is_plain(self):
        updater, parameters = Updater(self.network, self.settings), self.network.parameters
        chosen = next(self.experience.orders(self.settings))[: self.settings.rollout_size // 2]
        kl = updater.add_gradient(self.experience, *updater.read(self.experience), chosen)
        expected, expected_kl = self.plain_gradient(self.weights, chosen)
        assert kl == pytest.approx(float(expected_kl), rel=1e-4)
        for name, found in parameters.named(parameters.gradient).items():
            largest = np.abs(expected[name]).max()
            assert largest > 0
            np.testing.assert_allclose(found, expected[name], atol=3e-5 * largest, err_msg=name)
            found[...] = 0
        assert not parameters.gradient.any()  # none went to padding

    def assert_moved_to(self, expected):
        for name, found in self.network.weights().items():
            assert np.abs(expected[name] - self.weights[name]).max() > 1e-4
            np.testing.assert_allclose(found, expected[name], atol=2e-5, err_msg=name)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("kind", TASKS)
def test_outputs_and_gradient_equal_plain_ppo(kind, name):
    case = Case(kind, name)
    actor, values = jax.jit(plain_ppo.network)(case.weights, case.inputs)
    expected = np.column_stack([actor if case.layout.continuous else np.exp(actor), values])
    np.testing.assert_allclose(case.outputs, expected, atol=2e-5)
    batched = jax.jit(forward, static_argnums=(0, 1))
    actor, values = batched(case.layout, name, case.weights, case.rollout.observations)
    found = np.column_stack([actor if case.layout.continuous else np.exp(actor), values])
    np.testing.assert_allclose(found, expected, atol=2e-5)
    case.assert_gradient_is_plain()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gradient_without_value_clipping_or_normalising(name):
    Case(
        "view", name, SETTINGS._replace(clip_vloss=False, norm_adv=False)
    ).assert_gradient_is_plain()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gradient_of_more_rows_than_fit_at_a_time(name):
    case = Case("view", name)
    case.network.rows_at_a_time = 7
    case.assert_gradient_is_plain()


def test_more_distinct_patches_than_were_expected(monkeypatch):
    monkeypatch.setattr("rewardlab.learn.ppo.cpu.convolutional._FIRST_CAPACITY", 2)
    Case("view", "dissertation").assert_gradient_is_plain()


@pytest.mark.parametrize("name", NETWORKS)
def test_an_image_may_hold_any_bytes(name):
    case = Case("image and text", name)
    rows, start = case.rollout.observations[:20].copy(), 4 * case.layout.num_numbers
    rows[:, start:] = np.random.default_rng(0).choice(
        [0, 1, 3, 6, 11, 12, 255], rows[:, start:].shape
    )
    _, expected = plain_ppo.network(case.weights, plain_ppo.inputs_of(case.layout, rows))
    np.testing.assert_allclose(case.network(rows, None).values, expected, rtol=1e-3)
    np.testing.assert_allclose(forward(case.layout, name, case.weights, rows)[1], expected, 1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_an_answer_does_not_depend_on_what_else_is_asked(name):
    case = Case("view", name)
    rows, rng = case.rollout.observations, np.random.default_rng(0)
    for count in (1, 3, 65, 2500):
        chosen = rng.integers(len(rows), size=count)
        np.testing.assert_array_equal(
            np.column_stack(case.network(rows[chosen], None)[:2]), case.outputs[chosen]
        )


def test_actions_follow_the_policy():
    case = Case("view", "sparse", num_steps=400)
    seen, actions = case.experience.seen, case.experience.actions
    expected = case.outputs[seen, :7].mean(axis=0)
    np.testing.assert_allclose(np.bincount(actions) / len(seen), expected, atol=0.02)


UPDATES = [
    ("view", "sparse"),
    ("view", "dissertation"),
    ("table", "sparse"),
    ("continuous", "sparse"),
]


@pytest.mark.parametrize(("kind", "name"), UPDATES)
def test_an_update_equals_plain_adam_steps_on_both_devices(kind, name):
    alone, *together = (Case(kind, name, seed=seed) for seed in (0, 0, 1))
    expected = [case.plain_update() for case in together]
    Updater(alone.network, alone.settings)(alone.experience)
    alone.assert_moved_to(expected[0])
    update = BatchedUpdater({0: together[0].network, 5: together[1].network}, alone.settings, "cpu")
    update({0: together[0].experience, 5: together[1].experience})
    for case, weights in zip(together, expected, strict=True):
        case.assert_moved_to(weights)


def test_in_a_batch_each_seed_stops_at_its_own_kl():
    stopping, going = (Case("view", "sparse", target_kl=0.03) for _ in range(2))
    going.experience = replace(
        going.experience, distributions=going.rollout.distributions, values=going.rollout.values
    )
    expected = stopping.plain_update(), going.plain_update()
    for case, weights, stops in zip((stopping, going), expected, (True, False), strict=True):
        case.settings = case.settings.model_copy(update={"update_epochs": 1})
        assert np.array_equal(case.plain_update()["input.bias"], weights["input.bias"]) == stops
    settings = going.settings.model_copy(update={"update_epochs": 2})
    update = BatchedUpdater({0: stopping.network, 1: going.network}, settings, "cpu")
    update({0: stopping.experience, 1: going.experience})
    stopping.assert_moved_to(expected[0])
    going.assert_moved_to(expected[1])


def test_every_order_of_the_samples_is_as_likely():
    experience = replace(Case("repeats", "sparse").experience, seen=np.zeros(3))
    rng, settings = np.random.default_rng(0), PPOConfig(update_epochs=1)
    shuffled = (replace(experience, shuffling=new_streams(rng, 1)) for _ in range(6000))
    counts = Counter(tuple(next(each.orders(settings))) for each in shuffled)
    assert len(counts) == 6
    assert list(counts.values()) == pytest.approx([1000] * 6, abs=100)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_a_minibatch_holds_each_sample_once_at_its_own_observation(size, distinct):
    rng = np.random.default_rng(size)
    seen, minibatch = rng.integers(distinct, size=3000, dtype=np.uint32), new_minibatch(size, 3000)
    for _ in range(2):
        chosen = rng.permutation(3000).astype(np.uint32)[:size]
        count = group(chosen, seen, minibatch)
        assert minibatch.rows[:count].tolist() == list(dict.fromkeys(seen[chosen].tolist()))
        assert sorted(minibatch.samples) == sorted(chosen)
        rows = np.repeat(minibatch.rows[:count], np.diff(minibatch.bounds[: count + 1]))
        np.testing.assert_array_equal(seen[minibatch.samples], rows)


def test_the_network_starts_as_the_dissertations_does():
    weights = initial_weights(
        load_task("EnergyBoxes", {}).layout, "dissertation", np.random.default_rng(0)
    )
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
