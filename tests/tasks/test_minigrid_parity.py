"""The twin, stepped beside the real MiniGrid."""

import re
from collections import Counter
from itertools import islice

import gymnasium
import numpy as np
import pytest
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.world_object import Wall
from minigrid.wrappers import FullyObsWrapper
from oracles.players import FORWARD, burglar, daredevil, errand_runner, meddler, winner

import rewardlab
from rewardlab.tasks.grid import view
from rewardlab.tasks.grid.minigrid_levels import covered_ids
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def assert_same_view(ours, real):
    assert ours["image"].dtype == real["image"].dtype
    np.testing.assert_array_equal(ours["image"], real["image"])
    assert ours["direction"] == real["direction"]
    named = re.findall(r"(\w+) (key|ball|box|door)", real["mission"]) if "target" in ours else []
    for (colour, kind), seen in zip(named, ours.get("target", []), strict=False):
        assert seen.tolist() == [OBJECT_TO_IDX[kind], COLOR_TO_IDX[colour]]


def target_of(real):
    """Where `distance` counts from."""
    if hasattr(real, "move_pos"):
        held = real.carrying and (real.carrying.type, real.carrying.color)
        return real.target_pos if held == (real.move_type, real.moveColor) else real.move_pos
    if place := getattr(real, "success_pos", None) or getattr(real, "target_pos", None):
        return place
    named = (getattr(real, name, None) for name in ("obj", "door", "blue_door"))
    special, wanted = next(filter(None, named), None), getattr(real, "targetColor", None)
    for index, item in enumerate(real.grid.grid):
        if item and (
            item is special or item.type == "goal" or (wanted and described(item) in real.mission)
        ):
            return index % real.width, index // real.width
    return None


def described(item):
    return f"{item.color} {item.type}"


def open_doors(real):
    return sum(item is not None and item.type == "door" and item.is_open for item in real.grid.grid)


def play_beside(twin, real, seed, player, most_steps):
    """Compare one episode, with facts read off the real objects. Returns how often each held."""
    assert_same_view(twin.reset(seed=seed)[0], real.reset(seed=seed)[0])
    stepper, real = real, real.unwrapped
    target, tally = target_of(real), Counter()
    for action in islice(player(real, np.random.default_rng(seed)), most_steps):
        position, held, doors = tuple(real.agent_pos), real.carrying, open_doors(real)
        observation, *outcome, _ = stepper.step(action)
        our_observation, *our_outcome, info = twin.step(action)
        assert_same_view(our_observation, observation)
        assert our_outcome == outcome
        reward, terminated, truncated = outcome
        x, y = real.agent_pos
        if hasattr(real, "move_pos") and real.carrying:
            target = target_of(real)
        far = 0 if reward or not target else abs(x - target[0]) + abs(y - target[1])
        facts = {
            "t": real.step_count,
            "max_steps": real.max_steps,
            "action": action,
            "terminated": terminated,
            "timeout": truncated and not terminated,
            "native": reward,
            "success": reward > 0,
            "failure": terminated and not reward,
            "moved": (x, y) != position,
            "bumped": action == FORWARD and (x, y) == position,
            "picked_up": held is None and real.carrying is not None,
            "dropped": held is not None and real.carrying is None,
            "opened": open_doors(real) > doors,
            "closed": open_doors(real) < doors,
            "carrying": real.carrying is not None,
            "x": x,
            "y": y,
            "distance": far,
        }
        del info["to_subgoal"], info["to_finish"]  # these have tests of their own
        assert info == facts
        tally.update(name for name, value in facts.items() if value)
        if terminated or truncated:
            break
    return tally


SPECIAL = ("Fetch", "GoTo", "Memory", "PutNear", "RedBlue", "UnlockPickup", "Obstructed")
SPECIAL_IDS = [name for name in covered_ids() if any(family in name for family in SPECIAL)]
PLAIN_IDS = [name for name in covered_ids() if name not in SPECIAL_IDS and "Dynamic" not in name]


