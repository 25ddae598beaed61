"""What follows an episode as it runs: it may end it, and show the agent what it remembers."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from rewardlab.tasks.facts import Batch, overlaid
from rewardlab.tasks.layout import Layout, whole_words

ENDS = 1  # this and the next two are the bits of a step's flags
OUTCOME_BITS = {"success": 2, "failure": 4}


class Monitor(ABC):
    """Its state is `num_bytes` for each environment, all 0 as an episode starts.

    The agent sees the first of them, one for each of `stages`, after its own observation.
    """

    stages: tuple[int, ...]  # the number of states of each automaton that the agent sees
    num_bytes: int  # a multiple of 8; those that the agent does not see begin a new word
    outcomes: tuple[str, ...]  # which of `success` and `failure` it decides
    facts: frozenset[str]  # those that it reads
    earlier_facts: frozenset[str]

    @abstractmethod
    def advance(self, steps: Batch, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take one step [n, 1] from each of these states. Return the next states, and the flags."""

    def layout(self, own: Layout) -> Layout:
        """Return a task's layout, with what the agent sees of this monitor."""
        num_bytes = own.num_bytes + whole_words(len(self.stages))
        return replace(own, num_bytes=num_bytes, stages=self.stages)

    def with_outcomes(self, batch: Batch, flags: np.ndarray) -> Batch:
        columns = {name: flags & OUTCOME_BITS[name] != 0 for name in self.outcomes}
        return replace(batch, facts=overlaid(batch.facts, columns))
