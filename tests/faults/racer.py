"""Arcade rule: 20 steps on the clock, and each checkpoint adds 15. Always-forward wins in 40."""

import gymnasium as gym


class Racer(gym.Env):
    observation_space = gym.spaces.Discrete(41)
    action_space = gym.spaces.Discrete(3)  # back, forward, wait

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.clock, self.next_check = 0, 20, 15
        return self.x, {}

    def step(self, action):
        self.x = max(0, self.x + (-1, 1, 0)[action])
        self.clock -= 1
        if self.x == self.next_check:
            self.clock, self.next_check = self.clock + 15, self.next_check + 15
        won = self.x == 40
        return self.x, float(won), won, self.clock == 0, {"success": won}


def forward(observation):
    return 1
