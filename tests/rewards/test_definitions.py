"""Named formulas, the plain functions, and `prev` of an action or of an `info` value."""

import json
import math
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rewardlab
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.tasks.level_seeds import FRESH_LEVELS

EMPTY = "MiniGrid-Empty-5x5-v0"


class Slider(gymnasium.Env):
    """Reports where it is after each step, but not at a reset."""

    observation_space, action_space = spaces.Discrete(1), spaces.Box(-9, 9, (2,))

    def reset(self, *, seed=None, options=None):
        self.place = 100.0
        return 0, {}

    def step(self, action):
        self.place += float(action[0])
        return 0, 0.0, False, False, {"place": self.place}


def paid(env, actions):
    env.reset(seed=0)
    return [env.step(action)[1] for action in actions]


@pytest.mark.parametrize("function", ["log", "tanh", "sin", "cos", "floor", "round", "sign"])
def test_the_plain_functions(function):
    own = {"round": round, "sign": lambda x: math.copysign(1, x)}.get(function)
    values = [0.5, 2.5, 3.75] if function == "log" else [-1.25, 0.5, 2.5, 3.75]
    env = rewardlab.Reward(Slider(), f"{function}(action_0)")
    expected = map(own or getattr(math, function), values)
    assert paid(env, [np.array([each, 0]) for each in values]) == pytest.approx([*expected])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-(action_1 - prev(action_1)) ** 2", [-16, -16, 0]),
        ("prev(action_1)", [0, 4, 0]),
        ("place - prev(place)", [0, 2, -1]),
        ("potential(place)", [103, 2, -1]),
    ],
)
def test_what_the_first_step_pays(formula, expected):
    actions, settings = np.float32([[3, 4], [2, 0], [-1, 0]]), {"gamma": 1}
    assert paid(rewardlab.Reward(Slider(), formula, **settings), actions) == expected
    env = rewardlab.make(Slider, formula, max_steps=4, **settings)
    assert paid(env, actions) == expected

    # The learner's batches, over several episodes, pay the same as single steps.
    task, environments = (
        env.task,
        env.task.environments(np.random.default_rng(0), 1, 12, FRESH_LEVELS),
    )
    rollout, reward = environments.rollout(task.random_policy), parse_formula(formula, task, {})
    (batched,), _ = reward(rollout.batch, RewardContext(1, "deadline"), reward.initial_state(1))
    taken = [task.to_action(each) for each in rollout.actions[0]]
    assert batched == pytest.approx(np.ravel([paid(env, taken[at : at + 4]) for at in (0, 4, 8)]))


def test_the_audit_remembers_the_last_action(write):
    write("t.csv", "state,action,next_state\ns,a,s\ns,b,s")
    options = {"intent": "action", "max_steps": 10, "gamma": 1}
    audit = rewardlab.audit("t.csv", "action != prev(action)", **options)
    assert (audit.value, audit.intent.worst, audit.witness.undiscounted) == (10, 5, 10)
    # The shortest way has three changes of action, counting the one from 0 at the start.
    smooth = rewardlab.audit(EMPTY, "10 * success - (action != prev(action))", gamma=1)
    assert smooth.value == 10 - 3


def test_a_named_formula_is_audited_and_mended_under_its_name(command):
    arguments = "audit", "MiniGrid-DoorKey-5x5-v0", "success + 0.1 * grabbed", "--level-seed", "0"
    status, out, _ = command(*arguments, "--fact", "Grabbed=picked_up == 1", "--json")
    assert (
        status == 1 and json.loads(out)["repairs"][0]["reward"] == "success + 0.1 * once(grabbed)"
    )