@pytest.mark.parametrize("task_id", SPECIAL_IDS)
def test_twin_matches_the_families_with_endings_of_their_own(task_id):
    twin, real = rewardlab.make(task_id), gymnasium.make(task_id).unwrapped
    is_maze = "Obstructed" in task_id or "UnlockPickup" in task_id
    players = (burglar, meddler) if is_maze else (meddler, *[errand_runner] * 5)
    tally = Counter()
    for seed in range(8 if is_maze else 25):
        for number, player in enumerate(players):
            tally += play_beside(twin, real, 100 * number + seed, player, 600 if is_maze else 120)
    assert tally["success"] and (is_maze or tally["failure"])
    assert ("target" in twin.observation_space.spaces) == bool(re.search("Fetch|GoTo|Put", task_id))


@pytest.mark.parametrize("task_id", [name for name in covered_ids() if "Dynamic" in name][::2])
def test_moving_obstacles_agree_in_distribution(task_id):
    def sample(env):
        """By episode: the balls seen after two steps and at the end, its length and its pay."""
        rng, rows = np.random.default_rng(0), []
        for episode in range(1200):
            env.reset(seed=None if episode else 5)
            balls, over = [], False
            while not over and len(balls) < 25:
                seen, reward, terminated, truncated, _ = env.step(
                    rng.choice(3, p=[0.15, 0.25, 0.6])
                )
                places = np.argwhere(seen["image"][..., 0] == OBJECT_TO_IDX["ball"])
                balls.append([len(places), *places.sum(axis=0)])
                over = terminated or truncated
            rows.append([*balls[min(1, len(balls) - 1)], *balls[-1], len(balls), reward])
        return np.array(rows)

    twin = rewardlab.make(task_id)
    ours, theirs = sample(twin), sample(gymnasium.make(task_id))
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / len(ours))
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 4 * error).all()
    assert twin.action_space.n == 3 and ours[:, -1].min() == -1


@pytest.mark.parametrize("size", [3, 5, 9, 15, "whole"])
@pytest.mark.parametrize("task_id", ["MiniGrid-KeyCorridorS4R3-v0", "MiniGrid-Fetch-8x8-N3-v0"])
def test_other_views_are_minigrids(task_id, size):
    if size == "whole":
        twin, real = (
            rewardlab.make(task_id, fully_obs=True),
            FullyObsWrapper(gymnasium.make(task_id)),
        )
    else:
        twin, real = (
            make(task_id, agent_view_size=size) for make in (rewardlab.make, gymnasium.make)
        )
    assert sum((play_beside(twin, real, seed, meddler, 200) for seed in range(4)), Counter())[
        "moved"
    ]


@pytest.mark.parametrize("task_id", PLAIN_IDS)
def test_twin_matches_minigrid(task_id):
    twin, real = rewardlab.make(task_id), gymnasium.make(task_id).unwrapped
    tally, present = Counter(), set()
    for seed in range(6):
        real.reset(seed=seed)
        present |= {item.type for item in real.grid.grid if item}
        tally += play_beside(twin, real, seed, winner, 1000)
        tally += play_beside(twin, real, seed, meddler, 150)
        if "lava" in present:
            tally += play_beside(twin, real, seed, daredevil, 150)

    # The comparison is only worth something if everything that can happen did.
    expected = {"moved", "bumped"}
    expected |= {"success"} if "Playground" not in task_id else set()
    expected |= {"failure"} if "lava" in present else set()
    expected |= {"picked_up", "dropped"} if "key" in present else set()
    expected |= {"opened"} if "door" in present else set()
    expected |= {"closed"} if "door" in present and "Unlock" not in task_id else set()
    assert expected <= set(tally)


def test_every_family_is_covered():
    ids = {
        name for name in gymnasium.registry if name.startswith("MiniGrid-") and "WFC" not in name
    }
    assert set(covered_ids()) == ids


