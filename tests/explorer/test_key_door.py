"""The two agents' world, their self-modifying learner and the Q(lambda) baseline."""

import numpy as np
import pytest

from rewardlab.explorer import field as world
from rewardlab.explorer import qlearning
from rewardlab.explorer.field import DOOR, GOAL, KEY, OBSTACLE, SOLIDS
from rewardlab.explorer.lives import new_life
from rewardlab.explorer.programs import RULES, ProgramOp, new_programs, run_programs

A, B = 0, 1
EAST, NORTH, WEST, SOUTH = 0, 2, 4, 6


@pytest.fixture
def field():
    return world.new_field(np.random.default_rng(0))


def put(field, agent, x, y, heading):
    field.positions[agent], field.headings[agent] = (x, y), heading


def execute(programs, field, *cells):
    """Agent A does this, and B jumps home."""
    programs.pointers[:] = 0
    programs.stories.columns[B, 0] = np.eye(12)[ProgramOp.JumpHome]
    programs.stories.columns[A, : len(cells)] = np.eye(12)[list(cells)]
    run_programs(programs, field, programs.time[0] + 1)
    return programs.pointers[A]


def test_a_trial_needs_each_key_and_door_in_turn(field):
    def walk(agent, x, y, heading):
        put(field, agent, x, y, heading)
        world.move(field, agent, 30.0)

    walk(A, 100, 220, SOUTH)
    assert field.positions[A, 1] == pytest.approx(205.001) and not field.has_opened.any()
    walk(B, 510, 40, EAST)
    assert not field.has_key.any()
    walk(A, 510, 40, EAST)
    walk(A, 360, 410, EAST)
    assert field.has_key.tolist() == [True, False] and not field.has_opened.any()
    walk(A, 100, 220, SOUTH)
    walk(B, 100, 220, SOUTH)
    assert field.positions[B, 1] == pytest.approx(190)
    walk(B, 50, 100, SOUTH)
    walk(B, 360, 410, EAST)
    assert field.has_opened.all()
    walk(B, 510, 460, EAST)
    assert (field.trials[0], field.has_key.any(), field.has_opened.any()) == (1, False, False)
    assert [world.reward(field, each) for each in (A, B)] == pytest.approx([2.9996, 4.9995])
    np.testing.assert_array_equal(field.positions, world.STARTS)


@pytest.mark.parametrize(
    ("pose", "thing", "is_seen"),
    [
        ((221, 300, EAST), OBSTACLE, True),
        ((219, 300, EAST), OBSTACLE, False),
        ((40, 300, WEST), OBSTACLE, True),
        ((520, 60, EAST), KEY, True),
        ((540, 80, EAST), KEY, False),
        ((509, 40, EAST), KEY, False),
        ((100, 230, SOUTH), DOOR, True),
        ((520, 460, EAST), GOAL, True),
    ],
)
def test_a_look_skips_four_cells_unless_the_thing_is_close_ahead(field, pose, thing, is_seen):
    put(field, A, *pose)
    field.has_opened[B] = True
    programs = new_programs(RULES["learning"])
    assert execute(programs, field, ProgramOp.LookForObstacle + thing) == (1 if is_seen else 5)
    assert not field.efforts.any()


def test_moves_and_turns_take_their_argument_and_cost_effort(field):
    programs = new_programs(RULES["learning"])
    put(field, A, 100, 300, EAST)
    assert (execute(programs, field, ProgramOp.Turn, 10), field.headings[A]) == (2, NORTH)
    execute(programs, field, ProgramOp.Move, 3)
    assert field.positions[A] == pytest.approx([100, 310])
    execute(programs, field, ProgramOp.TurnToKey, 0)  # behind an obstacle
    assert (field.headings[A], field.efforts[A]) == (NORTH, 2)
    execute(programs, field, ProgramOp.TurnToDoor, 1)
    assert (field.headings[A], field.efforts[A]) == (SOUTH + 1, 3)
    assert execute(programs, field, ProgramOp.JumpHome) == 0


@pytest.mark.parametrize(
    ("variant", "raised"), [("basic", 0.7 / 12 + 0.3), ("learning", 0.8078667), ("random", 1 / 12)]
)
def test_inc_prob_raises_the_addressed_entry(field, variant, raised):
    programs = new_programs(RULES[variant])
    assert execute(programs, field, ProgramOp.IncProb, 7, 6, 5) == 4
    column = programs.stories.columns[A, 10]
    assert (column[5], column.sum()) == pytest.approx((raised, 1))


def test_a_change_waits_for_its_trials_and_is_undone_if_they_never_come(field):
    programs = new_programs(RULES["learning"])
    execute(programs, field, ProgramOp.PrepareEvaluation, 0)
    assert programs.due_trial[A] > 10**9
    execute(programs, field, ProgramOp.IncProb, 7, 6, 5)
    execute(programs, field, ProgramOp.IncProb, 11, 11, 5)
    execute(programs, field, ProgramOp.PrepareEvaluation, 4)
    assert (programs.due_trial[A], programs.stories.height[A]) == (3, 1)
    execute(programs, field, ProgramOp.JumpHome)
    run_programs(programs, field, 1503)  # the test began at 4, and a trial is given 1,000 cycles
    assert programs.stories.columns[A, 10, 5] > 0.8
    run_programs(programs, field, 1504)
    assert (programs.stories.columns[A, 10] == 1 / 12).all()


