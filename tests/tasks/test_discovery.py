"""Models that are discovered from Python environments are exact, or are not given at all."""

import itertools
import random
import threading
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minigrid.envs import DistShiftEnv
from minigrid.wrappers import NoDeath

import rewardlab

STATES, LIMIT = 4, 7
QUICK = {"method": "exact", "repair": False, "outlook": False}
# Each draws one of three outcomes with the chances 1/4, 1/4 and 1/2.
DRAWS = {
    "compared": lambda env: (u := env.np_random.random()) > 0.25 and 1 + (u >= 0.5),
    "two draws": lambda env: 2 if env.np_random.uniform(0, 10) < 5 else env.np_random.integers(2),
    "choice": lambda env: env.np_random.choice(3, p=[0.25, 0.25, 0.5]),
    "cumulative": lambda env: np.argmax(np.array([0.25, 0.5, 1]) > env.np_random.random()),
    "own generator": lambda env: min(env.rng.permutation(4)[0], 2),
    "np.random": lambda env: min(np.random.randint(4), 2),  # noqa: NPY002
    "random": lambda env: min(int(4 * random.random()), 2),
    "choices": lambda env: random.choices(range(3), [1, 1, 2])[0],
}


def random_table(seed):
    """[state, action, outcome] of the next state, which is STATES at an end, and of two facts."""
    rng = np.random.default_rng(seed)
    return rng.integers([STATES + 1, 4, 2], size=(STATES, 2, 3, 3))


def as_environment(table, draw):
    class Written(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(STATES + 1), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.rng = np.random.default_rng(seed)
            self.at, self.clock, self.earned, self.history = 0, 0, 0.0, []
            return 0, {}

        def step(self, action):
            self.at, paid, good = table[self.at, action, int(draw(self))].tolist()
            self.clock, self.earned = self.clock + 1, self.earned + paid
            self.history.append(action)
            info = {"good": good, "clock": self.clock, "earned": self.earned}
            return self.at, paid - 1, self.at == STATES, self.clock >= LIMIT, info

    return Written


def as_csv(table):
    rows = ["state,action,next_state,probability,done,native,good"]
    for state, action, outcome in np.ndindex(table.shape[:3]):
        after, paid, good = table[state, action, outcome]
        chance, done = (0.25, 0.25, 0.5)[outcome], int(after == STATES)
        rows.append(f"s{state},a{action},s{after % STATES},{chance},{done},{paid - 1},{good}")
    return "\n".join(rows)


@pytest.mark.parametrize(("seed", "style"), list(enumerate([*DRAWS] * 2)))
def test_a_table_written_in_python_gets_the_tables_own_numbers(seed, style, write):
    table = random_table(seed)
    write("t.csv", as_csv(table))
    reward = ("native", "native + once(good) - 0.1 * t")[seed // len(DRAWS)]
    options = {"intent": "good", "max_steps": LIMIT, "gamma": 0.9, **QUICK}
    found, known = (
        rewardlab.audit(task, reward, **options)
        for task in (as_environment(table, DRAWS[style]), "t.csv")
    )
    assert (found.verdict, found.value) == (known.verdict, pytest.approx(known.value)), (
        found.message
    )
    assert found.intent.model_dump() == pytest.approx(known.intent.model_dump())
    assert found.coverage.states <= 2 * STATES  # no counter, total or history is in the state


@pytest.mark.parametrize("fact", ["clock", "earned"])
def test_a_counter_or_a_total_joins_the_state_if_a_formula_reads_it(fact):
    table = np.zeros((STATES, 2, 3, 3), int)
    table[:, 1, :, 1] = 1
    options = {"intent": "action", "gamma": 1, **QUICK}
    found = rewardlab.audit(as_environment(table, lambda env: 0), fact, **options)
    assert found.value == sum(range(LIMIT + 1))


def test_the_cases_that_users_bring(environments):
    ledge = rewardlab.audit("ledge.py:Ledge", "native", intent="success", max_steps=50)
    assert (ledge.findings[0].kind, ledge.intent.possible) == ("idles", pytest.approx(0.216))
    options = {
        "intent": "success",
        "max_steps": 50,
        "parameters": {"w": 0.1},
        "scan": {"w": (0, 1)},
    }
    parcel = rewardlab.audit("parcel.py:Parcel", "success + w * picked", **options)
    assert (parcel.findings[0].kind, parcel.repairs[0].kind) == ("loop", "once")
    assert parcel.aligned_ranges["w"] == [(0, pytest.approx(0.0195, abs=1e-4))]
    gap = rewardlab.audit("gap.py:PricedGap", "native", levels=3, repair=False)
    assert (gap.findings[0].kind, gap.value, gap.coverage.method) == ("quits", -0.5, "exact")


@pytest.mark.parametrize("reward", ["native", "success + 0.1 * picked_up - 0.01 * prev(x)"])
def test_the_real_minigrid_has_the_compiled_simulators_numbers(reward):
    options = {"level_seed": 1, "max_steps": 14, **QUICK}
    real, twin = (
        rewardlab.audit("MiniGrid-DoorKey-5x5-v0", reward, compiled=each, **options)
        for each in (False, True)
    )
    assert (real.verdict, real.value) == (twin.verdict, pytest.approx(twin.value))


def test_a_wrapper_is_part_of_the_model():
    def forgiving():
        return NoDeath(DistShiftEnv(max_steps=40), ("lava",), death_cost=-0.001)

    audit = rewardlab.audit(forgiving, "success - 0.5", level_seed=0)
    assert (audit.verdict, audit.witness.time) == ("aligned", 6)


class Corridor(gymnasium.Env):
    """The far end pays, but only if the lever has been pulled. Subclasses hide the lever."""

    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        self.lever(False)
        return 0, {}

    def step(self, action):
        self.at += int(action)
        if self.at == 7 and not action:
            self.lever(True)
        return self.at, float(self.at == 8 and self.lever()), self.at == 8, False, {}

    def lever(self, value=None):
        self.pulled = self.pulled if value is None else value
        return self.pulled


LEVER = [False]


def hiding(place):
    class Hidden(Corridor):
        def __init__(self):
            lock, cell = threading.Lock(), [False]

            def in_a_lock(value):
                if value is not None and value != lock.locked():
                    lock.acquire() if value else lock.release()
                return lock.locked()

            def in_a_closure(value):
                cell[0] = cell[0] if value is None else value
                return cell[0]

            self.keeper = in_a_lock if place == "C object" else in_a_closure

        def lever(self, value=None):
            if place != "global":
                return self.keeper(value)
            LEVER[0] = LEVER[0] if value is None else value
            return LEVER[0]

    return Hidden


def test_state_in_an_attribute_is_found_however_rarely_it_changes():
    audit = rewardlab.audit(Corridor, "native", intent="native", max_steps=12)
    assert (audit.verdict, audit.value) == ("aligned", pytest.approx(0.99**8))


@pytest.mark.parametrize("place", ["global", "closure", "C object"])
def test_state_outside_the_attributes_is_found_too(place):
    audit = rewardlab.audit(hiding(place), "native", intent="native", max_steps=12, **QUICK)
    assert (audit.verdict, audit.value) == ("aligned", pytest.approx(0.99**8))


class Learns(Corridor):
    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        return super().reset(**arguments)

    def lever(self, value=None):
        return self.episodes > 3


class Noisy(Corridor):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.np_random.random(), *rest


class Drifts(Corridor):
    def step(self, action):
        self.pulled = 0.7 * self.pulled + action * 0.1 + 0.01
        return 0, 0.0, False, False, {}


class Tires(Corridor):
    def step(self, action):
        return *super().step(action)[:3], self.at == 3, {}


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (Learns, "can give `self.episodes` different values"),
        (Noisy, "continuous random number"),
        (Drifts, "looks continuous"),
        (Tires, "`truncated` in some states, as early as step 3"),
        ("cooling.py:Cooling", "standard_normal"),
        ("doors.py:Doors", "copies of the environment differ"),
    ],
)
def test_a_task_with_no_model_says_why(task, words, environments):
    audit = rewardlab.audit(task, "native", intent="native", max_steps=60, method="exact")
    assert audit.verdict == "undecided" and words in audit.message


