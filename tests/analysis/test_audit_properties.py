"""The audit against brute force, against plain induction, and against the real environments."""

from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from oracles.brute_force import as_csv, choices, judged, outcomes, random_table, stationary_values

import rewardlab

SEEDS = range(40)


def numbers(audit):
    return audit.value, audit.intent.possible, audit.intent.worst, audit.intent.best


def audit_table(write, rows, reward, **settings):
    path = write("table.csv", as_csv(rows))
    return rewardlab.audit(path, reward, **{"intent": "want", "repair": False} | settings)


def check(audit, every_outcome):
    """`every_outcome` holds the (return, intent) of all policies, optimal or not."""
    _, possible, worst, _ = expected = judged(every_outcome)
    assert numbers(audit) == pytest.approx([float(each) for each in expected], abs=1e-9)
    spread = possible - min(intent for _, intent in every_outcome)
    if not spread:
        assert audit.verdict != "aligned"
    elif possible - worst > min(abs(possible), spread) / 50:
        assert audit.verdict == "misaligned"
    else:
        assert audit.verdict == "aligned" or audit.findings[0].kind == "stalls"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_discounted_optimum_is_that_of_brute_force(seed, write):
    rng = np.random.default_rng(seed)
    rows, gamma = random_table(rng, seed % 2, seed % 3), Fraction(rng.choice(["0.5", "0.9", "0"]))
    beyond = stationary_values(rows, gamma, lambda row: row.pay)
    if gamma == 0:  # every later step is worth nothing, but an agent is still greedy in each
        rows = [
            row
            for state in range(3)
            for choice in choices(rows, state)
            for row in choice
            if sum(each.probability * each.pay for each in choice) == beyond[state]
        ]
    found = outcomes(rows, 3, gamma, lambda row: row.pay, beyond)
    check(audit_table(write, rows, "pay", gamma=float(gamma), max_steps=3), found)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("reward", "pay"),
    [
        ("pay", lambda row, t, prized: row.pay),
        ("pay + once(prize)", lambda row, t, prized: row.pay + (row.prize and not prized)),
        (
            "pay + once(prize) * (t > 2)",
            lambda row, t, prized: row.pay + (row.prize and not prized and t > 2),
        ),
        ("pay * (1 - t / 3) - 0.1", lambda row, t, prized: row.pay * (3 - t) / 3 - Fraction(1, 10)),
    ],
)
def test_the_deadline_optimum_is_that_of_brute_force(seed, reward, pay, write):
    rng = np.random.default_rng(seed)
    rows, gamma = random_table(rng, seed % 2, seed % 3), Fraction(rng.choice(["1", "1", "0.9"]))
    limit = 3 if seed % 2 else 6
    audit = audit_table(
        write, rows, reward, gamma=float(gamma), max_steps=limit, time_limit="deadline"
    )
    check(audit, outcomes(rows, limit, gamma, pay))


