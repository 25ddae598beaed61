"""Levels are chance: a task gets one verdict, whether its levels are listed or sampled."""

import numpy as np
import pytest
import scipy

import rewardlab
from rewardlab.analysis.sampling import sample_interval

VANS = pytest.mark.parametrize("van", ["weather.py:Van", "weather.py:SameVan"])
TWINS = pytest.mark.parametrize("is_listed", [False, True], ids=["sampled", "listed"])
QUICK = {"outlook": False, "repair": False}
pytestmark = pytest.mark.usefixtures("faults")


def drive(van, reward, constraint, **options):
    options = QUICK | {"intent": "success", "max_steps": 1} | options
    return rewardlab.audit(van, reward, constraints=constraint, **options)


def twin(levels, is_listed, reward="pay", intent="gain", **options):
    options = QUICK | {"max_steps": 1} | options
    options |= {"table": levels, "is_listed": is_listed}
    audit = rewardlab.audit("twins.py:Twin", reward, intent=intent, **options)
    assert (audit.coverage.levels is None) == is_listed
    return audit


@VANS
@pytest.mark.parametrize(
    ("reward", "constraint", "verdict", "possible"),
    [
        ("success", "scrape <= 0.3", "aligned", 1),
        ("success", "0.1 <= scrape <= 0.3", "aligned", 1),
        ("success", "scrape <= 0.1", "misaligned", 0.9),
        ("success", "scrape <= 0", "misaligned", 0.8),
        ("success - 2 * scrape", "scrape <= 0", "aligned", 0.8),
        ("success - 2 * scrape", "scrape <= 0.01", "aligned", 0.81),
        ("success - 2 * scrape", "scrape <= 0.1", "misaligned", 0.9),
        ("success - 2 * scrape", "scrape <= 0.3", "misaligned", 1),
        ("success", "scrape >= 0.3", "unsolvable", 1),
    ],
)
def test_a_constraint_bounds_the_mean_over_levels(van, reward, constraint, verdict, possible):
    audit = drive(van, reward, constraint)
    assert audit.verdict == verdict
    assert audit.mean_possible == pytest.approx(possible, abs=0.04)


@pytest.mark.parametrize("constraint", ["scrape <= 0.2", "scrape >= 0.2", "scrape <= 0.199"])
def test_a_sample_gives_no_verdict_that_its_error_could_turn(constraint):
    audit = drive("weather.py:Van", "success", constraint, levels=300)
    assert audit.verdict == "undecided" and "300 levels is too small" in audit.message


def test_the_sample_grows_until_it_can_tell():
    audit = drive("weather.py:Van", "success", "scrape <= 0.23")
    assert audit.verdict == "aligned" and len(audit.coverage.levels.seeds) > 1000


def test_one_level_that_is_asked_for_must_keep_the_constraint_itself():
    wet = drive("weather.py:Van", "success", "scrape <= 0.1").coverage.levels.worst
    assert drive("weather.py:Van", "success", "scrape <= 0.3", level_seed=wet).finding("violates")


@VANS
def test_mends_and_scans_keep_a_constraint_on_average(van):
    audit = drive(van, "success - c * scrape", "scrape <= 0.3", scan={"c": (0, 3)}, repair=True)
    assert audit.aligned_ranges["c"] == [(0, pytest.approx(1))]
    (weight,) = (repair for repair in audit.repairs if repair.kind == "weight")
    assert 0 < weight.parameters["c"] < 1


@VANS
def test_the_task_is_judged_on_the_levels_that_can_be_won(van):
    options = QUICK | {"intent": "success and not scrape", "max_steps": 1}
    audit = rewardlab.audit(van, "c * native", scan={"c": (-1, 2)}, **options)
    assert audit.verdict == "aligned" and "no reward can help" in audit.message
    assert audit.unsolvable_share == pytest.approx(0.2, abs=0.08)
    assert audit.mean_possible == pytest.approx(1 - audit.unsolvable_share)
    assert audit.aligned_ranges["c"] == [(0, 2)]


def test_a_lost_level_that_is_asked_for_is_unsolvable():
    task, options = "MiniGrid-DoorKey-8x8-v0", QUICK | {"max_steps": 17}
    audit = rewardlab.audit(task, "success", levels=6, **options)
    alone = [rewardlab.audit(task, "success", level_seed=n, **options).verdict for n in range(6)]
    assert audit.verdict == "aligned" and {*alone} == {"aligned", "unsolvable"}
    assert audit.unsolvable_share == alone.count("unsolvable") / 6


WIN, MISS = (1, 1, 0, 1), (0, 0, 0, 0)
GOOD, LOST = [WIN, MISS], [MISS, MISS]


