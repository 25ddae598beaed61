"""The two-module explorer: each instruction, its time, and what must always hold."""

import numpy as np
import pytest
from oracles.plain_explorer import NAMES, PlainExplorer, is_solid

from rewardlab.core.random_streams import uniform
from rewardlab.explorer.interpreter import explore
from rewardlab.explorer.machine import (
    EXTERNAL,
    HEADING,
    LEFT,
    POINTER,
    RIGHT,
    TIME,
    Op,
    new_machine,
)
from rewardlab.explorer.stories import has_room, with_more_room
from rewardlab.tasks.room.geometry import moved

X, Y, Z = 200, 300, 400
XYZ = [*divmod(X, 24), *divmod(Y, 24), *divmod(Z, 24)]
NEXT = 99  # the block that the address columns point at


def machine(variant="curious", is_open=False, goals_pay=True, seed=0):
    return new_machine(variant, is_open, goals_pay, np.random.default_rng(seed))


def fix(m, column, value, modules=(LEFT, RIGHT)):
    for module in modules:
        m.stories.columns[module, column] = np.eye(24)[value]
    m.stories.writes[column] += 1


def execute(m, op, *arguments):
    """Returns the time that it took."""
    m.registers[POINTER] = 0
    m.stories.columns[LEFT, 0] = 1 / 24
    fix(m, 0, op, [RIGHT])
    for column, value in [*enumerate(arguments, 1), *enumerate(divmod(NEXT + 4, 24), 7)]:
        fix(m, column, value)
    before = m.registers[TIME]
    explore(m, before + 1)
    return m.registers[TIME] - before


def run(m, until):
    while m.registers[TIME] < until:
        m = m if has_room(m.stories) else m._replace(stories=with_more_room(m.stories))
        explore(m, until)
    return m


def test_the_instructions_are_numbered_as_published():
    assert [op.name for op in Op] == NAMES


@pytest.mark.parametrize(
    ("op", "first", "second", "result"),
    [
        (Op.Add, 99_999, 3, 2),
        (Op.Sub, -99_999, 3, -2),
        (Op.Mul, -99_999, 99_999, -1),
        (Op.Div, -7, 2, -3),
        (Op.Div, 7, 0, 55),
    ],
)
def test_arithmetic_wraps_as_c_does_and_costs_nine(op, first, second, result):
    m = machine()
    m.storage[[X, Y, Z]] = first, second, 55
    assert (execute(m, op, *XYZ), m.storage[Z], m.registers[POINTER]) == (9, result, NEXT)


@pytest.mark.parametrize(
    ("op", "first", "jumps"),
    [(Op.Jmpl, -1, True), (Op.Jmpl, 0, False), (Op.Jmpeq, 0, True), (Op.Jmpeq, -1, False)],
)
def test_a_jump_that_is_taken_draws_no_address(op, first, jumps):
    m = machine()
    m.storage[X] = first
    assert (execute(m, op, *XYZ), m.registers[POINTER]) == ((7, 396) if jumps else (9, NEXT))


@pytest.mark.parametrize(("op", "result"), [(Op.Mov, -5), (Op.Init, X)])
def test_mov_copies_a_cell_and_init_its_address(op, result):
    m = machine()
    m.storage[X] = -5
    assert (execute(m, op, *XYZ[:4]), m.storage[Y]) == (7, result)


def test_moving_and_turning_write_the_senses_and_remember_the_old_ones():
    m = machine()
    assert execute(m, Op.SetDirection, 12) == 4
    assert m.storage[:9].tolist() == [50, 50, 50, 0, 0, 0, 0, 0, 0]
    assert [execute(m, Op.MoveAgent) for _ in range(5)] == [3] * 5
    # The fifth move was blocked and changed no input, so nothing moved up.
    assert m.storage[0:45:9].tolist() == [2, 14, 26, 38, 50]
    assert m.storage[3:7].tolist() == [24, 0, 0, 0]
    execute(m, Op.SetDirection, 6)
    assert m.storage[2:7].tolist() == [25, 0, 0, 0, 24]


@pytest.mark.parametrize(("y", "prize"), [(950, 100), (1250, 1000)])
def test_a_goal_pays_once_and_sends_the_agent_home(y, prize):
    m = machine(is_open=True)
    m.position[:], m.registers[HEADING] = (895, y), 1
    execute(m, Op.MoveAgent)
    assert (m.storage[[0, 1, 2, 8]].tolist(), m.registers[EXTERNAL]) == ([50, 50, 0, prize], prize)
    execute(m, Op.Init, *XYZ[:4])
    assert (m.storage[8], m.storage[17]) == (0, prize)


