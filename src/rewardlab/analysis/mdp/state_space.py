"""Finds the reachable states, nearest first, and the links between them that solvers need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rewardlab.core.interning import InternTable, intern, new_intern_table
from rewardlab.core.kernels import kernel
from rewardlab.tasks.model import END, OUTCOMES_PER_STATE, Graph


class _Visit(NamedTuple):
    """A search in the making. `choices` and `outcomes` hold numbers of the graph searched."""

    found: InternTable  # each a state in the low half of a word and a memory in the high half
    word: np.ndarray
    depth: np.ndarray
    first_choice: np.ndarray
    choices: np.ndarray
    first_outcome: np.ndarray
    outcomes: np.ndarray
    target: np.ndarray
    memory: np.ndarray  # [outcome], the memory before it


@dataclass(frozen=True)
class StateSpace:
    graph: Graph
    starts: np.ndarray
    start_chances: np.ndarray
    depth: np.ndarray  # [state], the fewest steps that reach it
    origin: np.ndarray  # [choice], its number in the graph from which this one was cut

    @property
    def num_states(self) -> int:
        return len(self.depth)

    @property
    def num_choices(self) -> int:
        return len(self.graph.action)

    @property
    def num_outcomes(self) -> int:
        return len(self.graph.target)

    @cached_property
    def owner(self) -> np.ndarray:
        """For each choice, the state that offers it."""
        counts = np.diff(self.graph.first_choice)
        return np.repeat(np.arange(self.num_states, dtype=np.int32), counts)

    @cached_property
    def source(self) -> np.ndarray:
        """For each outcome, the state that it leaves."""
        return self.spread(self.owner)

    @cached_property
    def is_deterministic(self) -> bool:
        return np.count_nonzero(self.graph.probability) == self.num_choices

    @property
    def has_chance(self) -> bool:
        """Whether one policy can give different episodes."""
        return not self.is_deterministic or len(self.starts) > 1

    @cached_property
    def predecessors(self) -> sparse.csc_array:
        return self.links(np.ones(self.num_choices, bool)).tocsc()

    def states_in(self, graph: Graph, own_states: np.ndarray | None = None) -> np.ndarray:
        """Return each state's number in the graph that this was cut from, or its entry there."""
        choices = self.origin[self.graph.first_choice[:-1]]
        states = np.searchsorted(graph.first_choice, choices, "right") - 1
        return states if own_states is None else own_states[states]

    def links(self, allowed: np.ndarray) -> sparse.csr_array:
        """Mark each pair [state, state] that an allowed choice can link."""
        kept = self.spread(allowed) & (self.graph.target != END)
        ends = (self.source[kept], self.graph.target[kept])
        return sparse.csr_array((np.ones(len(ends[0]), bool), ends), (self.num_states,) * 2)

    def spread(self, by_choice: np.ndarray) -> np.ndarray:
        if self.num_outcomes == self.num_choices:
            return by_choice.copy()
        return np.repeat(by_choice, np.diff(self.graph.first_outcome))

    def over_outcomes(self, operation: np.ufunc, by_outcome: np.ndarray) -> np.ndarray:
        return operation.reduceat(by_outcome, self.graph.first_outcome[:-1])

    def over_choices(self, operation: np.ufunc, by_choice: np.ndarray) -> np.ndarray:
        return operation.reduceat(by_choice, self.graph.first_choice[:-1])

    def first_of(self, allowed: np.ndarray) -> np.ndarray:
        """Return the policy [state] that takes each state's first allowed choice."""
        choices = np.flatnonzero(allowed)
        return choices[np.searchsorted(choices, self.graph.first_choice[:-1])]

    def at_start(self, by_state: np.ndarray) -> float:
        return float(self.start_chances @ by_state[self.starts])

    def cut_to(self, allowed: np.ndarray) -> "StateSpace":
        """Return the part of the space that the allowed choices reach. Kinds keep their numbers."""
        forgetful = np.zeros((1, len(self.graph.duration)), np.int32)
        found = reachable_states(
            self.graph, self.starts, self.start_chances, allowed, forgetful, self.num_states
        )
        assert found is not None
        return found

    def starting_at(self, starts: np.ndarray, chances: np.ndarray) -> "StateSpace":
        """Return the part of the space that these other starts reach."""
        moved = replace(self, starts=starts, start_chances=chances)
        return moved.cut_to(np.ones(self.num_choices, bool))

    def repeatable(self, allowed: np.ndarray) -> np.ndarray:
        """Return those of the allowed choices that a policy can go on taking for ever."""
        while True:
            _, group = csgraph.connected_components(self.links(allowed), connection="strong")
            stays = np.append(group, -1)[self.graph.target] == group[self.source]
            kept = allowed & self.over_outcomes(np.logical_and, stays)
            if np.array_equal(kept, allowed):
                return kept
            allowed = kept


