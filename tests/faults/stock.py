"""`self.shelf` is a row of `self.stock`. Taking from the shelf and putting back can be farmed."""

import gymnasium as gym
import numpy as np


class Stock(gym.Env):
    observation_space = gym.spaces.MultiDiscrete([4, 2])
    action_space = gym.spaces.Discrete(3)  # forward, take, put back

    def __init__(self):
        self.stock = np.ones((2, 1), int)  # rows: shelf, store room
        self.shelf = self.stock[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.holding, self.shelf[0] = 0, False, 1
        return [0, 0], {}

    def step(self, action):
        took = bool(action == 1 and self.x == 0 and self.shelf[0])
        if took:
            self.shelf[0], self.holding = 0, True
        elif action == 2 and self.x == 0 and self.holding:
            self.stock[0, 0], self.holding = 1, False
        self.x = min(3, self.x + (action == 0))
        won = bool(self.x == 3 and self.holding)
        return [self.x, int(self.holding)], float(won), won, False, {"success": won, "took": took}


def farm(observation):
    return 2 if observation[1] else 1


def deliver(observation):
    return 0 if observation[1] else 1