def test_without_pay_a_goal_is_only_counted_on_entry():
    m = machine(goals_pay=False)
    m.position[:] = 895, 950
    for _ in range(3):
        execute(m, Op.MoveAgent)
    assert (m.goals.tolist(), m.registers[EXTERNAL], m.position[0]) == ([0, 1, 0], 0, 931)


@pytest.mark.parametrize(
    ("left", "right", "are_equal", "won"),
    [
        (13, 12, True, 1),
        (13, 12, False, -1),
        (0, 23, True, -1),
        (0, 23, False, 1),
        (13, 23, True, 0),
    ],
)
def test_a_bet_pays_the_module_that_was_right(left, right, are_equal, won):
    m = machine()
    m.storage[X] = not are_equal
    fix(m, 5, left, [LEFT])
    fix(m, 5, right, [RIGHT])
    assert (execute(m, Op.Bet, *XYZ[:4]), m.surprise.tolist()) == (9, [won, -won])
    assert m.storage[7] == (1 if left > 12 else -1) * abs(won)


@pytest.mark.parametrize(("op", "module"), [(Op.GetLeft, LEFT), (Op.GetRight, RIGHT)])
def test_get_reads_a_probability(op, module):
    m = machine()
    m.stories.columns[module, X, 5] = 0.123456
    assert (execute(m, op, *XYZ[:2], 5), m.storage[X]) == (6, 12_346)


@pytest.mark.parametrize(("op", "module"), [(Op.EnableSSALeft, LEFT), (Op.EnableSSARight, RIGHT)])
def test_enabling_needs_an_argument_under_ten(op, module):
    m = machine()
    m.blocked[:] = True
    assert (execute(m, op, 10), m.blocked.all()) == (4, True)
    assert (execute(m, op, 9), m.blocked[module], m.blocked[1 - module]) == (4, False, True)


@pytest.mark.parametrize("side", ["Left", "Right", "Both"])
@pytest.mark.parametrize(
    ("name", "chosen", "others"), [("IncProb", 0.7125, 0.0125), ("DecProb", 0.0125, 0.9875 / 23)]
)
def test_a_change_costs_a_step_for_each_push_and_stops_at_the_floor(side, name, chosen, others):
    m, modules = machine(), {"Left": [LEFT], "Right": [RIGHT], "Both": [LEFT, RIGHT]}[side]
    assert execute(m, Op[name + side], *XYZ[:2], 5) == 6 + len(modules)
    once = m.stories.columns[:, X].copy()
    for module in (LEFT, RIGHT):
        expected = np.where(np.arange(24) == 5, chosen, others) if module in modules else 1 / 24
        np.testing.assert_allclose(once[module], expected)
    assert execute(m, Op[name + side], *XYZ[:2], 5) == 6
    np.testing.assert_array_equal(m.stories.columns[:, X], once)


@pytest.mark.parametrize(("side", "module"), [("Left", LEFT), ("Right", RIGHT)])
def test_a_block_saves_a_column_once_and_undoing_restores_it_exactly(side, module):
    m = machine()
    assert execute(m, Op["IncProb" + side], *XYZ[2:4], 5) == 7
    assert [execute(m, Op["MoveDist" + side], *XYZ[:4]) for _ in range(2)] == [8, 7]
    assert m.stories.columns[module, X, 5] == pytest.approx(0.7125)
    execute(m, Op["EnableSSA" + side], 0)
    assert execute(m, Op["DecProb" + side], *XYZ[4:], 5) == 6 + 2 + 1
    assert (m.stories.columns[module, [X, Y]] == 1 / 24).all()


def test_a_change_that_reward_has_followed_is_kept():
    m = machine()
    execute(m, Op.IncProbLeft, *XYZ[:2], 5)
    m.registers[EXTERNAL] += 100
    execute(m, Op.EnableSSALeft, 0)
    assert execute(m, Op.IncProbLeft, *XYZ[2:4], 5) == 7
    assert (m.stories.depth[LEFT], m.stories.columns[LEFT, X].argmax()) == (2, 5)


