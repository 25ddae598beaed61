"""Visit counts, learned bonuses and refunds."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.core.errors import InputError
from rewardlab.learn.episodes import EpisodeStats, Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.intrinsic import counts
from rewardlab.rewards.intrinsic.predictor import Layers, random_layers
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

CONTEXT = RewardContext(0.9, "deadline")
LEARNED = ("rnd()", "prediction_error()", "learning_progress()")
BONUSES = ("counts()", "episode_counts()", "counts(x)", *LEARNED)
STAY = "state,action,next_state\ns,stay,s\n"
DOOR_KEY = load_task("MiniGrid-DoorKey-5x5-v0", {"max_steps": 40})


def table(text, max_steps):
    return load_task("t.csv", {"max_steps": max_steps}, text)


class Payer:
    def __init__(self, task, text, num_envs=1, num_steps=4, seed=0):
        self.task, rng = task, np.random.default_rng(seed)
        self.envs = task.environments(rng, num_envs, num_steps, LevelSeeds(0, 50))
        formulas = (parse_formula(each, task, {}) for each in (text, "0"))
        self.stats = EpisodeStats(Problem(task, *formulas), num_envs, rng)

    def __call__(self):
        self.batch = self.envs.rollout(self.task.random_policy).with_observations(self.task.layout)
        return self.stats.add(self.batch, CONTEXT)[0]


def test_counts_worked_by_hand():
    pay = Payer(table(STAY, 3), "0.5 * counts()")
    assert pay()[0] == pytest.approx([0.5, 0.3536, 0.2887, 0.25], abs=1e-4)
    assert pay()[0, 0] == pytest.approx(0.2236, abs=1e-4)
    pay = Payer(table(STAY, 3), "0.5 * episode_counts()")
    expected = [0.5, 0.3536, 0.2887] * 3
    assert np.append(pay(), pay()) == pytest.approx(expected[:8], abs=1e-4)


def test_environments_share_a_lifetime_and_not_an_episode():
    assert Payer(table(STAY, 9), "counts() ** -2", 2, 2)() == pytest.approx(
        np.array([[1, 3], [2, 4]])
    )
    assert Payer(table(STAY, 9), "episode_counts() ** -2", 2, 2)() == pytest.approx(
        np.array([[1, 2]] * 2)
    )


@pytest.mark.parametrize(("text", "visit"), [("counts()", 5), ("episode_counts()", 1)])
def test_abandoning_episodes_forgets_them_alone(text, visit):
    pay = Payer(table(STAY, 9), text)
    pay()
    pay.stats.abandon_episodes()
    assert pay()[0, 0] == pytest.approx(visit**-0.5)


@pytest.mark.parametrize("function", ["counts", "episode_counts"])
@pytest.mark.parametrize("facts", ["", "x * -carrying, y"])
def test_counts_equal_a_plain_tally(function, facts):
    pay, tally, episodes = Payer(DOOR_KEY, f"{function}({facts})", 5, 30), Counter(), [0] * 5
    for _ in range(60):
        paid, batch = pay(), pay.batch
        for step, env in np.ndindex(30, 5):
            x, y, carrying = (batch.facts[name][env, step] for name in ("x", "y", "carrying"))
            view = batch.observed.observations[batch.observed.reached[env, step]].tobytes()
            key = (x * carrying, y) if facts else view, function == "counts" or (env, episodes[env])
            counted = bool(facts) or not batch.terminated[env, step]
            tally[key] += counted
            assert paid[env, step] == pytest.approx(tally[key] ** -0.5 if counted else 0)
            episodes[env] += batch.ended[env, step]


def test_a_full_tally_forgets_the_rarest(monkeypatch):
    monkeypatch.setattr(counts, "MOST_REMEMBERED", 20)
    pay = Payer(table(STAY, 10_000), "counts(t * (t % 2))", 1, 10)
    last = [pay() for _ in range(100)][-1]
    assert last[0, -2:] == pytest.approx([1, 500**-0.5])
    assert len(pay.stats._reward_state[0][0].counts) < 200


def predicted_size(pay):
    """The mean square of the numbers that are predicted, over the batch's observations."""
    observed, model = pay.batch.observed, pay.stats._reward_state[0][0]
    return (model.projection(observed, observed.reached.ravel())[:, :16] ** 2).mean()


