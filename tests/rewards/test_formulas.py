import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewardlab
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.machine import Edge, Machine
from rewardlab.rewards.operators import OPERATORS, Operator, Reads
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task

TASK = load_task("MiniGrid-DoorKey-5x5-v0", {"max_steps": 90})
BOOTSTRAP = RewardContext(0.9, "bootstrap")


def batches(count, steps, task=TASK):
    environments = task.environments(np.random.default_rng(0), 16, steps, LevelSeeds(0, 20))
    for _ in range(count):
        yield environments.rollout(task.random_policy).batch


BATCH = next(batches(1, 900))


def pay(text, context=BOOTSTRAP, batch=BATCH, task=TASK, **parameters):
    formula = parse_formula(text, task, parameters)
    return formula(batch, context, formula.initial_state(16))[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 - 2 - 3", -4),
        ("1 - (2 - 3) * 4", 5),
        ("-2 ** 2 + 7 // 2 + 7 % 4", 2),
        ("(1 < 2) + (2 <= 2) + (1 > 2) + (1 >= 2) + (1 == 1) + (1 != 1)", 3),
        ("-(1 < 2 < 3) - (1 < 3 < 2)", -1),
        ("(2 and 3) + (0 or 0) + (not 0) + True", 3),
        ("min(3, 1, 2) + max(1, 5) + abs(-2) + sqrt(9) + exp(0) + clip(7, 0, 4)", 16),
        ("where(0, 1 / 0, 2)", 2),
        (" \N{MINUS SIGN}C \N{MULTIPLICATION SIGN}\n MAX_STEPS", -45),
    ],
)
def test_arithmetic(text, value):
    assert set(pay(text, c=0.5).ravel()) == {value}


def test_terms_are_named_and_say_what_they_read():
    formula = parse_formula("success - c * (t + 1) + once(opened)", TASK, {"c": 1, "unused": 2})
    assert [(term.name, term.reads) for term in formula.terms] == [
        ("success", Reads.NOTHING),
        ("-(c * (t + 1))", Reads.CLOCK),
        ("once(opened)", Reads.EPISODE),
    ]
    assert formula.parameters == {"c": 1}


def test_prev_is_the_state_before_the_step_even_after_a_reset():
    np.testing.assert_array_equal(pay("abs(x - prev(x)) + abs(y - prev(y))"), BATCH.facts["moved"])
    np.testing.assert_array_equal(pay("carrying - prev(carrying)"), pay("picked_up - dropped"))


