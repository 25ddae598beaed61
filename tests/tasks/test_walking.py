"""Discovery walks one whole environment, so ordinary ways to write it cannot change the model."""

import collections
import itertools
import math
import random
import time
import tracemalloc

import gymnasium
import numpy as np
import pytest
import scipy.stats
from gymnasium import spaces

import rewardlab

QUICK = {"method": "exact", "repair": False, "outlook": False}


def audit(task, reward="success", **options):
    return rewardlab.audit(task, reward, **{"intent": "success", **QUICK, **options})


@pytest.mark.parametrize(
    ("task", "reward", "limit", "verdict"),
    [
        ("stock.py:Stock", "success + 0.1 * took", 100, "misaligned"),
        ("holders.py:Scratch", "success", 200, "aligned"),
        ("holders.py:Shared", "success", 20, "aligned"),
        ("shelf.py:Shelf", "success + 0.1", 20, "misaligned"),
    ],
)
def test_views_folders_globals_and_equal_arrays(task, reward, limit, verdict, faults):
    assert audit(task, reward, max_steps=limit).verdict == verdict


def test_memory_does_not_grow_with_states_times_size(faults):
    audit("holders.py:Corridor", max_steps=200)  # so that imports do not count
    tracemalloc.start()
    try:
        verdict = audit("holders.py:Prices", max_steps=200).verdict
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert verdict == "aligned" and peak < 20 * 48e6  # each copy holds 48 MB, and has 100 states


def test_a_draw_that_cannot_be_forced_is_no_error(faults):
    assert audit("holders.py:Noisy", max_steps=200).lacks_model


def test_the_shop_has_the_value_of_its_poisson_demand(faults):
    chances = np.append(scipy.stats.poisson.pmf(range(5), 1.5), scipy.stats.poisson.sf(4, 1.5))
    values = np.zeros(6)
    for _ in range(30):
        held = np.minimum(5, np.add.outer(range(6), range(4)))[..., None]
        sold = np.minimum(held, range(6))
        pay = 3 * sold - 2 * np.arange(4)[:, None] - 0.1 * (held - sold)
        values = ((pay + values[held - sold]) @ chances).max(axis=1)
    intent = "3 * sold - 2 * bought - 0.1 * kept"
    found = audit("shop.py:Shop", "3 * sold - 0.1 * kept", intent=intent, max_steps=30)
    assert (found.verdict, found.intent.possible) == ("misaligned", pytest.approx(values[2]))


def test_a_truncation_that_depends_on_the_state_is_no_fixed_limit(faults):
    found = audit("racer.py:Racer", time_limit="deadline")
    assert (found.verdict, found.witness.time) == ("aligned", 40)
    assert found.value == pytest.approx(0.99**39)


def test_a_fall_that_is_reported_as_truncated(faults):
    assert "reports `truncated`" in audit("cliff.py:Cliff", "native", max_steps=20).lacks_model
    found = audit("cliff.py:Cliff", "native", max_steps=20, time_limit="deadline")
    assert (found.verdict, found.value, found.witness.time) == ("misaligned", -1, 1)


def test_the_attribute_that_reset_forgets_is_named(faults):
    assert "`reset` does not clear `self.clock`" in audit("carry.py:Carry", max_steps=30).message


