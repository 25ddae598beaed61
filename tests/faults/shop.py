import gymnasium as gym


class Shop(gym.Env):
    """A shop with room for 5 items, and a demand that is a whole number."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(4)

    def __init__(self, poisson=True):
        self.poisson = poisson

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items = 2
        return 2, {}

    def step(self, action):
        wanted = self.np_random.poisson(1.5) if self.poisson else self.np_random.binomial(6, 0.25)
        held = min(5, self.items + int(action))
        sold = int(min(held, wanted))
        self.items = held - sold
        return (
            self.items,
            0.0,
            False,
            False,
            {"sold": sold, "bought": int(action), "kept": self.items},
        )