def test_a_state_that_grows_for_ever_is_solved_up_to_a_deadline():
    class Windy(Corridor):
        def reset(self, **arguments):
            self.clock = 0
            return super().reset(**arguments)

        def step(self, action):
            self.clock += 1
            self.at = (self.at + action * (self.clock % 2)) % 8
            return self.at, float(self.at), False, False, {}

    def best(steps):
        plans = itertools.product((0, 1), repeat=steps)
        return max((np.cumsum(np.arange(1, steps + 1) % 2 * plan) % 8).sum() for plan in plans)

    options = {"intent": "native", "max_steps": 9}
    assert "--time-limit deadline" in rewardlab.audit(Windy, "native", **options).message
    assert rewardlab.audit(Windy, "native", gamma=1, **options).value == best(9)


def test_taxis_fickle_passenger_is_in_the_model_although_p_lacks_him():
    options = {"intent": "native", "gamma": 1, **QUICK}
    plain, fickle = (
        rewardlab.audit("Taxi-v4", "native", fickle_passenger=each, **options)
        for each in (False, True)
    )
    assert plain.coverage.states < fickle.coverage.states and fickle.verdict == "aligned"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (lambda seed: random.Random(seed), 0.9999),
        (lambda seed: np.random.RandomState(seed), 0.9999),
        (lambda seed: np.random.default_rng(42), None),
        (lambda seed: types.SimpleNamespace(random=random.Random(seed).random), 0.9999),
    ],
)
def test_a_rare_draw_is_never_missed_and_a_fixed_one_is_no_chance(source, value):
    class Rare(Corridor):
        def reset(self, *, seed=None, options=None):
            self.rng = source(seed)
            return 0, {}

        def step(self, action):
            return 0, float(action and self.rng.random() > 1e-4), True, False, {}

    audit = rewardlab.audit(Rare, "native", intent="native", max_steps=5, **QUICK)
    assert audit.value == (value and pytest.approx(value, abs=1e-9)), audit.message