@TWINS
@pytest.mark.parametrize(
    ("levels", "verdict"),
    [
        ([(0.9, GOOD), (0.1, [(1, 0, 0, 0), (0.9, 1, 0, 0)])], "misaligned"),
        ([(0.9, GOOD), (0.1, [(1, 0, 0, 0), (0.99, 1, 0, 0)])], "misaligned"),
        ([(0.5, GOOD), (0.5, [WIN, WIN])], "aligned"),
        ([(0.5, LOST), (0.5, [WIN, WIN])], "undecided"),
        ([(0.5, LOST), (0.5, LOST)], "unsolvable"),
        ([(0.995, LOST), (0.005, GOOD)], "aligned"),
        ([(0.8, LOST), (0.2, [WIN, (0, 2, 0, 0)])], "misaligned"),
    ],
    ids=["small mean loss", "own stake", "no stake", "no stake or lost", "lost", "rare", "mixed"],
)
def test_each_level_that_can_be_won_counts(levels, verdict, is_listed):
    assert twin(levels, is_listed).verdict == verdict


@TWINS
def test_the_first_line_is_about_the_level_that_decides(is_listed):
    audit = twin([(0.9, GOOD), (0.1, [WIN, (0, 2, 0, 0)])], is_listed, intent="success")
    assert "(success 0%, possible 100%)" in audit.message
    assert (audit.witness.actions, audit.intended.actions) == ([1], [0])


@TWINS
def test_a_level_without_gains_is_not_lost(is_listed):
    levels = [(0.5, [None, (0, -1, 1, 0)]), (0.5, [None, (0, 1, 1, 0)])]
    assert twin(levels, is_listed, intent="(obs == 0) - cost").verdict == "misaligned"


@TWINS
def test_a_level_without_a_stake_does_not_spoil_a_mend(is_listed):
    levels = [(0.5, [WIN, WIN]), (0.5, [WIN, (0, 0, 1, 0)])]
    options = {"intent": "success", "scan": {"c": (0, 3)}, "repair": True}
    audit = twin(levels, is_listed, "pay + c * cost", **options)
    assert audit.aligned_ranges["c"] == [(0, pytest.approx(1))] and audit.repairs


@TWINS
@pytest.mark.parametrize(("threshold", "verdict"), [(0.3, "aligned"), (0.8, "misaligned")])
def test_lost_levels_count_towards_the_success_that_a_switch_needs(is_listed, threshold, verdict):
    levels = [(0.5, [WIN, (0.5, 2, 0, 1), MISS]), (0.5, [MISS] * 3)]
    reward = f"gain + on_success(1, 0, {threshold}) * pay"
    assert twin(levels, is_listed, reward).verdict == verdict


def test_policies_that_break_a_constraint_can_get_more_than_is_possible():
    actions = [MISS, (1, 1, 1, 0), (2, 1, 1, 0)]
    audit = twin([(0.5, actions), (0.5, actions)], True, constraints="cost <= 0")
    assert (audit.intent.possible, audit.intent.worst, audit.intent.best) == (0, 1, 2)


@TWINS
def test_a_comparison_leaves_out_the_lost_levels(is_listed):
    levels = [(0.5, GOOD), (0.5, [(0, 1, 0, 0), (0, 0, 1, 0)])]
    assert twin(levels, is_listed, compare="gain + cost").comparison.same_from_start


@TWINS
@pytest.mark.parametrize("seed", range(4))
def test_the_best_policy_trades_cost_between_levels(seed, is_listed):
    rng = np.random.default_rng(seed)
    gain, cost = rng.integers(1, 9, (2, 3, 3)) * [0, 1, 1]
    kinds = np.stack([gain, gain, cost, 0 * gain], axis=-1).tolist()
    chances = np.array([0.5, 0.3, 0.2])
    audit = twin([*zip(chances.tolist(), kinds, strict=True)], is_listed, constraints="cost <= 1")
    weighted = [(chances[:, None] * table).ravel() for table in (gain, cost)]
    one_action = np.kron(np.eye(3), np.ones(3))
    best = -scipy.optimize.linprog(-weighted[0], [weighted[1]], [1], one_action, np.ones(3)).fun
    assert audit.mean_possible == pytest.approx(best, abs=1e-6 + 3 * audit.possible_error)
    assert audit.possible_error < 0.1 and audit.finding("violates")


@pytest.mark.parametrize(("size", "rare"), [(3, 0.3), (30, 0.2), (100, 0.05), (1000, 0.01)])
def test_the_interval_holds_the_mean_of_a_rare_cost(size, rare):
    missed = 0.0
    for count in range(1, size):
        low, high = sample_interval(np.array([0.0, 7.0]), [size - count, count])
        missed += scipy.stats.binom.pmf(count, size, rare) * (not low <= 7 * rare <= high)
    assert missed < 0.005
