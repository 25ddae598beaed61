"""The key and door task's learner: each agent runs a program that is drawn from its own columns.

The program can raise its own probabilities. It then asks to be evaluated after a few trials, and
the success-story algorithm keeps or undoes the change.
"""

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


@saveable
class Rules(NamedTuple):
    step: float  # the share of a column that IncProb moves to one entry; 0 turns learning off
    keeps_floor: bool  # by sparing the floor, and not by refusing, which freezes a column for good
    one_change: bool  # in each block, so that a good change does not fall with a bad one
    extra_trials: int  # that an evaluation waits for
    gives_up: bool  # on a change, once its trials have taken longer than earlier ones did
    counts_effort: bool  # at birth it outweighs the prizes, so that idling is a success story


RULES = {
    "learning": Rules(0.8, True, True, 1, True, False),
    "basic": Rules(0.3, False, False, 0, False, True),
    "random": Rules(0.0, False, False, 0, False, True),
}


@saveable
class Programs(NamedTuple):
    rules: Rules
    stories: Stories
    thresholds: np.ndarray  # the columns, summed up
    time: np.ndarray  # [1], in cycles
    pointers: np.ndarray  # [agent]
    due_trial: np.ndarray  # [agent], when it is evaluated: at this trial, or else at this time
    due_time: np.ndarray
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
            if field.trials[0] >= programs.due_trial[agent] or time[0] >= programs.due_time[agent]:
                programs.due_trial[agent] = programs.due_time[agent] = _NEVER
                evaluate(programs.stories, agent, time[0], _earned(programs, field, agent))
                open_block(programs.stories, agent, time[0], _earned(programs, field, agent))
                _sum_up(programs, agent)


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
            _prepare(programs, field, agent, argument // 4 + 1 + programs.rules.extra_trials)
    return following


@inlined
def _raise_probability(programs: Programs, field: Field, agent: int, high_digit: int) -> None:
    rules, new = programs.rules, programs.new_column
    if rules.one_change and newest_block_size(programs.stories, agent):
        return
    address = high_digit * VALUES + _draw(programs, field, agent, 2)
    column, floor = address * CELLS // VALUES**2, FLOOR * rules.keeps_floor
    for value in range(VALUES):
        above = programs.stories.columns[agent, column, value] - floor
        new[value] = floor + (1 - rules.step) * above
    new[_draw(programs, field, agent, 3)] += rules.step * (1 - VALUES * floor)
    if not any_below(new, FLOOR):
        modify(programs.stories, agent, column, new)
        _sum_up(programs, agent)


@inlined
def _prepare(programs: Programs, field: Field, agent: int, trials: int) -> None:
    programs.due_trial[agent] = field.trials[0] + trials
    if programs.rules.gives_up:
        stories, now = programs.stories, programs.time[0]
        before = stories.depth[agent] - 1
        earned = _earned(programs, field, agent) - stories.block_rewards[agent, before]
        usual = (now - stories.block_times[agent, before]) / max(earned / _MEAN_PRIZE, 1.0)
        programs.due_time[agent] = now + int(trials * max(usual, _SHORTEST_WAIT))
