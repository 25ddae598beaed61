"""The key and door task's learner: each agent runs a program that is drawn from its own columns.

The program can raise its own probabilities. It then asks to be evaluated after a few trials, and
the success-story algorithm keeps or undoes the change.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.core.random_streams import uniform
from rewardlab.core.saved_state import saveable
from rewardlab.explorer import field as world
from rewardlab.explorer.field import AGENTS, Field
from rewardlab.explorer.stories import (
    Stories,
    any_below,
    count_passed,
    evaluate,
    has_room,
    modify,
    new_stories,
    newest_block_size,
    open_block,
)

CELLS, VALUES, FLOOR = 16, 12, 0.001


class ProgramOp(IntEnum):
    JumpHome = 0
    IncProb = 1
    PrepareEvaluation = 2
    Move = 3
    Turn = 4
    LookForObstacle = 5
    LookForKey = 6
    LookForDoor = 7
    LookForGoal = 8
    TurnToKey = 9
    TurnToDoor = 10
    TurnToGoal = 11


_NUM_ARGUMENTS = np.array([0, 3, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1])
_SKIP = 4  # cells, after a look that sees nothing
_LAST_HEAD = CELLS - 4
_NEVER = 2**62
_MEAN_PRIZE = (world.FINDER_PRIZE + world.PARTNER_PRIZE) / 2
_SHORTEST_WAIT = 1000.0  # cycles for each trial
_GROWTH = 0.5  # a sequential test lasts longer by this times the square root of all trials so far
_SLACK = 1.5  # trials by which a change may fall behind before it is evaluated early
_LIKELY = 0.7  # raising an entry that is already this probable would change too little to test
_MOST_TRIES = 2.0  # of one change, as a multiple of the mean over all possible changes


@saveable
class Rules(NamedTuple):
    """How a learner makes and tests changes. docs/reference/explorer.md gives the reasons."""

    step: float  # the share of a column that IncProb moves to one entry; 0 turns learning off
    keeps_floor: bool = False  # IncProb spares the floor, where otherwise it would be refused
    one_change: bool = False  # a block takes only one change
    seeks_variety: bool = False  # IncProb is refused if it changes little or has often been tried
    tests_sequentially: bool = False  # a test is long, but ends once the change falls behind
    counts_effort: bool = True  # the cost of moves and turns counts in an evaluation


RULES = {
    "learning": Rules(
        0.8,
        keeps_floor=True,
        one_change=True,
        seeks_variety=True,
        tests_sequentially=True,
        counts_effort=False,
    ),
    "basic": Rules(0.3),
    "random": Rules(0.0),
    "written": Rules(0.0),
}


@saveable
class Programs(NamedTuple):
    rules: Rules
    stories: Stories
    thresholds: np.ndarray  # the columns, summed up
    time: np.ndarray  # [1], in cycles
    pointers: np.ndarray  # [agent]
    due_trial: np.ndarray  # [agent], the trial at which the newest change is evaluated
    due_time: np.ndarray  # [agent], the latest time for that evaluation
    usual_trial: (
        np.ndarray
    )  # [agent], cycles; each trial still to come brings due_time so much nearer
    tries: np.ndarray  # [agent, column, value], how often IncProb has raised each entry
    executed: np.ndarray  # [instruction], counts
    new_column: np.ndarray


def new_programs(rules: Rules) -> Programs:
    stories = new_stories(CELLS, VALUES)
    stories.depth[:] = 1  # a block is open from birth
    return Programs(
        rules=rules,
        stories=stories,
        thresholds=np.zeros_like(stories.columns),
        time=np.zeros(1, np.int64),
        pointers=np.zeros(AGENTS, np.int64),
        due_trial=np.full(AGENTS, _NEVER),
        due_time=np.full(AGENTS, _NEVER),
        usual_trial=np.zeros(AGENTS, np.int64),
        tries=np.zeros((AGENTS, CELLS, VALUES), np.int64),
        executed=np.zeros(VALUES, np.int64),
        new_column=np.zeros(VALUES),
    )


@kernel
def run_programs(programs: Programs, field: Field, until: int) -> None:
    """In a cycle, A and then B executes one instruction. Stops early if a stack needs more room."""
    time = programs.time
    for agent in range(AGENTS):
        _sum_up(programs, agent)
    while time[0] < until and has_room(programs.stories):
        time[0] += 1
        for agent in range(AGENTS):
            pointer = _execute(programs, field, agent)
            programs.pointers[agent] = pointer if pointer <= _LAST_HEAD else 0
            if _is_due(programs, field, agent):
                programs.due_trial[agent] = programs.due_time[agent] = _NEVER
                programs.usual_trial[agent] = 0
                evaluate(programs.stories, agent, time[0], _earned(programs, field, agent))
                open_block(programs.stories, agent, time[0], _earned(programs, field, agent))
                _sum_up(programs, agent)


@inlined
def _is_due(programs: Programs, field: Field, agent: int) -> bool:
    to_come = programs.due_trial[agent] - field.trials[0]
    deadline = programs.due_time[agent] - to_come * programs.usual_trial[agent]
    return to_come <= 0 or programs.time[0] >= deadline


@inlined
def _earned(programs: Programs, field: Field, agent: int) -> float:
    return world.reward(field, agent) if programs.rules.counts_effort else field.prizes[agent]


@inlined
def _draw(programs: Programs, field: Field, agent: int, offset: int) -> int:
    column = np.uint64(programs.pointers[agent] + offset)
    thresholds = programs.thresholds[np.uint64(agent), column]
    return count_passed(thresholds, VALUES, uniform(field.streams, 0))


@inlined
def _sum_up(programs: Programs, agent: int) -> None:
    for column in range(CELLS):
        total = 0.0
        for value in range(VALUES):
            total += programs.stories.columns[agent, column, value]
            programs.thresholds[agent, column, value] = total


@inlined
def _execute(programs: Programs, field: Field, agent: int) -> int:
    """Execute one instruction, and return the next cell."""
    # Drawn even if it is not needed, as that costs less than asking.
    op, argument = _draw(programs, field, agent, 0), _draw(programs, field, agent, 1)
    programs.executed[op] += 1
    following = programs.pointers[agent] + 1 + _NUM_ARGUMENTS[op]
    if op >= ProgramOp.TurnToKey:
        world.turn_to(field, agent, world.KEY + (op - ProgramOp.TurnToKey), argument)
    elif op >= ProgramOp.LookForObstacle:
        return following + _SKIP * (not world.sees(field, agent, op - ProgramOp.LookForObstacle))
    elif op == ProgramOp.Move:
        world.move(field, agent, world.STRIDE * (argument + 1) / VALUES)
    elif op == ProgramOp.Turn:
        world.turn(field, agent, argument)
    elif op == ProgramOp.JumpHome:
        return 0
    elif programs.rules.step and programs.due_trial[agent] == _NEVER:
        if op == ProgramOp.IncProb:
            _raise_probability(programs, field, agent, argument)
        elif newest_block_size(programs.stories, agent):
            _prepare(programs, field, agent, argument // 4 + 1)
    return following


@inlined
def _raise_probability(programs: Programs, field: Field, agent: int, high_digit: int) -> None:
    rules, new = programs.rules, programs.new_column
    if rules.one_change and newest_block_size(programs.stories, agent):
        return
    address = high_digit * VALUES + _draw(programs, field, agent, 2)
    column, floor = address * CELLS // VALUES**2, FLOOR * rules.keeps_floor
    raised = _draw(programs, field, agent, 3)
    if rules.seeks_variety and not _is_worth_trying(programs, agent, column, raised):
        return
    for value in range(VALUES):
        above = programs.stories.columns[agent, column, value] - floor
        new[value] = floor + (1 - rules.step) * above
    new[raised] += rules.step * (1 - VALUES * floor)
    if not any_below(new, FLOOR):
        modify(programs.stories, agent, column, new)
        programs.tries[agent, column, raised] += 1
        _sum_up(programs, agent)


@inlined
def _is_worth_trying(programs: Programs, agent: int, column: int, value: int) -> bool:
    if programs.stories.columns[agent, column, value] >= _LIKELY:
        return False
    tries, total = programs.tries[agent], 0
    for cell in range(CELLS):
        for entry in range(VALUES):
            total += tries[cell, entry]
    return tries[column, value] <= _MOST_TRIES * total / (CELLS * VALUES)


@inlined
def _prepare(programs: Programs, field: Field, agent: int, trials: int) -> None:
    """Set when the newest change is evaluated."""
    if programs.rules.tests_sequentially:
        trials += 1 + int(_GROWTH * math.sqrt(field.trials[0]))
        usual = programs.usual_trial[agent] = int(_usual_trial(programs, field, agent))
        programs.due_time[agent] = programs.time[0] + int((trials + _SLACK) * usual)
    programs.due_trial[agent] = field.trials[0] + trials


@inlined
def _usual_trial(programs: Programs, field: Field, agent: int) -> float:
    """Return the cycles for a trial since the checkpoint whose rate the newest change must beat."""
    stories, before = programs.stories, programs.stories.depth[agent] - 1
    earned = _earned(programs, field, agent) - stories.block_rewards[agent, before]
    mean_prize = (field.prizes[agent] + _MEAN_PRIZE) / (field.trials[0] + 1)
    cycles = programs.time[0] - stories.block_times[agent, before]
    return max(cycles / max(earned / mean_prize, 1.0), _SHORTEST_WAIT)
