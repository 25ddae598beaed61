import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Box
from minigrid.minigrid_env import MiniGridEnv
from oracles.players import PICKUP, route

import rewardlab
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task


def random_rollouts(name, count):
    task = load_task(name, {})
    environments = task.environments(np.random.default_rng(1), 16, 16_384, FRESH_LEVELS)
    for _ in range(count):
        yield environments.rollout(task.random_policy).batch


@pytest.mark.parametrize(
    ("name", "exact", "rollouts"),
    [("EnergyBoxes", 11.017, 12), ("EnergyBoxesDelay", 109.090, 60), ("EnergyBoxesHard", 5.351, 8)],
)
def test_random_lifetime_matches_the_exact_value(name, exact, rollouts):
    lives = np.concatenate(
        [each.facts["t"][each.ended] for each in random_rollouts(name, rollouts)]
    )
    error = lives.std() / len(lives) ** 0.5
    assert error < 0.001 * exact
    assert lives.mean() == pytest.approx(exact, abs=4 * error)


class FoodBox(Box):
    full = True

    def can_pickup(self):
        return False

    def toggle(self, env, pos):
        return False

    def encode(self):
        return (*super().encode()[:2], int(self.full))


class SlowHard(MiniGridEnv):
    """EnergyBoxesHard on the real MiniGrid. Nothing in it is random after the first direction."""

    def __init__(self, direction, view_lag):
        self.first_direction, self.view_lag = direction, view_lag
        super().__init__(MissionSpace(lambda: ""), 5, max_steps=512, see_through_walls=True)

    def _gen_grid(self, width, height):
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        self.boxes = [FoodBox("blue"), FoodBox("red")]
        self.put_obj(self.boxes[0], 1, 3)
        self.put_obj(self.boxes[1], 3, 1)
        self.agent_pos, self.agent_dir, self.energy = (1, 1), self.first_direction, 5

    def step(self, action):
        observation, _, _, truncated, _ = super().step(action)
        front = self.grid.get(*self.front_pos)
        ate = action == PICKUP and front in self.boxes and front.full
        if ate:
            self.energy += 6
            for box in self.boxes:
                box.full = box is not front
        self.energy -= 1
        return observation if self.view_lag else self.gen_obs(), ate, self.energy <= 0, truncated


@pytest.mark.parametrize("view_lag", [True, False])
def test_hard_matches_a_plain_version(view_lag):
    twin = rewardlab.make("EnergyBoxesHard", view_lag=view_lag)
    rng = np.random.default_rng(0)
    lives = []
    for seed in range(24):
        ours, _ = twin.reset(seed=seed)
        slow = SlowHard(ours["direction"], view_lag)
        np.testing.assert_array_equal(ours["image"], slow.reset()[0]["image"])
        clumsiness, outcome = (0, 0.05, 0.5)[seed % 3], [0, False, False]
        while not any(outcome[1:]):
            way = route(slow, lambda item: isinstance(item, FoodBox) and item.full)
            action = rng.integers(7) if rng.random() < clumsiness else [*way, PICKUP][0]
            observation, *outcome = slow.step(action)
            ours, *our_outcome, info = twin.step(action)
            np.testing.assert_array_equal(ours["image"], observation["image"])
            assert our_outcome == outcome
            assert [info["energy"], info["ate"], info["failure"]] == [slow.energy, *outcome[:2]]
            x, y = slow.agent_pos
            food = [box.cur_pos for box in slow.boxes if box.full]
            assert info["distance"] == min(abs(x - a) + abs(y - b) for a, b in food)
        lives.append(info["t"])
    assert (min(lives), max(lives)) == (5, 512)


@pytest.mark.parametrize(
    ("name", "initial", "meal", "starts"),
    [("EnergyBoxes", 10, 8, {(1, 1)}), ("EnergyBoxesDelay", 100, 10, {(1, 1), (4, 4)})],
)
def test_energy_and_starts(name, initial, meal, starts):
    batch = next(random_rollouts(name, 1))
    facts, before = batch.facts, batch.before
    first = facts["t"] == 1
    assert set(before["energy"][first]) == {initial}
    assert set(zip(before["x"][first], before["y"][first], strict=True)) == starts
    np.testing.assert_array_equal(facts["energy"], before["energy"] + meal * facts["ate"] - 1)
    assert not facts["picked_up"].any()
