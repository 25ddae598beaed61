"""Printing a tree and parsing the text gives the same tree."""

import random

import numpy as np
import pytest

from rewardlab.rewards.definitions import with_definitions
from rewardlab.rewards.formula import formula_of, parse_formula
from rewardlab.rewards.freezing import at_end, without_bonuses
from rewardlab.rewards.operators import OPERATORS, constant
from rewardlab.rewards.printing import text_of, text_of_sum
from rewardlab.rewards.tree import Apply, Fact, Number, Parameter, apply, calls, number, total
from rewardlab.tasks.loading import load_task

GRID = load_task("MiniGrid-DoorKey-5x5-v0", {})
TASK = with_definitions(GRID, {"far": "x > 2", "both": "x + y", "less": "-x"}, {})
PARAMETERS = {"c": -3}
SPELT = [name for name, entry in OPERATORS.items() if entry.symbol or name.isidentifier()]
SYMBOLS = [name for name in SPELT if OPERATORS[name].symbol]
ON_STATES = [name for name in SPELT if OPERATORS[name].function]
LEAVES = [Fact("x"), Fact("carrying"), Parameter(-3, "c"), *map(number, (0, 2, -2, -0.5, 1e-7))]
LEAVES += [parse_formula(name, TASK, {}).expression for name in TASK.definitions]
SCHEDULES = {
    "linear": (-1, 0, 0.5),
    "exponential": (-1, -0.1),
    "steps": (1, 0.5, -2),
    "on_success": (1, -1, 0.9),
}


def parsed(text, task=TASK):
    return parse_formula(text, task, PARAMETERS)


def random_tree(rng, depth, names=SPELT):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES)
    name = rng.choice(names if rng.random() < 0.4 else SYMBOLS)
    entry = OPERATORS[name]
    if entry.schedule:
        return apply(name, *map(number, SCHEDULES[name]))
    if name == "times":
        return apply(name, random_tree(rng, depth - 1, names), Number(2))
    if name in ("and", "or"):
        count = rng.randint(2, 3)
    elif entry.symbol:
        count = 1 if name in ("negate", "not") else 2
    else:
        count = rng.randint(entry.arity[0], min(entry.arity[1], 3))
    inner = ON_STATES if name in ("prev", "potential") else names
    return apply(name, *(random_tree(rng, depth - 1, inner) for _ in range(count)))


def test_any_sum_of_trees_reads_back_as_the_same_terms():
    rng, operations = random.Random(0), set()
    for _ in range(1000):
        summands = [random_tree(rng, rng.randint(0, 3)) for _ in range(rng.randint(1, 3))]
        built = formula_of(summands, TASK)
        read = parsed(built.text)
        assert read.summands == built.summands, built.text
        assert [term.name for term in read.terms] == [term.name for term in built.terms]
        assert text_of_sum(summands) == text_of(total(summands))
        operations |= {call.operation for call in calls(total(summands))}
    assert operations == {*SPELT}


@pytest.mark.parametrize(
    "text", ["0 < x <= 3 != y", "(0 < x) <= 3", "-(1 < x < 3) ** 2", "not 0 < x < 2 or far", "+x"]
)
def test_shorthand_reads_back_as_the_same_terms(text):
    formula = parsed(f"({text}) - c")
    assert parsed(formula_of(formula.summands, TASK).text).summands == formula.summands


@pytest.mark.parametrize(
    ("tree", "value"),
    [
        (apply("**", Number(-2), Number(2)), 4),
        (apply("*", Number(np.float64(-0.5)), Number(np.int64(3))), -1.5),
        (Apply("or", (Number(5),)), 1),
    ],
)
def test_a_tree_that_no_text_gives_keeps_its_value(tree, value):
    assert constant(parsed(text_of(tree)).expression) == value


def test_a_term_that_comes_first_after_a_rewriting_keeps_its_brackets():
    assert without_bonuses(parsed("rnd() + (x > 2) + y")).text == "(x > 2) + y"
    assert at_end(parsed("(not carrying) + linear(1, -2) ** 2"), 0).text == (
        "(not carrying) + (-2) ** 2"
    )


def test_a_rewriting_leaves_a_machine_under_its_name():
    machine = "0\n[1]\n(0, 1, 'far', 1)\n(0, 0, '!far', 0)"
    task = with_definitions(GRID, {"far": "x > -c"}, PARAMETERS, {"trip": machine})
    formula = parsed("trip + c * trip_state + far", task)
    filled = formula.rewritten(lambda node: number(-3) if isinstance(node, Parameter) else None)
    assert filled.text == "trip + -3 * trip_state + (x > --3)"
    assert parsed(filled.text, task).summands == filled.summands
