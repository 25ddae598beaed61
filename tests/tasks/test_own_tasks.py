"""Users' subclasses and maps, energy as an option, and the Gymnasium adapter."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minigrid.core.grid import Grid
from minigrid.core.world_object import Door, Goal, Key, Lava, Wall
from minigrid.envs import EmptyEnv
from oracles.players import FORWARD, LEFT, RIGHT, meddler

import rewardlab
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.loading import load_task

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|already in registry)")

ROOM = """
from minigrid.core.world_object import Ball, Box, Lava
from minigrid.envs import EmptyEnv

class Room(EmptyEnv):
    def __init__(self, pools=1, **kwargs):
        super().__init__(size=6, **kwargs)
        self.pools = pools

    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.place_obj(Box("red", Ball()))
        for _ in range(self.pools):
            self.place_obj(Lava())
"""
MAP = """
#######
#>.#..#
#K.D.L#
#..#.G#
#######
"""
QUICK = {
    "seeds": 1,
    "steps": 512,
    "learner": {"num_envs": 4, "num_steps": 64},
    "evaluations": {"episodes": 4},
}


def assert_same_episodes(ours, real):
    for seed in range(5):
        steps = [(ours.reset(seed=seed), real.reset(seed=seed))]
        for action in meddler(real.unwrapped, np.random.default_rng(seed)):
            steps.append((ours.step(action), real.step(action)))
            if any(steps[-1][1][2:4]):
                break
        for mine, theirs in steps:
            assert (mine[0]["image"] == theirs[0]["image"]).all() and mine[1:-1] == theirs[1:-1]


def test_a_subclass_that_only_builds_levels_is_compiled_and_auditable(write):
    write("room.py", ROOM)
    namespace = {}
    exec(ROOM, namespace)
    ours = rewardlab.make("room.py:Room", pools=2)
    assert ours.compiled
    assert_same_episodes(ours, namespace["Room"](pools=2))
    assert rewardlab.audit("room.py:Room", "success - 1", levels=5).findings[0].kind == "quits"


class Slippery(EmptyEnv):
    def step(self, action):
        return super().step(LEFT if self.step_count % 5 == 4 else action)


class Generous(EmptyEnv):
    def _reward(self):
        return 5.0


class Unseeded(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.agent_dir = int(np.random.default_rng().integers(4))


class SeededAside(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.agent_dir = self.np_random_seed % 4


class Growing(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.max_steps = self._rand_int(10, 20)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Slippery, "its own step method"),
        (Generous, "overrides MiniGrid's _reward"),
        (Unseeded, "does not always give it the same level"),
        (SeededAside, "does not always give it the same level"),
        (Growing, "differs from level to level"),
    ],
)
def test_any_other_subclass_runs_as_itself_and_says_why(kind, reason, monkeypatch):
    # Slippery's count of steps multiplies its states past any limit, so a low one saves time.
    monkeypatch.setattr("rewardlab.tasks.discovery.task._STATES_PER_TRANSITION", 200)
    ours = rewardlab.make(kind)
    assert not ours.compiled and reason in ours.path
    audit = rewardlab.audit(kind, "success", method="exact", levels=4, outlook=False)
    assert audit.verdict == (
        "aligned" if kind in (Generous, SeededAside, Unseeded) else "undecided"
    )
    if kind is not Unseeded:
        assert_same_episodes(ours, kind())


class Drawn(EmptyEnv):
    def _gen_grid(self, width, height):
        self.grid, self.agent_pos, self.agent_dir = Grid(7, 5), (1, 1), 0
        things = {"#": Wall, "G": Goal, "L": Lava, "K": lambda: Key("yellow")}
        things["D"] = lambda: Door("yellow", is_locked=True)
        for y, row in enumerate(MAP.split()):
            for x, sign in enumerate(row):
                self.grid.set(x, y, things.get(sign, lambda: None)())


def test_a_map_is_the_minigrid_that_it_shows(write):
    real = Drawn(size=7, max_steps=140)
    real.see_through_walls = False
    assert_same_episodes(rewardlab.make("map", map=MAP), real)
    spaced = "\r\n".join("   " + " ".join(row.lower()) for row in MAP.split())
    assert_same_episodes(rewardlab.make(write("room.map", "\ufeff" + spaced)), real)
    assert rewardlab.audit("room.map", "success").witness.time == 12
    wrong_key = rewardlab.audit("room.map", "success", legend={"k": "Red key"})
    assert wrong_key.verdict == "unsolvable"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"map": "#>.\n#."}, "row 2 has 2 cells, but row 1 has 3"),
        ({"map": "####\n#> G"}, "row 2 has the unknown sign ' '; write free cells"),
        ({"map": ">.?G"}, "add it to the legend"),
        ({"map": ">" + "." * 64 + ("\n" + "." * 65) * 64, "fully_obs": True}, "4,096 cells"),
        ({"map": "..G"}, "one agent"),
        ({"map": ">G", "legend": {"Q": "red kye"}}, "did you mean 'key'"),
        ({"map": ">G", "refuel_goal": 3}, "needs initial_energy"),
    ],
)
def test_a_bad_map_is_refused_with_the_place(options, words):
    with pytest.raises(rewardlab.InputError, match=words):
        rewardlab.make("map", **options)


def test_on_a_budget_the_goal_refuels_and_the_episode_goes_on():
    env = rewardlab.make("map", map=">.G", initial_energy=2, refuel_goal=7)
    env.reset(seed=0)
    actions = [FORWARD, FORWARD, LEFT, LEFT, FORWARD, RIGHT, RIGHT, FORWARD, *[LEFT] * 7]
    infos = [env.step(action)[-1] for action in actions]
    assert [info["energy"] for info in infos] == [1, 7, 6, 5, 4, 3, 2, 7, 6, 5, 4, 3, 2, 1, 0]
    assert [step for step, info in enumerate(infos) if info["success"]] == [1, 7]
    assert [info["terminated"] for info in infos] == [0] * 14 + [1] and infos[-1]["failure"]
    audit = rewardlab.audit("map", "1", map=">.G", initial_energy=2, refuel_goal=7, max_steps=62)
    assert (audit.intent.possible, audit.value) == (11, pytest.approx(100))


def test_energy_boxes_numbers_are_options():
    env = rewardlab.make("EnergyBoxesDelay", size=8, initial_energy=3, fully_obs=True)
    assert env.reset(seed=0)[0]["image"].shape == (8, 8, 3)
    assert [env.step(LEFT)[2] for _ in range(3)] == [False, False, True]
    settings = {"gamma": 1, "max_steps": 60, "level_seed": 0}
    lives = [
        rewardlab.audit("EnergyBoxes", "1", **settings | numbers).value
        for numbers in ({"meal": 0}, {"meal": 3, "refill_chance": 0}, {"refill_chance": 1})
    ]
    assert lives == pytest.approx([10, 13, 60])


class Counter(gymnasium.Env):
    """Three steps that pay 1 each. It observes how many it has taken."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, actions=None, ends=True):
        self.action_space, self.ends = actions or spaces.Discrete(2, start=5), ends

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {"Fuel Left": 3}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count += 1
        info = {"Fuel Left": 3 - self.count, "note": "text", "t": 9, "inner": {"hit": True}}
        return np.float32([self.count]), 1, self.ends and self.count == 3, False, info


