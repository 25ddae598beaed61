import random
from types import SimpleNamespace

import numpy as np
import pytest

import rewardlab
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task

SMALL = {"num_envs": 8, "num_steps": 32, "num_minibatches": 4}
RAW = SMALL | {"norm_reward": False}  # so that the critic's output is a return
ONE_STATE = "state,action,next_state\ns,stay,s\n"


def problem(task, reward, intent="1"):
    return Problem(task, parse_formula(reward, task, {}), parse_formula(intent, task, {}))


def table(text, max_steps):
    return load_task("t.csv", {"max_steps": max_steps}, text)


def fit(problem, seed=1, **settings):
    trainer = Trainer(problem, PPOConfig.from_preset(settings), EvaluationConfig(count=2), seed)
    return SimpleNamespace(**train(trainer)._asdict(), weights=trainer.network.weights())


def outputs_at_start(task, weights):
    environments = task.environments(np.random.default_rng(0), 1, 1, FRESH_LEVELS)
    name = "sparse" if "input.weight" in weights else "dissertation"
    rollout = environments.rollout(Network(task.layout, name, weights))
    return [*rollout.distributions[0], rollout.values[0]]


def test_a_timeout_is_not_learnt_as_death():
    task = table(ONE_STATE, max_steps=10)
    training = fit(problem(task, "1"), total_timesteps=100_000, **RAW)
    assert outputs_at_start(task, training.weights)[-1] == pytest.approx(100, abs=1)


@pytest.mark.parametrize("settings", [{"time_limit": "deadline"}, {"preset": "dissertation"}])
def test_under_a_deadline_the_critic_learns_the_return_up_to_it(settings):
    task = table(ONE_STATE, max_steps=8)
    training = fit(problem(task, "1"), total_timesteps=40_000, gae_lambda=1, **RAW, **settings)
    returns = [(1 - 0.99**left) / 0.01 for left in range(1, 9)]
    value = outputs_at_start(task, training.weights)[-1]
    assert value == pytest.approx(np.mean(returns), abs=0.3)


def test_the_discount_follows_the_duration():
    task = table("state,action,next_state,duration\ns,stay,s,3\n", max_steps=20)
    training = fit(problem(task, "1"), total_timesteps=30_000, gamma=0.9, **RAW)
    assert outputs_at_start(task, training.weights)[-1] == pytest.approx(1 / (1 - 0.9**3), abs=0.05)
    assert training.evaluations[0].length == 6


@pytest.mark.parametrize(("gamma", "waits"), [(0.3, 0), (0.9, 1)])
def test_gamma_decides_between_now_and_later(gamma, waits):
    rows = "a,now,,1,1\na,wait,b,0,0\nb,take,,1,2\n"
    task = table("state,action,next_state,done,pay\n" + rows, max_steps=10)
    training = fit(problem(task, "pay"), total_timesteps=10_000, gamma=gamma, **SMALL)
    _, wait, take, _ = outputs_at_start(task, training.weights)
    assert (wait, take) == (pytest.approx(waits, abs=0.05), 0)


def test_no_step_is_spent_on_a_reset():
    rows = "a,go,b,0\nb,go,c,0\nc,go,,1\n"
    task = table("state,action,next_state,done\n" + rows, 10)
    scores = fit(problem(task, "1"), total_timesteps=768, **SMALL).curve.values()
    assert sum(score.episodes for score in scores) == 8 * 32
    assert {(score.length, score.return_) for score in scores} == {(3, 3)}


@pytest.mark.parametrize(
    ("settings", "episodes"), [({}, [0, 8, 0, 8]), ({"preset": "dissertation"}, [0, 0, 0, 0])]
)
def test_episodes_cross_rollouts_except_in_the_dissertation(settings, episodes):
    paid_once = problem(table(ONE_STATE, max_steps=50), "once(1)")
    curve = fit(paid_once, total_timesteps=1024, **SMALL, **settings).curve
    assert list(curve) == [256, 512, 768, 1024]
    assert [score.episodes for score in curve.values()] == episodes
    assert all(score[1:5] == (50, None, 50, 1) for score in curve.values() if score.episodes)


