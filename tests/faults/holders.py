"""A corridor that holds things which its step does not depend on."""

import pathlib
import tempfile

import gymnasium as gym
import numpy as np

PULLS = [0]


class Corridor(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(101), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return 0, {}

    def step(self, action):
        self.x = max(0, self.x + 2 * int(action) - 1)
        return self.x, 0.0, self.x == 100, False, {"success": self.x == 100} | self.extra()

    def extra(self):
        return {}


class Scratch(Corridor):
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()

    def extra(self):
        pathlib.Path(self.folder.name, "last.txt").write_text(str(self.x))
        return {}


class Prices(Corridor):
    def __init__(self):
        import pandas

        self.prices = pandas.DataFrame({"price": np.arange(6e6)})


class Shared(Corridor):
    """Its position is a global, so two copies in one process disturb each other."""

    def reset(self, *, seed=None, options=None):
        PULLS[0] = 0
        return super().reset(seed=seed)

    def step(self, action):
        PULLS[0] += int(action)
        return 0, 0.0, PULLS[0] == 5, False, {"success": PULLS[0] == 5, "pulled": int(action)}


class Noisy(Corridor):
    def extra(self):
        drift = np.zeros(2)
        drift += self.np_random.uniform(-0.1, 0.1, size=2)
        return {"drift": drift[0]}
