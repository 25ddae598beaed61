"""Against SciPy, against `rliable`'s definitions written out, and by simulation."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rewardlab.dissertation.verdicts import about, alike, larger
from rewardlab.study.results.answers import answer
from rewardlab.study.results.rankings import EndAndSpeed, rank_against, rank_groups
from rewardlab.study.results.standings import tie_at_the_end
from rewardlab.study.results.statistics import (
    estimate,
    holm,
    improvement,
    lower_median,
    median_band,
    rank_test,
    seeds_needed,
    share,
)

SEEDS = st.lists(st.integers(0, 4), min_size=2, max_size=5)


@given(st.lists(SEEDS, min_size=1, max_size=3))
def test_the_interquartile_mean_is_rliables(sample):
    assert estimate(sample).value == pytest.approx(stats.trim_mean(np.concatenate(sample), 0.25))


@given(st.lists(st.tuples(SEEDS, SEEDS), min_size=1, max_size=3))
@settings(max_examples=30)
def test_the_probability_of_improvement_is_rliables(tasks):
    chances = [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in tasks]
    assert improvement(*zip(*tasks, strict=True)).value == pytest.approx(np.mean(chances))


def test_intervals_are_scipys_with_each_task_resampled_alone():
    rng = np.random.default_rng(0)
    tasks = [rng.normal(centre, 1, 10) for centre in (0, 10)]

    def pooled(*strata, axis):
        return stats.trim_mean(np.concatenate(strata, axis), 0.25, axis)

    def chance(first, second, axis):
        return stats.mannwhitneyu(first, second, axis=axis, method="asymptotic").statistic / 100

    def theirs(data, statistic):
        return stats.bootstrap(data, statistic, method="percentile", rng=rng).confidence_interval

    assert estimate(tasks).interval == pytest.approx(theirs(tasks, pooled), abs=0.04)
    pair = tasks[0], tasks[1] - 10.5
    assert improvement([pair[0]], [pair[1]]).interval == pytest.approx(
        theirs(pair, chance), abs=0.03
    )
    curves = rng.normal(size=(11, 3))
    np.testing.assert_allclose(median_band(curves), theirs([curves], np.median))


@given(SEEDS, SEEDS, SEEDS)
@settings(max_examples=30)
def test_the_rank_test_counts_every_way_to_deal_the_seeds(first, second, third):
    def gaps(ours, theirs):
        ranks = stats.rankdata(ours + theirs)
        return [sum(dealt) - len(ours) * ranks.mean() for dealt in combinations(ranks, len(ours))]

    for tasks in ([(first, second)], [(first, second), (third[:2], [*third[2:], 1])]):
        sums = np.abs([sum(each) for each in product(*(gaps(*task) for task in tasks))])
        expected = np.mean(sums >= sums[0] - 1e-9)
        assert rank_test(*zip(*tasks, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "method"), [(20, "exact"), (40, "asymptotic")])
def test_the_rank_test_is_scipys(count, method):
    first, second = np.random.default_rng(0).normal([[0], [0.7]], 1, (2, count))
    expected = stats.mannwhitneyu(first, second, method=method).pvalue
    assert rank_test([first], [second]) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "total"), [(0, 5), (5, 5), (1, 1), (17, 60)])
def test_the_interval_of_a_share_is_scipys(count, total):
    expected = stats.binomtest(count, total).proportion_ci(0.95, "wilson")
    assert share(count, total).interval == pytest.approx(expected)


def test_holms_correction_by_hand():
    assert holm([0.04, 0.01, 0.03], 3) == pytest.approx([0.06, 0.03, 0.06])
    assert holm([0.01, 0.3], 5) == pytest.approx([0.05, 1])
    assert [seeds_needed(family) for family in (1, 2, 6, 7, 30)] == [4, 5, 5, 6, 7]


@pytest.mark.parametrize("steps", [[10, 30, 20, math.inf], [10, 20, math.inf, math.inf, math.inf]])
def test_unsolved_seeds_are_censored_as_kaplan_and_meier_have_it(steps):
    solved = [each for each in steps if each < math.inf]
    data = stats.CensoredData(solved, right=[100] * (len(steps) - len(solved)))
    curve = stats.ecdf(data).sf
    median = next(iter(curve.quantiles[curve.probabilities <= 0.5 + 1e-9]), math.inf)
    assert estimate([steps], lower_median).value == median


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: np.where(rng.random(size) < 0.5, 26.0, rng.normal(400, 50, size)),
    ],
)
def test_identical_designs_are_seldom_called_different(draw):
    rng = np.random.default_rng(0)

    def is_wrong():
        entries = [{name: [draw(rng, 7)] for name in "abc"} for _ in range(2)]
        return any(each.differs for c in rank_groups(entries) for each in c.comparisons)

    # With a true rate of 5%, more than 15 of 150 has a chance of 1 in 300.
    assert sum(is_wrong() for _ in range(150)) <= 15


def test_identical_designs_are_seldom_called_different_from_a_baseline(monkeypatch):
    monkeypatch.setattr("rewardlab.study.results.statistics.RESAMPLES", 1)
    rng, names = np.random.default_rng(0), "abcdefg"

    def is_wrong():
        ends, speeds = ({name: [rng.normal(1, 0.09, 5)] for name in names} for _ in range(2))

        def tie(*pair):
            return tie_at_the_end([(0, end) for name in pair for end in ends[name][0]], False)

        return any(each.differences for each in rank_against("a", [EndAndSpeed(ends, speeds, tie)]))

    # Testing both measures at the level of one would be wrong about twice as often.
    assert 5 <= sum(is_wrong() for _ in range(400)) <= 25


def told(**groups):
    (contest,) = rank_groups([{name: [seeds] for name, seeds in groups.items()}])
    return contest.best, answer(contest, "x")


def test_the_answer_says_no_more_than_is_shown():
    high, low, wide = range(10, 16), range(6), [0, 1, 2, 13, 14, 15]
    best, words = told(a=low, b=high)
    assert best == "b" and words.startswith("“b” did best on x, with 12.5") and "0.0022" in words
    assert "“a” and “b” did best on x, and the data do not decide" in told(a=high, b=high, c=low)[1]
    assert "“c” did worse than another, which leaves “a” and “b”" in told(a=high, b=wide, c=low)[1]
    assert told(a=high, b=wide)[0] is None and "than chance could give" in told(a=high, b=wide)[1]
    assert "too few seeds" in told(a=high[:3], b=low[:3])[1]


def test_among_many_designs_the_leader_is_corrected_for_every_pair():
    groups = {str(at): [np.arange(6) + 10 * at] for at in range(25)}
    (contest,) = rank_groups([groups])
    assert (len(contest.comparisons), contest.best, contest.seeds_needed) == (24, None, 8)


def test_a_claim_is_decided_only_by_a_whole_interval_or_a_test():
    tight, wide = np.linspace(0.98, 1.02, 10), np.linspace(0.1, 1.9, 10)
    findings = [
        *(alike([tight], [tight]), about([tight], [4 * tight], 0.25), larger([2 * tight], [tight])),
        *(alike([2 * tight], [tight]), larger([tight], [2 * tight])),
        *(alike([wide], [tight]), larger([wide], [tight]), alike([tight[:2]], [tight[:2]])),
    ]
    verdicts = ["reproduced"] * 3 + ["not reproduced"] * 2 + ["undecided"] * 3
    assert [each.verdict for each in findings] == verdicts