def test_an_abandoned_episode_leaves_nothing_behind():
    paid_once = problem(table(ONE_STATE, max_steps=20), "once(1)")
    curve = fit(paid_once, total_timesteps=768, preset="dissertation", **SMALL).curve
    assert set(curve.values()) == {(8, 20, None, 20, 1, None)}


def grid_weights(seed=1, **settings):
    task = load_task("MiniGrid-DoorKey-5x5-v0", {"max_steps": 20})
    settings = SMALL | {"total_timesteps": 768, "learning_rate": 0.003} | settings
    weights = fit(problem(task, "success + moved"), seed, **settings).weights
    return np.append(weights["actor.1.bias"][:7], weights["critic.0.bias"][:64])


def test_global_generators_are_neither_read_nor_moved():
    results = []
    for global_seed in (1, 2):
        random.seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        results.append(grid_weights())
        assert random.random() == random.Random(global_seed).random()
        assert np.random.random() == np.random.RandomState(global_seed).random()  # noqa: NPY002
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], grid_weights(seed=2))


CHANGES = {
    "preset": "dissertation",
    "network": "dissertation",
    "total_timesteps": 512,
    "learning_rate": 0.001,
    "memory": True,
    "anneal_lr": False,
    "num_envs": 4,
    "num_steps": 64,
    "gamma": 0.5,
    "gae_lambda": 0.5,
    "num_minibatches": 3,
    "update_epochs": 5,
    "clip_coef": 0.01,
    "clip_vloss": True,
    "norm_adv": False,
    "norm_reward": False,
    "ent_coef": 0.5,
    "vf_coef": 0.01,
    "max_grad_norm": 100,
    "target_kl": 1e-9,
    "time_limit": "deadline",
    "reset_each_rollout": True,
    "level_pool": "fresh",
}


def test_without_norm_obs_the_bounds_scale_an_observation():
    task = load_task("Pendulum-v1", {})
    config = PPOConfig(norm_obs=False, total_timesteps=1, **SMALL)
    network = Trainer(problem(task, "native"), config, EvaluationConfig(episodes=1), 1).network
    scaled = network.inputs(np.float32([[1, -1, 4, 0]]).view(np.uint8)).view(np.float32)
    assert (
        scaled.tolist() == [[1, -1, 0.5, 0]] and network.saved().keys() == network.weights().keys()
    )


@pytest.mark.parametrize(
    "name", [each for each in PPOConfig.model_fields if each not in ("norm_obs", "observe")]
)
def test_every_setting_changes_what_is_learnt(name):
    assert np.abs(grid_weights(**{name: CHANGES[name]}) - grid_weights()).max() > 1e-4


def test_target_kl_stops_after_the_epoch_that_passes_it():
    np.testing.assert_array_equal(grid_weights(target_kl=1e-12), grid_weights(update_epochs=1))
    np.testing.assert_array_equal(grid_weights(target_kl=1e9), grid_weights(target_kl="none"))


def test_evaluating_does_not_change_training():
    paid = problem(load_task("EnergyBoxes", {}), "ate")
    settings = PPOConfig(total_timesteps=2560, **SMALL)
    rarely, often = (train(Trainer(paid, settings, EvaluationConfig(count=n), 1)) for n in (3, 50))
    assert rarely.curve == often.curve
    assert list(rarely.evaluations) == [0, 1024, 1792, 2560]
    assert list(often.evaluations) == [0, *often.curve]


def test_default_settings_solve_door_key(write):
    study = 'task = "MiniGrid-DoorKey-5x5-v0"\nsteps = 400_000\n[designs]\nsparse = "success"'
    (outcome,) = rewardlab.run(write("study.toml", study), seeds=5, progress=False).outcomes
    assert outcome.steps[-1] <= 400_000
    assert outcome.median("success") > 0.9
    assert outcome.median("length") < 20
