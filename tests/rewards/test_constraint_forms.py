"""A constraint is read as its writer meant it, or refused."""

import pytest

from rewardlab import InputError
from rewardlab.rewards.constraints import parse_constraints
from rewardlab.tasks.loading import load_task

TASK = load_task("MiniGrid-DoorKey-5x5-v0", {})


def bounds(*texts):
    constraints = parse_constraints(texts, TASK, {"most": 4})
    return [(constraint.formula.text, *constraint.bound) for constraint in constraints]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("bumped<=1e-1", [("bumped", 1, 0.1)]),
        ("most / 2 >= bumped", [("bumped", 1, 2)]),
        ("-1 \N{LESS-THAN OR EQUAL TO} x - y", [("x - y", -1, -1)]),
        ("2 <= picked_up <= 5", [("picked_up", -1, 2), ("picked_up", 1, 5)]),
        ("most >= (x > 1) >= 0", [("(x > 1)", 1, 4), ("(x > 1)", -1, 0)]),
        ("3 <= 1 <= 3", [("1", -1, 3), ("1", 1, 3)]),
        ("1 <= 20", [("1", 1, 20)]),
        ("x > 3 <= 0.1", [("x > 3", 1, 0.1)]),
        ("carrying and not moved <= 0", [("carrying and not moved", 1, 0)]),
        ("(x <= 0 and y <= 9) <= 1", [("(x <= 0 and y <= 9)", 1, 1)]),
        ("where(x >= 2, 1, 0) >= min(1, 2)", [("where(x >= 2, 1, 0)", -1, 1)]),
    ],
)
def test_readings(text, meaning):
    assert bounds(text) == meaning


def test_a_python_function_can_be_bounded_on_both_sides(write):
    write("costs.py", "def wear(bumped):\n    return bumped\n")
    assert bounds("1 <= costs.py:wear <= 2") == [("costs.py:wear", -1, 1), ("costs.py:wear", 1, 2)]


def test_a_bound_that_is_given_twice_counts_once():
    assert bounds("0 <= bumped <= 1", "1 >= bumped") == [("bumped", -1, 0), ("bumped", 1, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dropped <= 0 and bumped <= 9", "constraint of its own"),
        ("0 <= dropped and bumped <= 9", "constraint of its own"),
        ("dropped <= 0 or bumped <= 9", "constraint of its own"),
        ("dropped <= 0, bumped <= 9", "constraint of its own"),
        ("not x > 3 <= 9", "in brackets"),
        ("x <= y <= 9", "in brackets"),
        ("0 <= x <= y <= 9", "in brackets"),
        ("(dropped <= 0) and (bumped <= 9)", "FORMULA <= NUMBER"),
        ("dropped <= 0 and bumped", "must be a number"),
        ("dropped <= 3 or 4", "must be a number"),
        ("dropped <= bumped", "must be a number"),
        ("dropped < 1", "and not <;"),
        ("1 > dropped", "and not >;"),
        ("0 < dropped <= 1", "and not <;"),
        ("dropped == 0", "and not ==;"),
        ("dropped = 0", "and not =;"),
        ("dropped != 0", "and not !=;"),
        ("0 <= dropped >= 1", "the same way"),
        ("5 <= dropped <= 2", "no number is both >= 5 and <= 2"),
        ("dropped <=", "empty"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=f"constraint .*{message}"):
        bounds(text)
