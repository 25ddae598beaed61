"""The two-module explorer's state and instruction set (Schmidhuber, 2002)."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rewardlab.core.random_streams import new_streams
from rewardlab.core.saved_state import saveable
from rewardlab.explorer.stories import LEARNERS, Stories, new_stories
from rewardlab.explorer.tracks import Tracks, new_tracks
from rewardlab.tasks.room.geometry import HEIGHT, NUM_SENSES, START, WIDTH

VALUES, COLUMNS, LARGEST = 24, 576, 100_000  # the paper's n, m and M
SHRINK, FLOOR = 0.3, 0.004  # its lambda and MinProb
STRIDE = 9  # columns for a head, six arguments and the two digits of the next address
LEFT, RIGHT = range(LEARNERS)
BET_INPUT, REWARD_INPUT, NUM_INPUTS = range(NUM_SENSES, NUM_SENSES + 3)
REMEMBERED = 81  # cells that move up by NUM_INPUTS when an input changes


class Op(IntEnum):
    """The explorer's instructions. A Right form follows its Left form."""

    Jmpl = 0
    Jmpeq = 1
    Add = 2
    Sub = 3
    Mul = 4
    Div = 5
    Mov = 6
    Init = 7
    MoveAgent = 8
    SetDirection = 9
    Bet = 10
    GetLeft = 11
    GetRight = 12
    EnableSSALeft = 13
    EnableSSARight = 14
    IncProbLeft = 15
    IncProbRight = 16
    DecProbLeft = 17
    DecProbRight = 18
    MoveDistLeft = 19
    MoveDistRight = 20
    IncProbBoth = 21
    DecProbBoth = 22
    SSAandCopy = 23


NUM_ARGUMENTS = np.array([6] * 6 + [4, 4, 0, 1, 4, 3, 3, 1, 1, 3, 3, 3, 3, 4, 4, 3, 3, 1])
MIRRORED = np.array([op + op.name.endswith("Left") - op.name.endswith("Right") for op in Op])
DISABLED = {
    "curious": [],
    "plain": [Op.Bet],
    "random": [Op.Bet, *(op for op in Op if op >= Op.EnableSSALeft)],
}

# Places in `registers`.
TIME, POINTER, HEADING, EXTERNAL, HAS_SHIFTED, LEADER, LEAD_CHANGES, NUM_REGISTERS = range(8)


@saveable
class Machine(NamedTuple):
    is_open: bool  # the small room
    goals_pay: bool  # and send the agent back to the start
    enabled: np.ndarray  # [instruction]
    stories: Stories
    blocked: np.ndarray  # [module], the paper's BlockSSA
    surprise: np.ndarray  # [module]
    thresholds: np.ndarray  # [column, value], the joint distribution, summed up
    joined: np.ndarray  # [column], its count of writes when that was worked out
    alike: np.ndarray  # the same when the modules' columns were last made equal
    storage: np.ndarray
    registers: np.ndarray
    position: np.ndarray
    streams: np.ndarray
    executed: np.ndarray  # [instruction], counts
    goals: np.ndarray  # [goal], counts
    tracks: Tracks
    # Working space, as kernels allocate nothing.
    arguments: np.ndarray
    senses: np.ndarray
    new_column: np.ndarray


def new_machine(variant: str, is_open: bool, goals_pay: bool, rng: np.random.Generator) -> Machine:
    return Machine(
        is_open=is_open,
        goals_pay=goals_pay,
        enabled=~np.isin(np.arange(VALUES), DISABLED[variant]),
        stories=new_stories(COLUMNS, VALUES),
        blocked=np.zeros(LEARNERS, bool),
        surprise=np.zeros(LEARNERS, np.int64),
        thresholds=np.zeros((COLUMNS, VALUES)),
        joined=np.zeros(COLUMNS, np.int64),
        alike=np.zeros(COLUMNS, np.int64),
        storage=np.zeros(COLUMNS, np.int64),
        registers=np.zeros(NUM_REGISTERS, np.int64),
        position=np.full(2, START),
        streams=new_streams(rng, 1),
        executed=np.zeros(VALUES, np.int64),
        goals=np.zeros(3, np.int64),
        tracks=new_tracks(WIDTH, HEIGHT),
        arguments=np.zeros(6, np.int64),
        senses=np.zeros(NUM_SENSES, np.int64),
        new_column=np.zeros(VALUES),
    )