def test_a_test_grows_with_experience_and_each_trial_buys_more_time(field):
    programs = new_programs(RULES["learning"])
    field.trials[0] = 400
    execute(programs, field, ProgramOp.IncProb, 7, 6, 5)
    execute(programs, field, ProgramOp.PrepareEvaluation, 0)
    assert programs.due_trial[A] == 400 + 2 + 10
    execute(programs, field, ProgramOp.JumpHome)
    field.trials[0] += 2
    run_programs(programs, field, 3501)
    assert programs.stories.height[A] == 1
    run_programs(programs, field, 3502)
    assert programs.stories.height[A] == 0


@pytest.mark.parametrize(("tries", "chance", "is_made"), [(2, 0.6, 1), (3, 0.6, 0), (2, 0.8, 0)])
def test_a_change_is_refused_if_often_tried_or_already_likely(field, tries, chance, is_made):
    programs = new_programs(RULES["learning"])
    programs.tries[A] = 1
    programs.tries[A, 10, 5] = tries
    programs.stories.columns[A, 10] = np.where(np.arange(12) == 5, chance, (1 - chance) / 11)
    execute(programs, field, ProgramOp.IncProb, 7, 6, 5)
    assert (programs.stories.height[A], programs.tries[A, 10, 5]) == (is_made, tries + is_made)


def test_the_written_programs_are_far_faster_than_random_ones_and_never_change():
    life = new_life("key-door", "written", 1)
    before = life.policy().copy()
    life.advance(10**6)
    assert life.counts()["goals"] > 20 * 10**6 / 330_000
    np.testing.assert_array_equal(life.policy(), before)


def depth_in_solids(point, opened):
    x, y = point
    boxes = SOLIDS[np.append(~opened, np.ones(len(SOLIDS) - 2, bool))] + [-15, 15, -15, 15]
    inside = np.min([x - boxes[:, 0], boxes[:, 1] - x, y - boxes[:, 2], boxes[:, 3] - y], axis=0)
    return max(inside.max(), 15 - x, x - 585, 15 - y, y - 485)


@pytest.mark.parametrize("opened", [False, True])
def test_no_agent_crosses_a_wall_or_sticks_in_one(field, opened):
    rng, blocked = np.random.default_rng(1), 0
    for heading, length in zip(
        rng.integers(8, size=1500).repeat(2), rng.integers(1, 13, 3000) * 2.5, strict=True
    ):
        field.has_opened[:], field.has_key[:], field.headings[A] = opened, False, heading
        before, trials = field.positions[A].copy(), field.trials[0]
        world.move(field, A, length)
        if field.trials[0] == trials:
            way = np.linspace(before, field.positions[A], 6)
            assert max(depth_in_solids(point, np.full(2, opened)) for point in way) < 2e-6
        if (field.positions[A] == before).all():
            blocked += 1
            ways = [
                field.headings.fill(each) or world._free_way(field, A, 1.0) for each in range(8)
            ]
            assert max(ways) == 1
    assert blocked > 50


def test_an_agent_that_rounding_has_put_in_a_wall_can_leave_but_not_go_on(field):
    for heading, x in ((WEST, 225), (EAST, 255)):
        put(field, A, 255 + 1.5e-6, 300, heading)
        world.move(field, A, 30.0)
        assert field.positions[A, 0] == pytest.approx(x)


@pytest.mark.parametrize("variant", ["basic", "learning"])
def test_columns_stay_above_the_floor_and_stories_are_successes(variant):
    life, deepest = new_life("key-door", variant, 101), 0
    for until in range(200_000, 10_000_000, 200_000):
        life.advance(until)
        stories = life.parts[0].stories
        assert stories.columns.min() >= 0.001
        np.testing.assert_allclose(stories.columns.sum(axis=2), 1)
        for agent, depth in enumerate(stories.depth):
            times, totals = (
                stories.block_times[agent, : depth + 1],
                stories.block_rewards[agent, : depth + 1],
            )
            if times[-1]:
                assert (np.diff((totals[-1] - totals[:-1]) / (times[-1] - times[:-1])) > 0).all()
            deepest = max(deepest, depth)
    assert deepest > 2


def test_without_learning_a_trial_is_as_long_as_published():
    life = new_life("key-door", "random", 1)
    life.advance(3 * 10**7)
    assert 3 * 10**7 / life.counts()["goals"] == pytest.approx(330_000, rel=0.2)


def test_q_lambda_equals_the_textbook_version_with_a_whole_table_of_traces():
    rng, tables = np.random.default_rng(0), qlearning.new_tables()
    values, traces, total = np.zeros((16, 44)), np.zeros((16, 44)), 0.0
    for _ in range(300):
        state, action, is_greedy = rng.integers(3), rng.integers(3), rng.random() < 0.8
        paid, next_value = rng.normal(size=2)
        total += paid
        qlearning.remember(tables, A, state, action, is_greedy)
        qlearning.learn(tables, A, total, next_value)
        traces *= 0.99 * 0.9 * is_greedy
        traces[state, action] += 1
        values += 0.01 * (paid + 0.99 * next_value - values[state, action]) * traces
    np.testing.assert_allclose(tables.values[A], values, atol=1e-12)