def test_learned_bonuses_worked_by_hand():
    """Two states in turn are sketched as +v and -v, so each change is 2v. It predicts 0 first."""
    task = table("state,action,next_state\na,go,b\nb,go,a\n", 10_000)
    error, progress = (Payer(task, text, 1, 1024) for text in LEARNED[1:])
    first = error()
    assert first == pytest.approx(4 * predicted_size(error), rel=1e-4) and not progress().any()
    # The older model has not moved yet, and still predicts no change.
    assert progress() == pytest.approx(first - error(), abs=1e-4)
    assert [error() for _ in range(50)][-1].max() < 1e-3


def test_rnd_starts_at_the_size_of_its_target_and_falls_where_it_has_been():
    pay = Payer(DOOR_KEY, "rnd()", 16, 256)
    first, seen = pay(), pay.batch.observed
    model = pay.stats._reward_state[0][0]
    target = model.other(model.projection(seen, seen.reached.ravel())).reshape(16, 256, -1)
    assert first == pytest.approx((target**2).mean(axis=-1) * ~pay.batch.terminated, rel=1e-4)
    later = [pay() for _ in range(60)][-1]
    visits = np.bincount(pay.batch.observed.reached.ravel())[pay.batch.observed.reached]
    assert later.mean() < first.mean() / 3
    assert later[visits > 50].mean() < 0.7 * later[(visits <= 3) & (later > 0)].mean()


def test_noise_keeps_its_error_and_gives_no_progress():
    rows = "".join(f"s{a},go,s{b},0.125\n" for a in range(8) for b in range(8))
    task = table("state,action,next_state,probability\n" + rows, 10_000)
    error, progress = (
        [pay() for _ in range(80)] for pay in (Payer(task, text, 8, 512) for text in LEARNED[1:])
    )
    assert error[-1].mean() == pytest.approx(
        error[0].mean() / 2, rel=0.1
    )  # of a change, just its end
    assert np.mean(progress[-10:]) < 0.01 < 0.3 < progress[3].mean()


