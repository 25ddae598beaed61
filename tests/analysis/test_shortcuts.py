"""Each shortcut of the audit gives the answer of the long way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.analysis import judge
from rewardlab.analysis.budget import Budget
from rewardlab.analysis.repair import causes, repairer
from rewardlab.analysis.solvers import early_endings, linear, optimum
from rewardlab.tasks.grid import enumeration

DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"


def answer(task, reward, **options):
    found = rewardlab.audit(task, reward, outlook=False, **options)
    mends = [(each.kind, each.reward) for each in found.repairs or ()]
    figures = found.value, found.intent.worst, found.intent.best
    return found.verdict, mends, *(pytest.approx(each, abs=1e-12) for each in figures)


@pytest.mark.parametrize(
    ("task", "reward", "is_cut"),
    [
        (DOOR_KEY, "native", True),
        (DOOR_KEY, "native - 0.01 + potential(carrying)", True),
        (DOOR_KEY, "native + 0.0001 * once(picked_up)", True),
        (DOOR_KEY, "success * (t > 20)", True),
        (DOOR_KEY, "success * (t > 200)", False),
        (DOOR_KEY, "native + 1000 * (t == 240)", False),
        (DOOR_KEY, "native + 0.1 * picked_up", False),
        ("MiniGrid-LavaGapS5-v0", "native - 0.5", True),
    ],
)
def test_solving_the_first_steps_alone_changes_no_answer(task, reward, is_cut, monkeypatch):
    monkeypatch.setattr(early_endings, "FIRST_HORIZON", 3)
    monkeypatch.setattr(early_endings, "LEAST_SAVING", 2)
    options, found = {"level_seed": 0, "repair": False}, []

    def watched(*arguments):
        found.append(early_endings.choices_in_play(*arguments))
        return found[-1]

    monkeypatch.setattr(optimum, "choices_in_play", watched)
    short = answer(task, reward, **options)
    monkeypatch.setattr(optimum, "choices_in_play", lambda *arguments: None)
    assert (found[0] is not None, short) == (is_cut, answer(task, reward, **options))


@pytest.mark.parametrize("seed", range(12))
def test_the_same_with_chance(seed, write, monkeypatch):
    """States lead only onwards, but for one loop, so most of these end early."""
    rng, rows = np.random.default_rng(seed), ["state,action,next_state,probability,gain,done"]
    for state, action in np.ndindex(6, 2):
        for target in rng.choice(
            np.arange(state + ((state, action) != (2, 1)), 8), 2, replace=False
        ):
            gain = rng.integers(-2, 3) if target > 5 else -rng.integers(2)
            rows.append(f"s{state},a{action},s{target},0.5,{gain},{int(target > 5)}")
    write("table.csv", "\n".join(rows))
    options = {"intent": "gain", "max_steps": 300, "repair": False}
    short = answer("table.csv", "gain * (1 - t / 10)", **options)
    monkeypatch.setattr(optimum, "choices_in_play", lambda *arguments: None)
    assert short == answer("table.csv", "gain * (1 - t / 10)", **options)


@pytest.mark.parametrize(
    "options", [{}, {"intent": "success - 0.001"}, {"constraints": ["bumped <= 0"]}]
)
def test_mends_are_judged_as_if_each_were_audited_alone(options, monkeypatch):
    reward = "success + 0.1 * picked_up"
    short = answer(DOOR_KEY, reward, level_seed=0, **options)

    def solved(ideal, mdp, intent, constraints):
        return judge.solve_intent(mdp, intent, constraints, Budget(np.inf))

    monkeypatch.setattr(judge, "carried_over", solved)
    monkeypatch.setattr(judge.ModelRequest, "covers", judge.ModelRequest.__eq__)
    assert short == answer(DOOR_KEY, reward, level_seed=0, **options)


def test_a_large_level_says_which_mends_it_left_out(monkeypatch):
    monkeypatch.setattr(repairer, "_MOST_STATES_FOR_ALL_MENDS", 10)
    found = rewardlab.audit(DOOR_KEY, "success + 0.1 * picked_up", level_seed=0, outlook=False)
    assert [each.kind for each in found.repairs] == ["once", "potential"]
    assert any("--scan" in note for note in found.notes)


@given(st.integers(0, 1000), st.integers(1, 30))
def test_a_policy_without_chance_is_solved_as_numpy_does(seed, size):
    rng = np.random.default_rng(seed)
    following, known = rng.integers(size, size=size), rng.standard_normal(size)
    weights = rng.choice([0, 0.5, 0.999], size)
    solve = linear.float_solver(size, np.arange(size), following, weights, Budget(np.inf))
    matrix = np.eye(size) - weights[:, None] * np.eye(size)[following]
    np.testing.assert_allclose(solve(known), np.linalg.solve(matrix, known), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "task",
    ["DoorKey-8x8", "KeyCorridorS3R2", "UnlockPickup", "Fetch-6x6-N2", "ObstructedMaze-1Dlh"],
)
def test_the_early_count_of_states_is_never_too_high(task, monkeypatch):
    bounds, count = [], enumeration._fewest_states
    monkeypatch.setattr(enumeration, "_FIRST_CAPACITY", 32)
    monkeypatch.setattr(
        enumeration, "_fewest_states", lambda *given: bounds.append(count(*given)) or bounds[-1]
    )
    found = rewardlab.audit(f"MiniGrid-{task}-v0", "success", level_seed=0, outlook=False)
    assert 0 < max(bounds) <= found.coverage.states


@pytest.mark.parametrize(
    ("reward", "gamma"),
    [
        ("success + 0.1 * picked_up", 0.99),
        ("success + 0.1 * carrying + potential(-distance)", 0.99),
        ("success + 0.02 * picked_up", 0.99),
    ],
)
def test_a_deadline_that_is_ruled_out_would_not_have_passed(reward, gamma, monkeypatch):
    ruled_out, stalls = [], causes.surely_stalls

    def checked(worst, spec, budget):
        if found := stalls(worst, spec, budget):
            ruled_out.append(spec)
        return found

    monkeypatch.setattr(causes, "surely_stalls", checked)
    options = {"level_seed": 0, "repair": False, "outlook": False}
    rewardlab.audit(DOOR_KEY, reward, gamma=gamma, **options)
    assert ruled_out
    for spec in ruled_out[:]:
        found = rewardlab.audit(
            DOOR_KEY, reward, gamma=spec.gamma, time_limit="deadline", **options
        )
        assert found.verdict != "aligned"
