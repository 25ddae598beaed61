"""A task with a few kinds of level, which the audit can list or has to sample."""

from statistics import NormalDist

import gymnasium as gym


class Twin(gym.Env):
    """`table` holds each kind's chance, and for each action its gain, pay, cost and success.

    An action ends the episode, unless it is None: that one waits, for as long as it is taken.
    """

    def __init__(self, table, is_listed):
        self.chances, self.kinds = zip(*table, strict=True)
        self.is_listed = is_listed
        self.observation_space = gym.spaces.Discrete(len(table))
        self.action_space = gym.spaces.Discrete(len(self.kinds[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kind, edge = 0, self.chances[0]
        draw = self.np_random.random() if self.is_listed else self.np_random.normal()
        for chance in self.chances[1:]:
            self.kind += bool(draw > (edge if self.is_listed else NormalDist().inv_cdf(edge)))
            edge += chance
        return self.kind, {}

    def step(self, action):
        facts = self.kinds[self.kind][action]
        info = dict(zip(("gain", "pay", "cost", "success"), facts or (0, 0, 0, 0), strict=True))
        return self.kind, 0.0, facts is not None, False, info
