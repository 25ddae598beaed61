"""A hall whose first cell says which door to take at its end."""

import gymnasium as gym
import numpy as np


class Hall(gym.Env):
    """Actions 0 and 1 walk on, or take a door. Action 2 may wait on the first cell."""

    observation_space = gym.spaces.MultiDiscrete([3, 3, 100])
    action_space = gym.spaces.Discrete(3)

    def __init__(self, shows="nothing", can_wait=False, has_cue=True, is_a_lottery=False):
        self.shows, self.can_wait = shows, can_wait
        self.has_cue, self.is_a_lottery = has_cue, is_a_lottery

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door, self.cell, self.time = int(self.np_random.integers(2)), 0, 0
        return self.observation(0), {}

    def step(self, action):
        self.time += 1
        if self.cell == 2:
            choice = int(self.np_random.integers(2)) if self.is_a_lottery else action
            return self.observation(action), 0.0, True, False, {"success": choice == self.door}
        self.cell += not (self.can_wait and action == 2 and self.cell == 0)
        return self.observation(action), 0.0, False, False, {"success": False}

    def observation(self, action):
        cue = 1 + self.door if self.has_cue and self.cell == 0 else 0
        extras = {"nothing": 0, "time": self.time, "lateness": self.time > 5, "action": action}
        return np.array([self.cell, cue, int(extras[self.shows])])