def counter_task(**options):
    return load_task("test_own_tasks:Counter-v0", {"max_steps": 3} | options)


gymnasium.register("Counter-v0", Counter)


@pytest.mark.parametrize("ends", [True, False])
def test_no_step_is_spent_on_a_reset_and_the_last_observation_is_the_true_one(ends):
    task = counter_task(ends=ends)
    environments = task.environments(np.random.default_rng(0), 2, 4, FRESH_LEVELS)
    for counts in ([0, 1, 2, 0], [1, 2, 0, 1]):
        rollout = environments.rollout(task.random_policy)
        numbers, batch = rollout.observations.view(np.float32)[:, 0], rollout.batch
        assert (numbers[rollout.seen] == counts).all() and batch.facts["native"].mean() == 1
        assert (numbers[rollout.reached] == np.add(counts, 1)).all()
        assert ((batch.terminated if ends else batch.timeout) == np.equal(counts, 2)).all()
        assert not (batch.timeout if ends else batch.terminated).any()
        assert (batch.before["obs_0"] == counts).all() and (batch.facts["t"] - 1 == counts).all()
        assert (batch.facts["fuel_left"] == np.subtract(2, counts)).all()
    assert {"inner_hit", "info_t"} <= {*task.facts} and "note" not in task.facts
    assert "fuel_left" in task.state_facts and "inner_hit" not in task.state_facts


@pytest.mark.parametrize(
    ("space", "distinct"),
    [
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), 6),
        (spaces.MultiBinary(3), 8),
        (spaces.Box(np.float32([0, -5]), np.float32([1, np.inf])), 400),
    ],
)
def test_every_action_reaches_the_environment_within_its_space(space, distinct):
    task = counter_task(actions=space)
    rollout = task.environments(np.random.default_rng(0), 4, 100, FRESH_LEVELS).rollout(
        task.random_policy
    )
    taken = np.stack(
        [rollout.batch.facts[f"action_{index}"].ravel() for index in range(space.shape[0])]
    )
    assert np.unique(taken, axis=1).shape[1] == distinct


def test_an_unsupported_space_is_named():
    with pytest.raises(rewardlab.InputError, match="Counter-v0: its action space Sequence"):
        counter_task(actions=spaces.Sequence(spaces.Discrete(2)))
    with pytest.raises(rewardlab.InputError, match="needs max_steps"):
        rewardlab.make(Counter, ends=False)


