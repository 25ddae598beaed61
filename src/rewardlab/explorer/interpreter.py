"""The explorer's cycle: both modules draw an instruction together, and the machine executes it.

Each draw from a column costs a time step.
"""

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.core.random_streams import uniform
from rewardlab.explorer.machine import (
    BET_INPUT,
    COLUMNS,
    EXTERNAL,
    HAS_SHIFTED,
    HEADING,
    LARGEST,
    LEAD_CHANGES,
    LEADER,
    LEFT,
    MIRRORED,
    NUM_ARGUMENTS,
    NUM_INPUTS,
    POINTER,
    REMEMBERED,
    REWARD_INPUT,
    RIGHT,
    STRIDE,
    TIME,
    VALUES,
    Machine,
    Op,
)
from rewardlab.explorer.modifying import (
    COPY,
    LOWER,
    RAISE,
    change,
    either_module,
    evaluate_and_copy,
)
from rewardlab.explorer.stories import count_passed, has_room
from rewardlab.explorer.tracks import note_move, note_start
from rewardlab.tasks.room import geometry as room

_ENABLES_BELOW, _COPIES_BELOW = 10, 5  # the arguments for which those instructions act


@kernel
def explore(machine: Machine, until: int) -> None:
    """Run the explorer's cycles, and stop early if a stack needs more room."""
    registers, arguments = machine.registers, machine.arguments
    while registers[TIME] < until and has_room(machine.stories):
        pointer, external = registers[POINTER], registers[EXTERNAL]
        op = draw(machine, pointer)
        for index in range(NUM_ARGUMENTS[op]):
            arguments[index] = draw(machine, pointer + 1 + index)
        machine.executed[op] += 1
        registers[HAS_SHIFTED] = False
        has_jumped = machine.enabled[op] and _execute(machine, op)
        _set_input(machine, REWARD_INPUT, registers[EXTERNAL] - external)
        if not has_jumped:
            _jump(machine, _address(draw(machine, pointer + 7), draw(machine, pointer + 8)))


@inlined
def draw(machine: Machine, column: int) -> int:
    """Draw a value, with a chance in proportion to the product of both modules' probabilities."""
    if machine.joined[column] != machine.stories.writes[column]:
        _join(machine.stories.columns, column, machine.thresholds[column])
        machine.joined[column] = machine.stories.writes[column]
    machine.registers[TIME] += 1
    thresholds = machine.thresholds[np.uint64(column)]
    return count_passed(thresholds, VALUES, uniform(machine.streams, 0) * thresholds[VALUES - 1])


@inlined
def _join(columns: np.ndarray, column: int, thresholds: np.ndarray) -> None:
    # In a head, each module reads Left and Right from its own side, so a copy keeps its meaning.
    is_head, total = column % STRIDE == 0, 0.0
    for value in range(VALUES):
        lefts = MIRRORED[value] if is_head else value
        total += columns[RIGHT, column, value] * columns[LEFT, column, lefts]
        thresholds[value] = total


