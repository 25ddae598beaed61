"""A model with a recurrent `predict` is scored with its memory."""

import gymnasium
import numpy as np
import pytest

import rewardlab


class Cue(gymnasium.Env):
    """Shows a cue at the start, and asks for it on the third step."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        won = self.time == 3 and action == self.cue
        return 2, float(won), self.time == 3, False, {"success": won}


class Recurrent:
    """It has the `predict` of sb3-contrib's RecurrentPPO, and remembers its first observation."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        if state is None or (episode_start is not None and episode_start[0]):
            state = np.full((1, 1, 4), observation), np.zeros((1, 1, 4))
        return np.array(state[0][0, 0, 0] % 2), state


class Wrapped:
    def predict(self, observation, **keywords):
        return Recurrent().predict(observation, **keywords)


@pytest.mark.parametrize("policy", [Recurrent(), Recurrent().predict, Recurrent, Wrapped()])
def test_it_keeps_its_state_through_each_episode(policy):
    assert rewardlab.evaluate(Cue, policy, intent="success", num_episodes=20)["intent"] == 1


def test_a_function_that_drops_the_state_is_refused():
    with pytest.raises(rewardlab.InputError, match="name the model itself"):
        rewardlab.evaluate(Cue, lambda observation: Recurrent().predict(observation))