@kernel
def _number(visit: _Visit, state: Any, memory: Any, depth: Any) -> Any:
    visit.word[0] = state | memory << 32
    known = visit.found.used[0]
    number = intern(visit.found, visit.word)
    if number == known:
        visit.depth[number] = depth
    return number


@kernel
def _search(graph: Graph, allowed: np.ndarray, following: np.ndarray, visit: _Visit) -> bool:
    """Search breadth first, and return whether there was room."""
    current = num_choices = num_outcomes = 0
    while current < visit.found.used[0]:
        word = np.int64(visit.found.words[current, 0])
        state, memory = word & 0xFFFFFFFF, word >> 32
        for choice in range(graph.first_choice[state], graph.first_choice[state + 1]):
            if not allowed[choice]:
                continue
            for outcome in range(graph.first_outcome[choice], graph.first_outcome[choice + 1]):
                if num_outcomes == len(visit.target) or visit.found.used[0] == len(visit.depth):
                    return False
                target = np.int64(graph.target[outcome])
                if target != END:
                    after = np.int64(following[memory, graph.kind[outcome]])
                    depth = visit.depth[current] + 1
                    target = after if after == END else _number(visit, target, after, depth)
                visit.target[num_outcomes] = target
                visit.outcomes[num_outcomes] = outcome
                visit.memory[num_outcomes] = memory
                num_outcomes += 1
            visit.choices[num_choices] = choice
            num_choices += 1
            visit.first_outcome[num_choices] = num_outcomes
        current += 1
        visit.first_choice[current] = num_choices
    return True


def reachable_states(
    graph: Graph,
    starts: np.ndarray,
    start_chances: np.ndarray,
    allowed: np.ndarray,
    following: np.ndarray,
    max_states: int,
) -> StateSpace | None:
    """Return the reachable pairs of a state and a memory, or None if they are too many.

    `following` [memory, kind] is the memory after a step; episodes start with memory 0. Where
    it is END, the step ends the episode. A step of kind k taken with memory m gets the kind
    m * kinds + k.
    """
    num_memories, num_kinds = following.shape
    capacity = min(num_memories * (len(graph.first_choice) - 1), max_states) + 1
    room = min(num_memories * len(graph.target), max_states * OUTCOMES_PER_STATE)
    room = max(room, len(graph.target))
    visit = _Visit(
        found=new_intern_table(capacity, 8),
        word=np.zeros(1, np.uint64),
        depth=np.zeros(capacity, np.int32),
        first_choice=np.zeros(capacity + 1, np.int32),
        choices=np.zeros(room, np.int32),
        first_outcome=np.zeros(room + 1, np.int32),
        outcomes=np.zeros(room, np.int32),
        target=np.zeros(room, np.int32),
        memory=np.zeros(room, np.int32),
    )
    numbers = np.array([_number(visit, start, 0, 0) for start in starts.tolist()])
    if not _search(graph, allowed, following, visit):
        return None
    num_states = int(visit.found.used[0])
    choices = visit.choices[: visit.first_choice[num_states]]
    outcomes = visit.outcomes[: visit.first_outcome[len(choices)]]
    found = Graph(
        first_choice=visit.first_choice[: num_states + 1],
        first_outcome=visit.first_outcome[: len(choices) + 1],
        action=graph.action[choices],
        copies=graph.copies[choices],
        probability=graph.probability[outcomes],
        target=visit.target[: len(outcomes)],
        kind=visit.memory[: len(outcomes)] * np.int32(num_kinds) + graph.kind[outcomes],
        branch=graph.branch[outcomes],
        duration=np.tile(graph.duration, num_memories),
    )
    return StateSpace(found, numbers, start_chances, visit.depth[:num_states], choices)


def index_ranges(first: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the numbers from `first[i]` up to `first[i + 1]`, for each chosen i in turn."""
    starts = first[chosen]
    counts = first[chosen + 1] - starts
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
