import gymnasium as gym
import numpy as np


class Shelf(gym.Env):
    """Five cells in a row. One array is made in __init__, and one in reset."""

    observation_space = gym.spaces.Box(0, 4, (1,), np.int64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, plain=False):
        self.exit = [4] if plain else np.array([4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = np.array([2])
        return self.cell.copy(), {}

    def step(self, action):
        self.cell = np.maximum(0, self.cell + (1 if action else -1))
        out = bool(self.cell[0] == self.exit[0])
        return self.cell.copy(), float(out), out, False, {"success": out}
