import gymnasium


class Lane(gymnasium.Env):
    """Fetch the key from cell 0, and take it to cell 4. Action 2 picks it up or puts it back."""

    observation_space = gymnasium.spaces.MultiDiscrete([5, 2])
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.key = 1, 0
        return [1, 0], {}

    def step(self, action):
        took = action == 2 and self.x == 0 and not self.key
        if action == 2 and self.x == 0:
            self.key = 1 - self.key
        self.x = min(4, max(0, self.x + (-1, 1, 0)[action]))
        won = self.x == 4 and self.key == 1
        return [self.x, self.key], float(won), won, False, {"success": won, "took": took}
