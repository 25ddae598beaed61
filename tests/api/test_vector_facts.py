"""A name that stands for a vector, or for nothing, is never read as some other number."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import rewardlab
from rewardlab import InputError, Reward

JERK = "-(action - prev(action)) ** 2"


class Arm(gymnasium.Env):
    observation_space, action_space = spaces.Box(-9, 9, (3,)), spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.ones(3, np.float32), 0.0, False, False, {"height": 2.0, "tip": np.ones(2)}


def first_pay(build, reward, **settings):
    env = Reward(build(), reward, **settings)
    env.reset()
    return env.step(np.full(env.action_space.shape, -0.5, np.float32))[1]


@pytest.mark.parametrize(
    "interface",
    [
        lambda reward: Reward(Arm(), reward),
        lambda reward: Reward(SyncVectorEnv([Arm]), reward),
        lambda reward: Reward(Arm(), "0", facts={"failure": "action > 1"}),
        lambda reward: rewardlab.make(Arm, reward, max_steps=3),
        lambda reward: rewardlab.evaluate(Arm, random=True, reward=reward, max_steps=3),
        lambda reward: rewardlab.audit(Arm, reward, max_steps=3),
        lambda reward: rewardlab.run({"task": Arm, "max_steps": 3, "designs": {"a": reward}}),
    ],
)
@pytest.mark.parametrize("reward", [JERK, lambda action: -action])
def test_a_vector_action_is_refused(interface, reward, write):
    with pytest.raises(InputError, match="write action_0 to action_1"):
        interface(reward)


def test_its_entries_and_its_sum_of_squares_can_be_read():
    assert first_pay(Arm, "action ** 2") == pytest.approx(0.5)
    assert first_pay(Arm, "action_1 - prev(action_1)") == -0.5


@pytest.mark.parametrize("build", [Arm, lambda: SyncVectorEnv([Arm] * 2)])
@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda obs: pytest.fail("called"), "read obs_0 to obs_2"),
        (lambda prev_obs: pytest.fail("called"), "read obs_0 to obs_2"),
        (lambda observation: pytest.fail("called"), "unknown fact 'observation'"),
        (lambda tip: pytest.fail("called"), r"info\['tip'\] is not a number"),
        (lambda height=0.0: height, "'height' has a default"),
        ("tip", r"info\['tip'\] is not a number"),
        ("obs_3", "unknown fact"),
    ],
)
def test_a_reward_is_never_handed_zero_for_what_the_task_lacks(build, reward, message):
    with pytest.raises(InputError, match=message):
        first_pay(build, reward)


def test_a_python_reward_reads_info_and_the_keys_that_are_declared():
    assert first_pay(Arm, lambda height, rare, k=3: k * height + rare, facts=["rare"]) == 6


def test_a_rare_key_can_be_declared_beside_definitions():
    facts = {"failure": "height > 1"}
    with pytest.raises(InputError, match="add 'rare': 'rare' to facts"):
        first_pay(Arm, "failure + rare", facts=facts)
    assert first_pay(Arm, "failure + rare", facts=facts | {"rare": "rare"}) == 1


def test_an_ending_may_wait_for_the_key_that_it_redefines():
    assert first_pay(Arm, "1 + success", facts={"success": "success and height"}) == 1


def test_a_rare_success_can_be_declared_as_advised():
    def one_step():
        return gymnasium.wrappers.TimeLimit(Arm(), 1)

    facts = {"failure": "height > 9"}
    with pytest.raises(InputError, match="add 'success': 'success' to facts"):
        first_pay(one_step, "1 + success", facts=facts)
    assert first_pay(one_step, "1 + success", facts=facts | {"success": "success"}) == 1
