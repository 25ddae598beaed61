"""The instructions by which the explorer's modules change themselves.

Each column that is saved or restored costs a time step.
"""

from rewardlab.core.kernels import inlined
from rewardlab.core.random_streams import uniform
from rewardlab.explorer.machine import (
    COLUMNS,
    EXTERNAL,
    FLOOR,
    LEFT,
    RIGHT,
    SHRINK,
    TIME,
    VALUES,
    Machine,
)
from rewardlab.explorer.stories import any_below, copy, evaluate, modify, open_block, rate_since

RAISE, LOWER, COPY = range(3)


@inlined
def run_ssa(machine: Machine, module: int) -> float:
    """Evaluate, and open a block. Returns the reward rate since the newest one that survived."""
    stories, now = machine.stories, machine.registers[TIME]
    reward = float(machine.registers[EXTERNAL] + machine.surprise[module])
    machine.blocked[module] = True
    machine.registers[TIME] += evaluate(stories, module, now, reward)
    rate = rate_since(stories, module, stories.depth[module], now, reward)
    open_block(stories, module, now, reward)
    return rate


@inlined
def change(machine: Machine, module: int, how: int, column: int, other: int) -> None:
    """Raise or lower the value `other` of a column, or copy the column `other` over it."""
    if not machine.blocked[module]:
        run_ssa(machine, module)
    old, new = machine.stories.columns[module, column], machine.new_column
    if how == COPY:
        copy(machine.stories.columns[module, other], new)
    else:
        chosen = old[other]
        rest = SHRINK if how == RAISE else (1 - SHRINK * chosen) / (1 - chosen)
        for value in range(VALUES):
            new[value] = old[value] * rest
        new[other] = 1 - SHRINK * (1 - chosen) if how == RAISE else SHRINK * chosen
    if not any_below(new, FLOOR):
        machine.registers[TIME] += modify(machine.stories, module, column, new)


@inlined
def either_module(machine: Machine) -> int:
    return LEFT if uniform(machine.streams, 0) < 0.5 else RIGHT


@inlined
def evaluate_and_copy(machine: Machine) -> None:
    """The module that is earning more slowly becomes a copy of the other."""
    first = either_module(machine)
    lead = run_ssa(machine, first)
    lead -= run_ssa(machine, 1 - first)
    if lead == 0:
        return
    stronger = first if lead > 0 else 1 - first
    columns, writes = machine.stories.columns, machine.stories.writes
    for column in range(COLUMNS):
        if machine.alike[column] == writes[column]:
            continue
        differs = False
        for value in range(VALUES):
            differs |= columns[LEFT, column, value] != columns[RIGHT, column, value]
        if differs:
            better = columns[stronger, column]
            machine.registers[TIME] += modify(machine.stories, 1 - stronger, column, better)
        machine.alike[column] = writes[column]
