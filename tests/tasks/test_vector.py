"""Vector environments as tasks and under `Reward`, whichever way they reset."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

import rewardlab
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.episodes import Problem
from rewardlab.learn.evaluation import evaluate
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task


class Ladder(gymnasium.Env):
    """Climbs a rung with the action 1, and ends on the third."""

    observation_space, action_space = spaces.Box(0, 99, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.rung = self.time = 0
        return np.zeros(2, np.float32), {"height": 0.0}

    def step(self, action):
        self.rung, self.time = self.rung + int(action), self.time + 1
        info = {"height": 10.0 * self.rung} | ({"effort": 2.0} if action else {})
        return np.float32([self.rung, self.time]), float(action), self.rung == 3, False, info


class Ladders(VectorEnv):
    """The same in NumPy, with no limit and no way to reset one copy."""

    single_observation_space, single_action_space = Ladder.observation_space, Ladder.action_space

    def __init__(self, num_envs):
        self.num_envs, self.state = num_envs, np.zeros((num_envs, 2), np.float32)

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0
        return self.state, {"height": 10.0 * self.state[:, 0]}

    def step(self, actions):
        done = self.state[:, 0] == 3
        self.state += np.c_[actions, np.ones(self.num_envs)]
        self.state[done] = 0
        info = {"height": 10.0 * self.state[:, 0], "effort": 2.0 * actions}
        return self.state, actions * ~done, self.state[:, 0] == 3, np.zeros_like(done), info


def synced(mode, size=3, limit=6):
    return lambda: SyncVectorEnv([lambda: TimeLimit(Ladder(), limit)] * size, autoreset_mode=mode)


def task_of(build, **options):
    with using(Sources(objects={"python:own": build})):
        return load_task("python:own", options)


VECTORS = [*(synced(mode, limit=n) for mode in AutoresetMode for n in (6, 9)), Ladders]


@pytest.mark.parametrize("build", VECTORS)
def test_every_step_is_one_of_a_true_episode(build):
    task = task_of(build, max_steps=6)
    environments = task.environments(np.random.default_rng(0), 4, 25, FRESH_LEVELS)
    rungs, times, ends = np.zeros(4), np.zeros(4), 0
    for _ in range(4):
        rollout = environments.rollout(task.random_policy)
        batch, numbers = rollout.batch, rollout.observations.view(np.float32)
        for copy, now in zip(*np.nonzero(~batch.is_idle), strict=True):
            at, action = (copy, now), rollout.actions[copy, now]
            assert numbers[rollout.seen[at]].tolist() == [rungs[copy], times[copy]]
            assert batch.before["height"][at] == 10 * rungs[copy]
            rungs[copy], times[copy] = rungs[copy] + action, times[copy] + 1
            assert numbers[rollout.reached[at]].tolist() == [rungs[copy], times[copy]]
            facts = [batch.facts[name][at] for name in ("t", "native", "height", "effort")]
            assert facts == [times[copy], action, 10 * rungs[copy], 2 * action]
            assert batch.terminated[at] == (rungs[copy] == 3)
            assert batch.timeout[at] == (times[copy] == 6 and rungs[copy] < 3)
            if batch.ended[at]:
                rungs[copy], times[copy], ends = 0, 0, ends + 1
    assert ends > 30


@pytest.mark.parametrize("build", VECTORS)
def test_an_evaluation_has_the_closed_forms_mean(build):
    task = task_of(build, max_steps=6)
    formula = parse_formula("terminated", task, {})
    context = RewardContext(0.99, "bootstrap")
    score = evaluate(Problem(task, formula, formula), task.random_policy, context, 0, 400)
    assert score.episodes == 400 and score.intent == pytest.approx(42 / 64, abs=0.07)


def test_a_study_trains_on_vector_environments(write):
    tasks = [
        {"id": Ladders, "max_steps": 6},
        {"id": lambda: gymnasium.make_vec("CartPole-v1", 32), "steps": 60_000},
    ]
    study = {"task": tasks, "seeds": 1, "steps": 20_000, "designs": {"a": "native - 0.1"}}
    results = rewardlab.run(study, progress=False)
    ladder, pole = results.outcomes
    assert ladder.median("length") < 3.2 and pole.median("length") > 200
    assert (pole.run.learner.num_envs, pole.run.task.options["max_steps"]) == (32, 500)
    assert not any(each["caution"] for each in results.to_json()["results"])


@pytest.mark.filterwarnings("ignore")
def test_envpool_trains_and_is_seeded_through_its_function(write):
    envpool = pytest.importorskip("envpool")

    def pool(num_envs, seed=0):
        return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, seed=seed, num_threads=1)

    study = {"task": pool, "seeds": 1, "steps": 60_000, "designs": {"a": "native"}}
    assert rewardlab.run(study, progress=False).outcomes[0].median("length") > 200
    assert "parameter `seed`" in task_of(lambda: pool(4)).caution().message


FORMULA = (
    "native + once(effort) + potential(height) + prev(action) + 0.1 * t * obs_1 + refund(obs_0)"
)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("build", "formula"),
    [
        (lambda: TimeLimit(Ladder(), 6), FORMULA),
        (
            lambda: gymnasium.make("MiniGrid-LavaGapS5-v0", max_steps=9),
            "success - failure + once(moved) + potential(-distance) + t / max_steps",
        ),
    ],
)
def test_reward_pays_a_vector_as_it_pays_each_copy(build, formula, mode):
    options = {"facts": ["effort"], "time_limit": "deadline"}
    outside = rewardlab.Reward(SyncVectorEnv([build] * 3, autoreset_mode=mode), formula, **options)
    inside = SyncVectorEnv(
        [lambda: rewardlab.Reward(build(), formula, **options)] * 3, autoreset_mode=mode
    )
    assert isinstance(outside, VectorEnv)
    for env in (outside, inside):
        env.reset(seed=0)
    for now, actions in enumerate(np.random.default_rng(0).integers(3, size=(60, 3))):
        actions = actions % outside.single_action_space.n
        ours, theirs = outside.step(actions), inside.step(actions)
        np.testing.assert_allclose(ours[1:4], theirs[1:4], atol=1e-9)
        terms = [each for name, each in ours[4]["reward_terms"].items() if name[0] != "_"]
        np.testing.assert_allclose(sum(terms), ours[1])
        if now == 30:
            for env in (outside, inside):
                env.reset(options={"reset_mask": np.array([True, False, False])})


def test_reward_over_a_vector_pickles_and_names_a_misspelt_fact():
    env = rewardlab.Reward(Ladders(2), "height - prev(height)")
    env.reset()
    assert pickle.loads(pickle.dumps(env)).step(np.array([0, 1]))[1].tolist() == [0, 10]
    env = rewardlab.Reward(Ladders(2), "hieght")
    env.reset()
    with pytest.raises(rewardlab.InputError, match="did you mean 'height'"):
        for _ in range(3):
            env.step(np.ones(2, int))