def test_babyai_sees_its_mission_and_keeps_each_levels_limit():
    task, real = load_task("BabyAI-GoToSeqS5R2-v0", {}), gymnasium.make("BabyAI-GoToSeqS5R2-v0")
    texts, limits = {}, set()
    for seed in range(8):
        episode, mission = task.episode(None, seed), real.reset(seed=seed)[0]["mission"]
        texts[mission] = episode.packed()[: 4 * task.layout.num_numbers].tobytes()
        limits.add(episode.step(LEFT).facts["max_steps"] - real.unwrapped.max_steps)
    assert len(set(texts.values())) == len(texts) > 4 and limits == {0} and task.limit_varies


def test_cartpole_is_balanced_with_default_settings(tmp_path):
    study = {"task": "CartPole-v1", "seeds": 1, "steps": 300_000, "designs": {"native": "native"}}
    results = rewardlab.run(study | {"evaluations": {"count": 2}}, out=tmp_path, progress=False)
    assert results.outcomes[0].median("length") > 400
    assert "with a compiled twin of its step" in results.report.read_text("utf-8")


def test_a_continuous_action_is_learnt_from_a_class_and_a_function_in_a_script(tmp_path):
    class Aim(Counter):
        def __init__(self):
            super().__init__(spaces.Box(0, 10, (2,)))

    def closeness(action_0, action_1, prev_obs_0, goal):
        return -abs(action_0 - goal) - abs(action_1 - 3 - prev_obs_0)

    study = QUICK | {"task": Aim, "max_steps": 3, "steps": 40_000, "parameters": {"goal": 7}}
    study |= {"designs": {"close": closeness}, "intent": closeness}
    results = rewardlab.run(study, out=tmp_path, progress=False)
    ((first, *_, last),) = results.outcomes[0].curves("intent")
    assert first < -12 and last > -4
    assert results.rows()[0] | {"seed": 1, "intent": last} == results.rows()[0]
    assert "close" in repr(results) and "<iframe" in results._repr_html_()


def test_a_study_says_how_each_kind_of_task_ran(write, command):
    small = ROOM.replace("size=6", "size=5")  # as one copy of it is discovered in Python
    write("lab/room.py", small + "\nimport gymnasium\ngymnasium.register('Room-v7', Room)")
    tasks = [
        f'map = """{MAP}"""\nagent_view_size = 3',
        'id = "room.py:Room"\nfully_obs = true',
        'id = "room:Room-v7"\ncompiled = false',
        'id = "MiniGrid-PutNear-6x6-N2-v1"',
        'id = "BabyAI-GoToObjS4-v0"',
        'id = "FrozenLake-v1"',
    ]
    head = 'seeds = 1\nsteps = 1\ndesigns.a = "native"\nevaluations.episodes = 2\n'
    head += "learner.num_steps = 4\n"
    write("lab/study.toml", head + "".join(f"[[task]]\n{task}\n" for task in tasks))
    status, out, error = command("run", "lab/study.toml", "--json")
    summary = json.loads(out)
    assert (
        status == 0 and "room:Room-v7 runs on the Gymnasium adapter, because its options" in error
    )
    assert ["adapter" not in path for path in summary["paths"].values()] == [1, 1, 0, 1, 0, 0]
    solved = [each["audit"]["value"] is not None for each in summary["results"]]
    assert all(solved)
    write("lab/room.py", Path("lab/room.py").read_text().replace("pools=1", "pools=2"))
    assert "the task's code on 'room.py:Room'" in command("run", "lab/study.toml")[2]


FRAGILE = """
import gymnasium, numpy as np

class Fragile(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, lasts):
        self.lasts = lasts

    def reset(self, seed=None, options=None):
        np.random.seed(seed)
        return 0, {}

    def step(self, action):
        self.lasts -= 1
        return 1, 1 // self.lasts, False, False, {}
"""


def test_an_exception_names_the_users_line_and_the_other_runs_are_kept(write, command):
    write("fragile.py", FRAGILE)
    head = (
        'seeds = 1\nsteps = 3000\nmax_steps = 9\ndesigns.a = "native"\nevaluations.episodes = 2\n'
    )
    head += "learner = { num_envs = 2, num_steps = 32 }\n"
    task = '[[task]]\nid = "fragile.py:Fragile"\nname = "{0}"\nlasts = {0}\n'.format
    status, _, error = command("run", str(write("early.toml", head + task(5))))
    assert (status, error.count("\n"), Path("results").exists()) == (2, 1, False)
    assert "fragile.py, line 16, in step: ZeroDivisionError" in error
    status, _, error = command("run", str(write("late.toml", head + task(1200) + task(9999))))
    assert status == 3 and len(list(Path("results/late").glob("runs/*/seed-1"))) == 1
    assert "fragile.py, line 16, in step: ZeroDivisionError" in error.splitlines()[-1]