@pytest.mark.parametrize("steps", [1, 7, 300])
def test_once_remembers_across_rollouts_and_forgets_between_episodes(steps):
    formula = parse_formula("once(3 * picked_up) + once(once(dropped))", TASK, {})
    state, happened, repeats = formula.initial_state(16), [set() for _ in range(16)], 0
    for batch in batches(300 // steps, steps):
        paid, state = formula(batch, BOOTSTRAP, state)
        for at in np.ndindex(16, steps):
            now = {name for name in ("picked_up", "dropped") if batch.facts[name][at]}
            new = now - happened[at[0]]
            assert paid[at] == 3 * ("picked_up" in new) + ("dropped" in new)
            repeats += len(now - new)
            happened[at[0]] = set() if batch.ended[at] else happened[at[0]] | now
    assert repeats > 20


def episodes(batch):
    for env, ended in enumerate(batch.ended):
        stops = np.flatnonzero(ended) + 1
        yield from ((env, slice(a, b)) for a, b in zip([0, *stops], stops, strict=False))


@pytest.mark.parametrize("time_limit", ["bootstrap", "deadline"])
@given(gamma=st.floats(0.5, 1), weight=st.floats(-5, 5))
def test_a_potential_telescopes(time_limit, gamma, weight):
    paid = pay("potential(w * distance + carrying + 1)", RewardContext(gamma, time_limit), w=weight)
    before, after = (
        weight * f["distance"] + f["carrying"] + 1 for f in (BATCH.before, BATCH.facts)
    )
    assert BATCH.terminated.any() and BATCH.timeout.any()
    for at in episodes(BATCH):
        length = len(paid[at])
        goes_on = time_limit == "bootstrap" and BATCH.timeout[at][-1]
        expected = goes_on * gamma**length * after[at][-1] - before[at][0]
        assert paid[at] @ gamma ** np.arange(length) == pytest.approx(expected, abs=1e-9)


def test_a_potential_telescopes_over_durations_and_overruns():
    table = "state,action,next_state,duration,h\na,go,b,3,5\nb,go,a,2,1\nb,stay,b,4,5\n"
    task = load_task("t.csv", {"max_steps": 14}, table)
    batch = next(batches(1, 30, task))
    paid = pay("2 * (potential(h) + 1) - 2", RewardContext(0.9, "deadline"), batch, task)
    overruns = batch.duration == 0
    assert overruns.any()
    for at in episodes(batch):
        assert paid[at] @ 0.9 ** (batch.facts["t"][at] - 1) == pytest.approx(-2)
    assert not pay("potential(h) + 1", BOOTSTRAP, batch, task)[overruns].any()


def test_a_potential_need_not_be_finite_at_the_goal():
    at_goal = BATCH.facts["success"] == 1
    assert set(pay("potential(1 / distance)")[at_goal]) == {-1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sucess", "unknown fact or parameter 'sucess'; did you mean 'success'"),
        ("potental(x)", "did you mean 'potential'"),
        ("ate", "unknown fact"),
        ("prev(moved)", "only state facts, .* 'moved' is not one"),
        ("potential(prev(x))", "'prev' is not one"),
        ("clip(x, 1)", "takes 3"),
        ("min(x)", "at least 2"),
        ("success +", "cannot read"),
        ("x ^ 2", r"write a power as \*\*"),
        ("success - 0,1", "decimals with a point"),
        ("success # - 1", "'#'"),
        ("", "empty"),
        ("__import__('os')", "unknown function"),
        ("x.real", "not allowed"),
        ("'text'", "not allowed"),
        ("1e999", "not finite"),
        ("1 / (t - 3)", r"'1 / \(t - 3\)' is not finite: it gives inf at t = 3"),
        ("sqrt(-x) > 0", "not finite"),
        ("9 ** 9 ** 9", "not finite"),
        ("1e30", "over the limit"),
        ("-" * 1500 + "1", "nested"),
        ("1+" * 1000 + "1", "2000 characters"),
        ("0 < (0 < x < 2) < 2", "chained"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(rewardlab.InputError, match=message):
        pay(text)


@pytest.mark.parametrize("name", ["success", "T", "lambda", "two words"])
def test_a_parameter_needs_a_name_of_its_own(name):
    with pytest.raises(rewardlab.InputError, match=name):
        pay("1", **{name: 1})


TOKENS = "x t moved 1 0 2.5 + - * / ** < == ( ) , and not once( prev( potential( min( where("


@given(st.one_of(st.text(), st.lists(st.sampled_from(TOKENS.split()), max_size=8).map(" ".join)))
def test_any_text_gives_finite_values_or_an_input_error(text):
    with contextlib.suppress(rewardlab.InputError):
        assert np.isfinite(pay(text)).all()


def test_a_parameter_stays_a_node_that_can_take_another_value():
    formula = parse_formula("success - C * once(c * moved)", TASK, {"c": 1}).with_parameter("c", 3)
    assert (formula.text, formula.parameters) == ("success - C * once(c * moved)", {"c": 3})
    paid = formula(BATCH, BOOTSTRAP, formula.initial_state(16))[0]
    assert np.array_equal(paid, pay("success - 9 * once(moved)"))


def test_one_entry_gives_the_audit_an_operator_that_remembers(monkeypatch, write):
    machine = Machine((0, 0, 0, 1, 0), tuple(Edge(n, 0, n + 1) for n in range(4)))
    third = Operator(machine=lambda call: machine, reads=Reads.EPISODE, is_stage=True)
    monkeypatch.setitem(OPERATORS, "third", third)
    table = write("t.csv", "state,action,next_state,done,knock\na,knock,a,0,1\na,leave,,1,0\n")
    found = rewardlab.audit(
        table, "knock * third(knock)", intent="min(t, 3) == t", max_steps=9, gamma=0.5
    )
    assert (found.value, found.coverage.states) == (0.25, 5)