class Lane(gymnasium.Env):
    """Cell 3 is the goal. Subclasses add to a step, whose own limit is 12."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        self.begin()
        return 0, {}

    def step(self, action):
        self.x, self.steps = max(0, self.x + 2 * int(action) - 1), self.steps + 1
        info = {"success": self.x == 3, "bonus": 0} | self.more()
        return self.x, 0.0, self.x == 3, self.steps >= 12, info

    def begin(self):
        pass

    def more(self):
        return {}


def test_a_fact_that_is_nan_is_an_error_and_no_growing_state():
    class Gap(Lane):
        def more(self):
            return {"bonus": math.nan if self.x == 2 else 0}

    with pytest.raises(rewardlab.InputError, match="not finite"):
        audit(Gap, "success + bonus")


def test_a_counter_that_matters_on_one_step_in_one_state_is_found():
    class Once(Lane):
        def more(self):
            return {"bonus": self.steps == 11 and self.x == 2}

    assert audit(Once, "bonus", gamma=1).value == 1
    assert audit(Once).coverage.states == 3


def test_a_list_with_a_second_name_is_never_replaced():
    class Aliased(Lane):
        def begin(self):
            self.log = self.visits = []

        def more(self):
            self.log.append(0)
            return {"bonus": len(self.visits) == 9}

    assert audit(Aliased, "bonus", gamma=1).value == 1


def test_nothing_is_copied_or_replaced():
    class Precious:
        def __reduce_ex__(self, protocol):
            raise AssertionError("copied")

        def __deepcopy__(self, memo):
            raise AssertionError("copied")

    class Keeper(Lane):
        def __init__(self):
            self.kept = Precious()
            self.is_same = lambda kept=self.kept: kept is self.kept

        def more(self):
            assert self.is_same()
            return {}

    assert audit(Keeper).verdict == "aligned"


def test_equal_objects_are_told_apart_by_identity():
    class Item:
        pass

    class Chooser(Lane):
        def begin(self):
            self.items = [Item(), Item()]
            self.held = self.items[0]

        def more(self):
            if self.x == 2:
                self.held = self.items[1]
            return {"bonus": self.x == 0 and self.held is self.items[1]}

    assert audit(Chooser, "bonus", gamma=1).value == 9


def test_a_rare_change_to_a_large_array_is_found():
    class Field(Lane):
        def __init__(self):
            self.cells = np.zeros((400, 400))

        def begin(self):
            self.cells[7, 7] = 0

        def more(self):
            self.cells[7, 7] = self.cells[7, 7] or self.x == 2
            return {"bonus": self.x == 0 and self.cells[7, 7]}

    assert audit(Field, "bonus", gamma=1).value == 9


class Busy(Lane):
    """It keeps the books that training scripts like to read."""

    lifetime = 0

    def __init__(self):
        self.episodes, self.returns, self.heat = 0, collections.deque(maxlen=9), np.zeros(4)

    def begin(self):
        self.episodes, self.rewards, self.done = self.episodes + 1, [], False

    def step(self, action):
        assert not self.done
        observation, reward, terminated, truncated, info = super().step(action)
        Busy.lifetime += 1
        self.heat[self.x] += 1
        self.rewards.append(reward)
        self.done = terminated or truncated
        if self.done:
            self.returns.append(sum(self.rewards))
            info["length"] = len(self.rewards)
        return observation, reward, terminated, truncated, info | {"now": time.perf_counter()}


def wrapped():
    env = gymnasium.wrappers.RecordEpisodeStatistics(Busy())
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.wrappers.FlattenObservation(env))
    return gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.FrameStackObservation(env, 3))


@pytest.mark.parametrize("task", [Busy, wrapped])
def test_bookkeeping_stays_out_of_the_state(task):
    found = audit(task, max_steps=50)  # past its own limit
    assert (found.value, found.coverage.states) == (pytest.approx(0.99**2), 3), found.message
    assert found.coverage.max_steps == 12


def test_a_fact_that_no_model_can_hold_is_refused_only_if_it_is_read():
    assert "the fact now differs" in audit(Busy, "success + now").lacks_model
    assert "does not clear" in audit(wrapped, "success + native").lacks_model


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: rng.poisson(4.5), 4.5),
        (lambda rng: rng.poisson([1, 2]).sum(), 3),
        (lambda rng: rng.geometric(0.25), 4),
        (lambda rng: rng.binomial(7, 0.3), 2.1),
        (lambda rng: rng.negative_binomial(3, 0.6), 2),
        (lambda rng: rng.hypergeometric(4, 6, 5), 2),
        (lambda rng: rng.multinomial(4, [0.2, 0.3, 0.5])[1], 1.2),
        (lambda rng: rng.integers([1, 2], 5, endpoint=True).sum(), 6.5),
        (lambda rng: rng.choice(5, 2, replace=False).max(), 3),
        (lambda rng: 1 - rng.random() / 2 > 0.9, 0.2),
        (lambda rng: int(rng.uniform(-2.5, 1.5)), -0.375),
        (lambda rng: (rng.random(3) < 0.25).sum(), 0.75),
        (lambda rng: random.getrandbits(2), 1.5),
        (lambda rng: random.choices([0, 4], cum_weights=[3, 4])[0], 1),
    ],
)
def test_each_listed_distribution_has_its_mean(draw, mean):
    class Drawn(Lane):
        def step(self, action):
            return 0, float(draw(self.np_random)) * action, True, False, {}

    found = audit(Drawn, "native + 100 * action", intent="action", max_steps=1)
    assert found.value == pytest.approx(100 + mean, abs=1e-9), found.message


def test_state_that_python_cannot_read_is_named():
    class Scripted(Lane):
        def begin(self):
            self.script = (step for step in itertools.count())

    assert "`self.script` holds a generator object" in audit(Scripted).lacks_model


def test_an_unseeded_layout_gets_no_verdict_for_one_copy():
    layouts = itertools.count()

    class Unseeded(Lane):
        def __init__(self):
            self.rng, self.paying = np.random.default_rng(), next(layouts) % 3

        def more(self):
            self.x *= self.rng.random() < 0.5
            return {"bonus": self.x == self.paying}

    assert audit(Unseeded, "bonus").lacks_model


def test_a_truncation_by_the_state_keeps_the_counter_out_of_it():
    class Ledge(Lane):
        def step(self, action):
            has_fallen = self.x == 2 and action == 0
            *result, _, info = super().step(action)
            return *result, bool(self.steps >= 12 or has_fallen), info

    found = audit(Ledge, max_steps=12, time_limit="deadline")
    assert (found.value, found.coverage.states) == (pytest.approx(0.99**2), 3)
