"""What one run's training has come to so far."""

from typing import NamedTuple

from rewardlab.core.saved_state import saveable
from rewardlab.learn.episodes import Score


@saveable
class History(NamedTuple):
    """Each mapping is by the number of steps trained, and covers the study's own task."""

    curve: dict[int, Score]
    evaluations: dict[int, Score]
    term_returns: dict[int, dict[str, float]]  # per training episode since the evaluation before
    stage_starts: list[int]
