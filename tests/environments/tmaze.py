"""A corridor whose first cell says which way to turn at its end."""

import gymnasium


class TMaze(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(5)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, repeats_cue=False, forgives=False):
        self.repeats_cue, self.forgives = repeats_cue, forgives

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.at, self.time = int(self.np_random.integers(2)), 0, 0
        return self.cue, {"success": False}

    def step(self, action):
        self.time += 1
        won = self.at == 3 and action == self.cue
        ends = won or (self.at == 3 and not self.forgives)
        self.at = min(self.at + 1, 3)
        seen = 2 if self.at < 3 else 3 + self.cue * self.repeats_cue
        return seen, float(won), ends, self.time >= 12, {"success": won}
