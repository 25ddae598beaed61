"""A courier must fetch a parcel and bring it to the dock, without falling into the pit."""

import gymnasium
import numpy as np

FLOOR = [
    "....P",
    ".....",
    "..O..",
    ".....",
    "D....",
]
SIZE, TIME_LIMIT = len(FLOOR), 60
MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]  # actions 0 to 3: up, right, down, left
HANDLE = 4  # on P, this action picks the parcel up or puts it back


class Courier(gymnasium.Env):
    """The courier starts at the top left. P is the parcel, D the dock and O the pit."""

    observation_space = gymnasium.spaces.MultiDiscrete([SIZE, SIZE, 2])
    action_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.y, self.carrying, self.steps = 0, 0, False, 0
        return self._observation(), {}

    def step(self, action):
        self.steps += 1
        picked_up = False
        if action != HANDLE:
            self.x = min(max(self.x + MOVES[action][0], 0), SIZE - 1)
            self.y = min(max(self.y + MOVES[action][1], 0), SIZE - 1)
        elif FLOOR[self.y][self.x] == "P":
            self.carrying = picked_up = not self.carrying

        cell = FLOOR[self.y][self.x]
        success, fell = cell == "D" and self.carrying, cell == "O"
        # rewardlab reads each number in `info` as a fact, which a reward formula can use.
        info = {"picked_up": picked_up, "success": success, "fell": fell}
        terminated, truncated = success or fell, self.steps >= TIME_LIMIT
        return self._observation(), float(success), terminated, truncated, info

    def _observation(self):
        return np.array([self.x, self.y, self.carrying])
