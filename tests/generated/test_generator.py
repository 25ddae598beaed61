"""The generator's own answers, against closed forms and brute force."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from generated.cases import generate
from generated.episodes import Rules
from generated.formulas import Formula
from generated.problems import Constraint, Problem
from generated.solver import Solver
from generated.styles.chance import DRAWS, NOT_IN_PYTHON
from generated.worlds import World

# Action 0 walks past the depot to the goal, on cell 2. Action 1 steps back, or jumps from cell 0.
CORRIDOR = World(
    moves=(((1, 1), (2, 3)), ((2, 2), (0, 0)), ((2, 2), (2, 2)), ((3, 3), (3, 3))),
    luck=(0.75, 0.25),
    starts=((0, 0),),
    start_chances=(1.0,),
    depot=1,
    drain=0,
    goal=2,
    pit=3,
    capacity=1,
    needed=0,
    closed_when_wet=False,
    limit=6,
    fuel=0,
    pit_truncates=False,
    reverses_actions=False,
    reward_scale=1,
)
SPARSE = Problem("success", {}, "success", (), {}, 0.9, None)


def answer(world=CORRIDOR, **changes):
    return Solver(Rules(world, replace(SPARSE, **changes), True), world.first_states()).answer()


@pytest.mark.parametrize(
    ("changes", "verdict", "value", "possible", "worst", "best"),
    [
        ({}, "aligned", 0.9, 1, 1, 1),
        ({"gamma": 0.5}, "misaligned", 0.75, 1, 0.75, 0.75),
        ({"gamma": 0.75}, "misaligned", 0.75, 1, 0.75, 1),
        ({"reward": "success + picked"}, "misaligned", 1 / (1 - 0.9**2), 1, 0, 0),
        ({"reward": "success + once(picked)"}, "aligned", 1.9, 1, 1, 1),
        ({"reward": "success + 7 * potential(pos + 1)"}, "aligned", 0.9 - 7, 1, 1, 1),
        ({"reward": "success + picked", "gamma": 1.0}, "misaligned", 4, 1, 1, 1),
        ({"constraints": (Constraint("picked", None, 0.5),)}, "misaligned", 0.9, 0.875, 1, 1),
        ({"constraints": (Constraint("fell", 0.5, 1),)}, "unsolvable", 0.9, None, 1, 1),
        ({"endings": {"failure": "picked"}}, "aligned", 0.75, 0.75, 0.75, 0.75),
    ],
)
def test_the_solver_gives_closed_forms(changes, verdict, value, possible, worst, best):
    assert answer(**changes)[:5] == pytest.approx((verdict, value, possible, worst, best))


def test_the_solver_agrees_with_every_sequence_of_actions():
    """Without chance, a policy is one such sequence."""
    cases = [case for case in map(generate, range(150)) if case.style.step_draw == "none"]
    for case in cases:
        problem = replace(case.problem, time_limit="deadline", constraints=())
        rules = Rules(replace(case.world, limit=4), problem, case.style.reset_has_info)
        start, totals = next(iter(case.levels)), []
        for actions in product(case.world.actions, repeat=4):
            situation, paid, intent = rules.start(start), 0.0, 0.0
            for t, action in enumerate(actions, 1):
                (step,) = rules.steps(situation, action, t)
                paid, intent = paid + problem.gamma ** (t - 1) * step.reward, intent + step.intent
                situation = step.after
                if step.is_last:
                    break
            totals.append((paid, intent))
        value, possible = np.max(totals, axis=0)
        optimal = [intent for paid, intent in totals if paid > value - 1e-9]
        known = (value, possible, min(optimal), max(optimal))
        assert Solver(rules, {start: 1.0}).answer()[1:5] == pytest.approx(known)
    assert len(cases) > 30


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x - prev(x)", [1, -1, 0, 2]),
        ("y - prev(y)", [0, 1, 0, -1]),
        ("once(3 * y)", [0, 3, 0, 0]),
        ("potential(x)", [0, -1.5, -0.5, 0.5]),
        ("times(y, 1) + 10 * in_order(y, y, x == 3)", [0, 11, 21, 31]),
        ("-x ** 2 + (1 < x <= 2 or y)", [-3, 0, 0, -9]),
    ],
)
def test_formulas_are_read_as_the_manual_defines_them(text, values):
    formula = Formula(text)
    memory = formula.start({"x": 1.0})
    for (x, y), expected in zip([(2, 0), (1, 1), (1, 1), (3, 0)], values, strict=True):
        value, memory = formula.step(memory, {"x": x, "y": y}, discount=0.5)
        assert value == expected


@pytest.mark.parametrize("name", DRAWS)
def test_each_draw_has_its_stated_chances(name):
    draw, count = DRAWS[name], 4000
    generators = {"numpy": np.random.default_rng(0), "legacy": np.random.RandomState(0)}
    generators |= {} if name in NOT_IN_PYTHON else {"python": random.Random(0)}
    for family, generator in generators.items():
        *lines, value = draw.source(family, "rng").splitlines()
        code = compile("\n".join([*lines, f"seen[int({value})] += 1"]), name, "exec")
        scope = {"rng": generator, "seen": Counter()}
        for _ in range(count):
            exec(code, scope)
        shares = [scope["seen"][outcome] / count for outcome in range(len(scope["seen"]))]
        assert shares == pytest.approx(draw.chances, abs=4 * 0.5 / count**0.5)


def test_an_unused_draw_changes_one_line_and_no_answer():
    plain, continuous = generate(7), generate(7, continuous=True)
    assert continuous.source.replace("        self.np_random.normal()\n", "", 1) == plain.source
    assert continuous.source != plain.source
    assert (continuous.problem, continuous.answer) == (plain.problem, plain.answer)