def test_the_predictors_gradient():
    rng = np.random.default_rng(0)
    layers, (inputs, targets) = (
        random_layers(5, 5, rng),
        rng.standard_normal((2, 20, 5), np.float32),
    )

    def loss(layers):
        hidden = jax.nn.relu(inputs @ layers.hidden + layers.hidden_bias[None])
        return ((hidden @ layers.last + layers.last_bias[None] - targets) ** 2).mean()

    for found, expected in zip(
        layers.gradient(inputs, targets), jax.grad(loss)(Layers(*layers)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("text", [*BONUSES[:2], *LEARNED])
def test_a_bonus_reads_only_what_the_agent_observes(text):
    pay, blind = (Payer(DOOR_KEY, text, 4, 64) for _ in range(2))
    formula = parse_formula(text, DOOR_KEY, {})
    for _ in range(3):
        paid = pay()
        batch = replace(pay.batch, facts={}, before={})
        found, blind.stats._reward_state = formula(batch, CONTEXT, blind.stats._reward_state)
        np.testing.assert_array_equal(found, paid)


@pytest.mark.parametrize("text", BONUSES)
def test_nothing_leaks_between_seeds_or_from_evaluations(text):
    task = load_task("MiniGrid-DoorKey-6x6-v0", {"max_steps": 30})
    problem = Problem(task, *(parse_formula(each, task, {}) for each in (text, "success")))
    settings = PPOConfig(num_envs=8, num_steps=64, total_timesteps=2048)
    trainers = [
        Trainer(problem, settings, EvaluationConfig(count=count), seed)
        for seed, count in ((1, 1), (2, 1), (1, 4))
    ]
    first, other, again = map(train, trainers)
    assert first.curve == again.curve != other.curve
    np.testing.assert_equal(trainers[0].network.weights(), trainers[2].network.weights())
    assert first.term_returns[2048][text] != 0 == first.evaluations[2048].return_


@pytest.mark.parametrize("task_id", ["Pendulum-v1", "FrozenLake-v1", "BabyAI-GoToRedBall-v0"])
def test_bonuses_work_through_the_adapter(task_id):
    pay = Payer(load_task(task_id, {}), " + ".join((*BONUSES[:2], *LEARNED)), 4, 64)
    first, *_, last = (pay() for _ in range(8))
    assert 0 < last.mean() < first.mean()


def test_a_refund_worked_by_hand():
    assert Payer(table(STAY, 3), "refund(1)")()[0] == pytest.approx([1, 1, -1.9 / 0.81, 1])


@given(st.integers(0, 50), st.sampled_from(["refund(counts())", "3 * refund(t - rnd())"]))
def test_a_refund_is_worth_nothing_over_any_episode(seed, text):
    rows = "a,x,b,1,0,1\na,y,a,1,0,3\nb,x,a,0.8,0,2\nb,x,,0.2,1,2\n"
    task = table("state,action,next_state,probability,done,duration\n" + rows, 12)
    pay, worth, size = Payer(task, text, 1, 7, seed), 0, 0
    for _ in range(6):
        for step, paid in enumerate(pay()[0]):
            worth, size = (
                worth + 0.9 ** (pay.batch.facts["t"][0, step] - 1) * paid,
                size + abs(paid),
            )
            assert not pay.batch.ended[0, step] or abs(worth) < 1e-12
    assert size > 0


@pytest.mark.parametrize(
    ("reward", "options", "verdict", "words"),
    [
        ("success + 0.5 * counts()", {}, "undecided", "'success' alone is aligned"),
        ("success / rnd()", {}, "undecided", "no fixed optimum"),
        ("success + 9 * refund(counts() + moved)", {}, "aligned", "every best policy"),
        ("success - 1 + refund(rnd())", {}, "misaligned", "lava"),
        ("success + refund(moved)", {"time_limit": "bootstrap"}, "undecided", "refund()"),
        ("success + moved * refund(1)", {}, "undecided", "refund()"),
        ("success + max(refund(moved), 0)", {}, "undecided", "refund()"),
        (
            "success + linear(1, 0, 0.5) * counts()",
            {},
            "aligned",
            "undecided. It stays aligned from 50%",
        ),
        ("success + linear(1, 0) * counts()", {}, "undecided", "no fixed optimum"),
        ("success + exponential(1, 1e-9) * counts()", {}, "undecided", "no fixed optimum"),
    ],
)
def test_the_audit_passes_only_a_bonus_that_cannot_matter(reward, options, verdict, words):
    found = rewardlab.audit("MiniGrid-DistShift1-v0", reward, repair=False, **options)
    assert (found.verdict, words in found.message) == (verdict, True), found.message


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ("counts", "write counts()"),
        ("success / (rnd() + terminated)", "not finite"),
        ("rnd(x)", "takes 0 argument"),
        ("potential(counts())", "only state facts"),
        ({"reward": "refund(1)", "learner": {"gamma": 0.9}}, "raise gamma to 0.94624"),
        ({"reward": "refund(1)", "learner": {"preset": "dissertation"}}, "reset_each_rollout"),
    ],
)
def test_a_bad_bonus_is_refused_before_training(write, design, words):
    with pytest.raises(InputError) as error:
        rewardlab.run({"task": "MiniGrid-DoorKey-5x5-v0", "designs": {"a": design}})
    assert words in str(error.value) and not Path("results").exists()


def test_the_tv_changes_nothing_but_the_colours_of_its_screen():
    on, off = (rewardlab.make("NoisyTV", tv=tv) for tv in (True, False))
    on.reset(seed=0), off.reset(seed=0)
    colours = Counter()
    for action in [0, 0] + [6] * 100 + [0] * 4:
        (noisy, *rest), (plain, *plain_rest) = on.step(action), off.step(action)
        screen = (plain["image"] == (2, 3, 0)).all(axis=-1)
        colours.update(noisy["image"][screen, 1].tolist())
        noisy["image"][screen, 1] = 3
        assert (noisy["image"] == plain["image"]).all() and rest == plain_rest
    assert sorted(colours) == list(range(6)) and min(colours.values()) > 50
    assert rewardlab.audit("NoisyTV", "success").verdict == "aligned"