def test_the_slower_module_becomes_a_copy_of_the_faster():
    m = machine()
    execute(m, Op.IncProbLeft, *XYZ[:2], 5)
    m.surprise[:] = 1, -1
    assert execute(m, Op.SSAandCopy, 5) == 4
    # The head's column differs too, as this test has fixed it in one module.
    assert execute(m, Op.SSAandCopy, 4) == 4 + 2
    np.testing.assert_array_equal(*m.stories.columns)
    assert m.stories.columns[RIGHT, X].argmax() == 5


def test_a_head_is_drawn_from_the_product_with_left_and_right_exchanged():
    m = machine()
    m.stories.columns[RIGHT, ::9] = np.isin(range(24), [Op.GetLeft, Op.GetRight, Op.Mov]) / 3
    m.stories.columns[LEFT, ::9] = [0.6, 0.2, 0.2] @ np.eye(24)[[Op.GetLeft, Op.Mov, Op.Add]]
    counts = run(m, 100_000).executed
    assert counts[[Op.GetRight, Op.Mov]] / counts.sum() == pytest.approx([0.75, 0.25], abs=0.015)


@pytest.mark.parametrize(
    ("variant", "op", "time"), [("plain", Op.Bet, 7), ("random", Op.IncProbBoth, 6)]
)
def test_a_disabled_instruction_only_draws_its_arguments(variant, op, time):
    m = machine(variant)
    assert execute(m, op, *XYZ[:3]) == time
    assert not m.surprise.any() and not m.stories.depth.any()


@pytest.mark.parametrize("variant", ["curious", "plain", "random"])
@pytest.mark.parametrize("start", [(895.0, 905.0), (825.0, 1000.0), (890.0, 1280.0)])
def test_it_steps_exactly_as_a_plain_version_does(variant, start):
    m = machine(variant, is_open=True, seed=int(start[1]))
    streams = m.streams.copy()
    plain = PlainExplorer(lambda: uniform(streams, 0), variant, is_open=True)
    m.position[:] = plain.x, plain.y = start
    for _ in range(20):
        for _ in range(400):
            plain.cycle()
        m = run(m, plain.time)
        assert m.registers[[TIME, POINTER, EXTERNAL]].tolist() == [
            plain.time,
            plain.pointer,
            plain.external,
        ]
        assert m.storage.tolist() == plain.storage
        assert m.stories.columns.tolist() == [each.columns for each in plain.modules.values()]
        assert m.surprise.tolist() == [each.surprise for each in plain.modules.values()]


@pytest.mark.parametrize("seed", range(3))
def test_what_always_holds(seed):
    m, deepest = machine(is_open=True, seed=seed), 0
    for until in range(100_000, 10_000_000, 100_000):
        m = run(m, until)
        stories = m.stories
        assert stories.columns.min() >= 0.004 and m.surprise.sum() == 0
        np.testing.assert_allclose(stories.columns.sum(axis=2), 1, rtol=1e-9)
        assert not is_solid(*m.position, True) and np.abs(m.storage).max() <= 100_000
        for module, depth in enumerate(stories.depth):
            # The newest block opened at the last evaluation, which the others survived.
            times, totals = (
                each[module, : depth + 1] for each in (stories.block_times, stories.block_rewards)
            )
            assert (np.diff((totals[-1] - totals[:-1]) / (times[-1] - times[:-1])) > 0).all()
            undone = stories.columns[module].copy()
            for place in reversed(range(stories.height[module])):
                undone[stories.saved_from[module, place]] = stories.saved[module, place]
            assert (undone == 1 / 24).all()
            deepest = max(deepest, depth)
    assert deepest > 5 and m.surprise.any()


@pytest.mark.parametrize("is_open", [False, True])
def test_the_agent_neither_crosses_a_wall_nor_sticks_in_one(is_open):
    rng, place, northernmost = np.random.default_rng(0), (825.0, 995.0), 0
    for heading in rng.integers(24, size=3000).repeat(3).tolist():
        before, place = place, moved(*place, heading, is_open)
        if place == before:
            assert any(moved(*place, other, is_open) != place for other in range(24))
        assert not any(
            is_solid(*point, is_open) for point in np.linspace(before, place, 13).round(9)
        )
        northernmost = max(northernmost, place[1])
        place = place if place[1] > 900 else (825.0, 995.0)
    assert (northernmost > 1030) == is_open


def test_without_learning_a_goal_takes_millions_of_steps():
    hits = run(machine("random"), 10**8).goals.sum()
    assert 30 < hits < 75  # an independent implementation had 51
