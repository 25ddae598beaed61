import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import rewardlab


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "task", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-Empty-5x5-v0", "EnergyBoxes", "table.csv"]
)
def test_passes_gymnasiums_checker(task, write):
    write("table.csv", "state,action,next_state,probability\na,go,a,.5\na,go,b,.5\nb,back,a,1\n")
    env = rewardlab.make(task, max_steps=20)
    check_env(env)
    assert env.unwrapped.compiled


def test_misuse_is_refused():
    env = rewardlab.make("EnergyBoxes")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in (-1, 7, 1.5):
        with pytest.raises(ValueError, match="is not in Discrete"):
            env.step(action)
    with pytest.raises(rewardlab.InputError, match="gamma = 2"):
        rewardlab.make("EnergyBoxes", gamma=2)


@pytest.mark.parametrize(
    ("task", "reward", "gamma", "rule"),
    [
        ("MiniGrid-Empty-5x5-v0", "success - 0.1 / max_steps", 0.99, "bootstrap"),
        ("MiniGrid-Empty-5x5-v0", "success", 1, "deadline"),
        ("MiniGrid-Empty-5x5-v0", "native", 0.99, "deadline"),
        ("MiniGrid-Empty-5x5-v0", "success - timeout", 0.99, "deadline"),
        ("MiniGrid-Empty-5x5-v0", "once(t > 3)", 0.99, "deadline"),
        ("EnergyBoxes", "native", 0.99, "bootstrap"),
    ],
)
def test_default_time_limit(task, reward, gamma, rule):
    assert rewardlab.make(task, reward, gamma=gamma).time_limit == rule
