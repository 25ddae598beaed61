"""A fixed program for each agent of the key and door task, to set beside what is learnt."""

import numpy as np

from rewardlab.explorer.programs import VALUES
from rewardlab.explorer.programs import ProgramOp as Op

_FACE_KEY, _FACE_GOAL, _STRIDE = (Op.TurnToKey, 0), (Op.TurnToGoal, 0), (Op.Move, VALUES - 1)
_TURN_AT_RANDOM = Op.Turn, None  # None leaves a cell's column uniform
# Neither turns to its door. An agent does not know if it has the key, and would stay there without.
_PROGRAMS = (
    (*_FACE_KEY, *_STRIDE, Op.LookForObstacle, *_TURN_AT_RANDOM, *_STRIDE, Op.JumpHome),
    (*_FACE_KEY, *_FACE_GOAL, *_STRIDE, *_STRIDE, *_TURN_AT_RANDOM, *_STRIDE, *_STRIDE),
)


def write_programs(columns: np.ndarray) -> None:
    """Make the columns [agent, cell, value] certain of the written programs."""
    for agent, program in enumerate(_PROGRAMS):
        for cell, value in enumerate(program):
            if value is not None:
                columns[agent, cell] = np.eye(VALUES)[value]