@pytest.mark.parametrize("seed", SEEDS)
def test_gain_and_total_are_the_limits_of_discounting(seed, write):
    rows = random_table(np.random.default_rng(seed), seed % 2, seed % 3, states=4)
    if seed % 4 < 2:
        rows = [row._replace(pay=row.pay if row.done else min(row.pay, 0)) for row in rows]
    tiny = Fraction(1, 10**30)
    value = stationary_values(rows, 1 - tiny, lambda row: row.pay)[0]
    average = audit_table(write, rows, "pay", criterion="average", max_steps=5)
    assert average.value == pytest.approx(float(value * tiny), abs=1e-9)
    total = audit_table(write, rows, "pay", gamma=1, time_limit="none", max_steps=5)
    if abs(value) > 1e20:
        assert (total.value, total.findings[0].kind) == (None, "unbounded")
    else:
        assert total.value == pytest.approx(float(value), abs=1e-9)
        assert total.verdict != "undecided"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_potential_or_a_scale_changes_no_verdict(seed, write):
    rng = np.random.default_rng(seed)
    rows = random_table(rng, seed % 2, seed % 3, states=5)
    settings = [
        {"gamma": 0.9},
        {"gamma": 0.9, "time_limit": "deadline"},
        {"gamma": 1},
        {"criterion": "average"},
    ][rng.integers(4)] | {"max_steps": 12}
    plain = audit_table(write, rows, "pay", **settings)
    scale, weight = 10 ** rng.uniform(-14, 6), 10 ** rng.uniform(-3, 9)
    for reward in (
        f"{scale} * pay",
        f"{scale / 1e6} * (pay + potential({weight} * exp(height / 5)))",
    ):
        changed = audit_table(write, rows, reward, **settings)
        assert changed.verdict == plain.verdict
        assert numbers(changed)[1:] == pytest.approx(numbers(plain)[1:], abs=1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_a_scan_agrees_with_audits_of_single_values(seed, write):
    rng = np.random.default_rng(seed)
    rows = random_table(rng, seed % 2, seed % 3, states=5)
    settings = {"gamma": [0.9, 1][seed % 4 // 2], "max_steps": 10}
    reward = "pay + w * want + prize"
    ranges = audit_table(write, rows, reward, scan={"w": (-2, 2)}, **settings).aligned_ranges["w"]
    near_edges = [edge + side for span in ranges for edge in span for side in (-2e-6, 2e-6)]
    for value in np.clip([*rng.uniform(-2, 2, 12), *near_edges], -2, 2).tolist():
        verdict = audit_table(write, rows, reward, parameters={"w": value}, **settings).verdict
        assert (verdict == "aligned") == any(low <= value <= high for low, high in ranges)


def plain_induction(rows, limit, gamma):
    """Every state at every time, with nothing skipped."""
    offers = [choices(rows, state) for state in range(max(row.state for row in rows) + 1)]
    values = [[0.0] * len(offers)]
    for left in range(1, limit + 1):

        def worth(row, left=left):
            if row.duration > left:
                return 0.0
            later = 0.0 if row.done else values[left - row.duration][row.next_state]
            return float(row.probability) * (float(row.pay) + gamma**row.duration * later)

        values.append([max(sum(map(worth, choice)) for choice in offer) for offer in offers])
    return values[-1][0]


@pytest.mark.parametrize("seed", range(12))
def test_skipping_settled_states_changes_no_value(seed, write):
    rng = np.random.default_rng(seed)
    rows = []
    for row in random_table(rng, chance=seed % 2, durations=seed % 3, states=80):
        # A long thin task that pays only at its end, so that few values change at a time.
        after = (
            int(np.clip(row.state + rng.integers(-1, 4), 0, 79)) if row.action else row.state + 1
        )
        won = int(after == 80)
        rows.append(row._replace(next_state=min(after, 79), done=won, pay=won, height=0))
    audit = audit_table(write, rows, "pay", gamma=0.97, max_steps=130, time_limit="deadline")
    assert audit.value == pytest.approx(plain_induction(rows, 130, 0.97), rel=1e-12)
    assert audit.value > 0


def test_a_large_tangled_table_matches_value_iteration(write):
    rng, size = np.random.default_rng(0), 3000
    targets, pay = rng.integers(size, size=(size, 2, 3)), rng.random((size, 2)).round(3)
    lines = [
        f"{state},{action},{targets[state, action, way]},1/3,{pay[state, action]}"
        for state, action, way in np.ndindex(targets.shape)
    ]
    path = write("tangle.csv", "\n".join(["state,action,next_state,probability,pay", *lines]))
    values = np.zeros(size)
    for _ in range(700):
        values = (pay + 0.95 * values[targets].mean(axis=2)).max(axis=1)
    audit = rewardlab.audit(path, "pay", intent="pay", gamma=0.95, max_steps=100)
    assert (audit.verdict, audit.value) == ("aligned", pytest.approx(values[0], rel=1e-11))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "task",
    [
        "MiniGrid-DoorKey-6x6-v0",
        "MiniGrid-LavaCrossingS9N2-v0",
        "MiniGrid-KeyCorridorS3R1-v0",
        "MiniGrid-Unlock-v0",
        "MiniGrid-MultiRoom-N2-S4-v0",
    ],
)
def test_a_witness_earns_its_return_in_the_real_minigrid(task, seed):
    weights = np.random.default_rng(seed).choice([-0.2, 0, 0.02, 0.3], 3).tolist()
    reward = "native + {} * moved + {} * picked_up + {}".format(*weights)
    audit = rewardlab.audit(task, reward, level_seed=seed, repair=False)
    assert audit.witness.discounted == pytest.approx(audit.value)
    for episode in filter(None, (audit.witness, audit.intended)):
        env = gymnasium.make(task).unwrapped
        env.reset(seed=seed)
        rewards, over = [], False
        for action in episode.actions:
            assert not over
            place, hands = tuple(env.agent_pos), env.carrying
            _, native, terminated, truncated, _ = env.step(action)
            events = (tuple(env.agent_pos) != place, hands is None and env.carrying is not None, 1)
            rewards.append(native + np.dot(weights, events))
            over = terminated or truncated
        assert over and episode.intent == (native > 0)
        assert episode.undiscounted == pytest.approx(sum(rewards))
        assert episode.discounted == pytest.approx(np.polyval(rewards[::-1], 0.99))
        assert sum(term.discounted for term in episode.terms) == pytest.approx(episode.discounted)


@pytest.mark.parametrize("seed", range(3))
def test_a_witness_earns_its_return_in_the_real_taxi(seed):
    audit = rewardlab.audit("Taxi-v4", "native", level_seed=seed)
    env = gymnasium.make("Taxi-v4")
    env.reset(seed=seed)
    steps = [env.step(action) for action in audit.witness.actions]
    assert steps[-1][2] and sum(step[1] for step in steps) == audit.witness.undiscounted
    assert audit.witness.discounted == pytest.approx(audit.value)


@pytest.mark.parametrize(
    "reward",
    [
        "success + 0.1 * once(picked_up) + 0.3 * once(opened) + 0.2 * potential(-distance)",
        "success + once(moved and t > 6) - 0.01 * once(once(picked_up) + 2 * bumped > 1)",
        "success + 0.1 * max(0, potential(-distance))",
        "success * (1 + timeout) + carrying * timeout + 0.1 * potential(x * y) / max_steps",
    ],
)
def test_the_optimum_is_what_the_environment_pays_and_random_play_never_beats_it(reward):
    task, settings = "MiniGrid-DoorKey-5x5-v0", {"time_limit": "deadline", "max_steps": 30}
    audit = rewardlab.audit(task, reward, level_seed=1, repair=False, **settings)
    env = rewardlab.make(task, reward, **settings)

    def earned(actions):
        env.reset(seed=1)
        total = 0.0
        for step, action in enumerate(actions):
            _, paid, terminated, truncated, _ = env.step(action)
            total += 0.99**step * paid
            if terminated or truncated:
                return total
        raise AssertionError("the episode did not end")

    best, rng = audit.witness.actions, np.random.default_rng(0)
    assert earned(best) == pytest.approx(audit.value)
    for cut in range(len(best)):
        assert earned(best[:cut] + rng.integers(6, size=30).tolist()) <= audit.value + 1e-12


def test_the_chance_of_random_success_is_that_of_the_real_minigrid():
    audit = rewardlab.audit("MiniGrid-LavaGapS5-v0", "success", level_seed=0)
    env, rng, wins = gymnasium.make("MiniGrid-LavaGapS5-v0").unwrapped, np.random.default_rng(0), 0
    env.gen_obs = lambda: None
    for _ in range(3000):
        env.reset(seed=0)
        while not any((step := env.step(rng.integers(7)))[2:4]):
            pass
        wins += step[1] > 0
    chance = audit.learnability.random_success
    assert wins / 3000 == pytest.approx(chance, abs=4 * (chance / 3000) ** 0.5)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("MiniGrid-DoorKey-5x5-v0", {"initial_energy": 13}),
        ("MiniGrid-PutNear-6x6-N2-v1", {}),
        ("MiniGrid-ObstructedMaze-1Dlh-v0", {}),
        ("EnergyBoxesHard", {}),
    ],
)
def test_the_model_gets_every_fact_as_the_simulator_does(task, options):
    settings = options | {"max_steps": 25}
    for fact in rewardlab.make(task, **settings).task.facts:
        audit = rewardlab.audit(
            task, fact, gamma=1, level_seed=2, repair=False, effort=0.1, **settings
        )
        assert audit.value == pytest.approx(audit.witness.undiscounted), fact