@pytest.mark.parametrize(("limit", "ending"), [(4, "timeout"), (5, "success")])
def test_flags_on_the_last_step(limit, ending):
    twin = rewardlab.make("MiniGrid-Empty-5x5-v0", max_steps=limit)
    real = gymnasium.make("MiniGrid-Empty-5x5-v0", max_steps=limit).unwrapped
    tally = play_beside(twin, real, 0, winner, 10)
    assert (tally["t"], tally[ending], tally["timeout"] + tally["success"]) == (limit, 1, 1)


@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        ("MiniGrid-DoorKey-5x5-v0", {"size": 7}),
        # The target may look just like the door's key, and a box vanishes when toggled.
        ("MiniGrid-KeyCorridorS4R3-v0", {"obj_type": "key"}),
        ("MiniGrid-KeyCorridorS4R3-v0", {"obj_type": "box"}),
    ],
)
def test_options_reach_minigrid(task_id, options):
    twin, real = rewardlab.make(task_id, **options), gymnasium.make(task_id, **options).unwrapped
    tally = sum((play_beside(twin, real, seed, meddler, 300) for seed in range(8)), Counter())
    assert tally["picked_up"]


def test_unseeded_resets_follow_minigrid():
    twin, real = rewardlab.make("MiniGrid-Unlock-v0"), gymnasium.make("MiniGrid-Unlock-v0")
    for seed in (7, None, None, None):
        assert_same_view(twin.reset(seed=seed)[0], real.reset(seed=seed)[0])


@pytest.mark.parametrize("task_id", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-LavaGapS5-v0"])
def test_training_rollouts_replay_in_minigrid(task_id):
    """The batched path: autoreset, interning and episodes that cross rollouts."""
    task = load_task(task_id, {"max_steps": 70})
    environments = task.environments(np.random.default_rng(0), 3, 50, LevelSeeds(11, 1))
    reals = [gymnasium.make(task_id, max_steps=70) for _ in range(3)]
    current = [real.reset(seed=11)[0] for real in reals]
    endings = 0
    for _ in range(6):
        rollout = environments.rollout(task.random_policy)
        assert len(np.unique(rollout.observations, axis=0)) == len(rollout.observations)
        views = [
            {"image": view.images(row), "direction": row[view.SIZE**2]}
            for row in rollout.observations
        ]
        batch = rollout.batch
        for at in np.ndindex(3, 50):
            env = at[0]
            assert_same_view(views[rollout.seen[at]], current[env])
            assert batch.before["x"][at] == reals[env].unwrapped.agent_pos[0]
            current[env], reward, terminated, truncated, _ = reals[env].step(rollout.actions[at])
            assert (batch.facts["native"][at], batch.terminated[at]) == (reward, terminated)
            assert batch.ended[at] == (terminated or truncated)
            if not terminated:
                assert_same_view(views[rollout.reached[at]], current[env])
            if terminated or truncated:
                current[env] = reals[env].reset(seed=11)[0]
                endings += 1
    assert endings >= 12


def test_a_rollout_does_not_depend_on_which_levels_are_already_built():
    task = load_task("MiniGrid-DoorKey-6x6-v0", {"max_steps": 5})

    def views():
        environments = task.environments(np.random.default_rng(3), 8, 40, LevelSeeds(0, 500))
        rollout = environments.rollout(task.random_policy)
        return rollout.observations[rollout.seen]

    cold, warm = views(), views()
    np.testing.assert_array_equal(cold, warm)
    assert len(np.unique(cold[:, ::5].reshape(64, -1), axis=0)) > 20


def test_what_the_twin_cannot_run_is_adapted_or_refused():
    class Mist(Wall):
        def can_overlap(self):
            return True

    misty = rewardlab.make("MiniGrid-LavaGapS5-v0", obstacle_type=Mist)
    assert not misty.compiled and "holds a Mist with behaviour of its own" in misty.path
    with pytest.raises(rewardlab.InputError, match="found no level"):
        rewardlab.make("MiniGrid-MultiRoom-N6-v0", minNumRooms=200, maxNumRooms=200)
    with pytest.raises(rewardlab.InputError, match="agent_view_size = 4: input should be odd"):
        rewardlab.make("MiniGrid-Empty-5x5-v0", agent_view_size=4)