@inlined
def _execute(machine: Machine, op: int) -> bool:
    """Execute one instruction, and return whether it has set the instruction pointer."""
    storage = machine.storage
    x1, x2, y1, y2, z1, z2 = _six(machine.arguments)
    x, y, z = _address(x1, x2), _address(y1, y2), _address(z1, z2)
    if op <= Op.Jmpeq:
        if storage[x] < storage[y] if op == Op.Jmpl else storage[x] == storage[y]:
            _jump(machine, z)
            return True
    elif op == Op.Add:
        storage[z] = _wrapped(storage[x] + storage[y])
    elif op == Op.Sub:
        storage[z] = _wrapped(storage[x] - storage[y])
    elif op == Op.Mul:
        storage[z] = _wrapped(storage[x] * storage[y])
    elif op == Op.Div:
        if storage[y] != 0:
            storage[z] = _wrapped(int(storage[x] / storage[y]))
    elif op == Op.Mov:
        storage[y] = storage[x]
    elif op == Op.Init:
        storage[y] = x
    elif op <= Op.SetDirection:
        if op == Op.MoveAgent:
            _move(machine)
        else:
            machine.registers[HEADING] = x1
        _sense(machine)
    elif op == Op.Bet:
        _bet(machine, storage[x] == storage[y])
    elif op <= Op.GetRight:
        storage[x] = room.rounded(LARGEST * machine.stories.columns[op - Op.GetLeft, x, y1])
    elif op <= Op.EnableSSARight:
        if x1 < _ENABLES_BELOW:
            machine.blocked[op - Op.EnableSSALeft] = False
    elif op <= Op.MoveDistRight:
        how, module = divmod(op - Op.IncProbLeft, 2)
        change(machine, module, how, x, y if how == COPY else y1)
    elif op <= Op.DecProbBoth:
        first = either_module(machine)
        for module in (first, 1 - first):
            change(machine, module, RAISE if op == Op.IncProbBoth else LOWER, x, y1)
    elif x1 < _COPIES_BELOW:
        evaluate_and_copy(machine)
    return False


@inlined
def _six(arguments: np.ndarray) -> tuple[int, int, int, int, int, int]:
    return arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]


@inlined
def _address(high: int, low: int) -> int:
    return (high * VALUES + low) % COLUMNS


@inlined
def _jump(machine: Machine, address: int) -> None:
    machine.registers[POINTER] = address - address % STRIDE


@inlined
def _wrapped(number: int) -> int:
    """Return C's remainder, which keeps the sign."""
    return number % LARGEST if number >= 0 else -(-number % LARGEST)


@inlined
def _bet(machine: Machine, are_equal: bool) -> None:
    """Each module says alone whether two cells are equal. If they disagree, the loser pays."""
    registers = machine.registers
    left, right = _claim(machine, LEFT), _claim(machine, RIGHT)
    if left == right:
        return
    machine.surprise[LEFT] += left if are_equal else right
    machine.surprise[RIGHT] += right if are_equal else left
    _set_input(machine, BET_INPUT, left)
    leader = np.sign(machine.surprise[LEFT])
    if leader:
        registers[LEAD_CHANGES] += leader == -registers[LEADER]
        registers[LEADER] = leader


@inlined
def _claim(machine: Machine, module: int) -> int:
    machine.registers[TIME] += 1
    column = machine.stories.columns[module, machine.registers[POINTER] + 5]
    up_to_half = 0.0
    for value in range(VALUES // 2 + 1):
        up_to_half += column[value]
    return 1 if uniform(machine.streams, 0) >= up_to_half else -1


@inlined
def _move(machine: Machine) -> None:
    position, registers = machine.position, machine.registers
    before = position[0], position[1]
    x, y = room.moved(before[0], before[1], registers[HEADING], machine.is_open)
    if (x, y) == before:
        return
    note_move(machine.tracks, x, y)
    goal = room.goal_at(x, y)
    if goal != room.NOWHERE and goal != room.goal_at(*before):
        machine.goals[goal] += 1
        if machine.goals_pay:
            registers[EXTERNAL] += room.PRIZES[goal]
            x, y, registers[HEADING] = room.START, room.START, 0
            note_start(machine.tracks, x, y)
    position[0], position[1] = x, y


@inlined
def _sense(machine: Machine) -> None:
    x, y = machine.position[0], machine.position[1]
    room.sense(x, y, machine.registers[HEADING], machine.is_open, machine.senses)
    for cell in range(room.NUM_SENSES):
        _set_input(machine, cell, machine.senses[cell])


@inlined
def _set_input(machine: Machine, cell: int, value: int) -> None:
    """A cycle's first change of an input moves the old inputs up, into short-term memory."""
    storage = machine.storage
    if storage[cell] != value and not machine.registers[HAS_SHIFTED]:
        machine.registers[HAS_SHIFTED] = True
        for older in range(REMEMBERED - 1, -1, -1):
            storage[older + NUM_INPUTS] = storage[older]
    storage[cell] = value