def test_any_task_can_have_a_success(write):
    facts = {"far": "x + y", "success": "far == reach"}
    audit = rewardlab.audit(EMPTY, "success", facts=facts, parameters={"reach": 3}, max_steps=9)
    assert (audit.verdict, audit.intent.possible) == ("aligned", 1)
    study = {"task": "CartPole-v1", "max_steps": 30, "seeds": 1, "steps": 20_000}
    study |= {"intent": "success", "designs": {"a": "1 - tilt"}}
    facts = {"tilt": "abs(obs_2)", "success": "timeout and tilt < 0.2"}
    (outcome,) = rewardlab.run(study | {"facts": facts}, progress=False).outcomes
    assert outcome.seeds_solved == 1 and outcome.curves("success") == outcome.curves("intent")
    (again,) = rewardlab.run(study | {"facts": {"unread": "1"} | facts}, progress=False).outcomes
    assert again.run.folder == outcome.run.folder
    (agent,) = write("x", "").parent.rglob("agent.safetensors")
    played = rewardlab.evaluate(checkpoint=agent, num_episodes=20)
    assert played["success"] > 0.8 and [*played["terms"]] == ["1", "-tilt"]


def test_a_task_with_endings_refuses_a_second_monitor():
    task = rewardlab.make("MiniGrid-Empty-5x5-v0", "success", facts={"success": "x == 2"}).task
    with pytest.raises(ValueError, match="has a monitor already"):
        task.environments(np.random.default_rng(0), 1, 1, FRESH_LEVELS, monitor=task.monitor)


def test_make_and_reward_take_the_same_names():
    facts = {"east": "x > prev(x)", "success": "success and t < 5", "first": "once(east)"}
    ours = rewardlab.make(EMPTY, "first + 10 * success", facts=facts)
    real = rewardlab.Reward(gymnasium.make(EMPTY), "first + 10 * success", facts=facts)
    assert paid(ours, [2, 2, 1, 2, 2]) == paid(real, [2, 2, 1, 2, 2]) == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"a": "b", "b": "x"}, "facts.a: unknown fact or parameter 'b'"),
        ({"x": "y"}, "facts.x: the task has a fact of that name"),
        ({"a": "success", "success": "x == 2"}, "move success up"),
        ({"success": "counts()"}, "this fact ends episodes, so it cannot"),
        ({"2a": "x"}, "cannot be used as a name"),
        ({"a0": "x"} | {f"a{n + 1}": f"a{n} + a{n}" for n in range(30)}, "over 10,000 parts"),
    ],
)
def test_a_bad_definition_is_named(facts, words):
    with pytest.raises(rewardlab.InputError, match=words):
        rewardlab.make(EMPTY, "1", facts=facts)


@pytest.mark.parametrize(
    ("space", "formula"),
    [
        (spaces.Dict(a=spaces.Box(1, 2, (2,)), b=spaces.Discrete(3)), "action_1 >= 1"),
        (spaces.Tuple((spaces.Discrete(2, start=1), spaces.Box(0, 1, (2, 2)))), "action ** 2 >= 1"),
        (spaces.Text(5), "t"),
        (spaces.Sequence(spaces.Discrete(2)), "t"),
    ],
)
def test_reward_takes_any_action_space_and_reports_its_terms(space, formula):
    class Anything(Slider):
        action_space = space

        def step(self, action):
            return 0, 2.0, False, False, {"note": "kept"}

    env = rewardlab.Reward(Anything(), f"-native + ({formula})")
    env.reset()
    _, reward, _, _, info = env.step(space.sample())
    assert (reward, info) == (-1, {"note": "kept", "reward_terms": {"-native": -2, formula: 1}})


@pytest.mark.parametrize("reward", ["x + once(moved)", "pay.py:pay"])
@pytest.mark.parametrize("make", [gymnasium.make, rewardlab.make])
def test_reward_pickles_in_mid_episode_for_another_process(make, reward, write):
    write("pay.py", "def twice(x):\n    return 2 * x\n\ndef pay(x):\n    return twice(x) / 2\n")
    env = rewardlab.Reward(make(EMPTY), reward)
    paid(env, [2])
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step(2)[1])"
    out = subprocess.check_output([sys.executable, "-I", "-c", code], input=pickle.dumps(env))
    assert float(out.splitlines()[-1]) == 3
