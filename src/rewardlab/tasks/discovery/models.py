"""Turns the transitions that a walk has listed into the model that the audit solves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from rewardlab.core.errors import Undecided
from rewardlab.tasks.discovery.checks import Checker
from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.discovery.routes import Link, Routes
from rewardlab.tasks.facts import Batch, Facts, is_action_fact
from rewardlab.tasks.fields import Field
from rewardlab.tasks.model import END, Graph, Model, ModelRequest, Replay, WitnessDiffers

_WORK_OF_A_TRANSITION = 20_000  # in Python, in the units of the audit's budget


@dataclass
class Discovered:
    """One level's transitions, after they have been checked."""

    routes: Routes
    checker: Checker
    counters: set[Field]  # those that steps read, and that the states leave out
    behind: Mapping[str, set[Field]]  # for each fact that is unknown, the fields that it needs
    limit: int
    needs_deadline: Undecided | None

    @property
    def names(self) -> list[str]:
        return self.checker.stepper.names

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.routes.links))

    @cached_property
    def rows(self) -> dict[bytes, np.ndarray]:
        """Each distinct row of a step, as [1 or time, fact]."""
        distinct = {link.row: None for links in self.routes.links for link in links}
        return {row: self.decoded(row) for row in distinct}

    @cached_property
    def timed_facts(self) -> set[str]:
        """Those that a step counter changes."""
        varies = np.zeros(len(self.names), bool)
        for rows in self.rows.values():
            if len(rows) > 1:
                varies |= (rows.view(np.int64) != rows[0].view(np.int64)).any(axis=0)
        return {self.names[column] for column in np.flatnonzero(varies)}

    def decoded(self, row: bytes) -> np.ndarray:
        return np.frombuffer(row).reshape(-1, len(self.names))


def _batch(
    names: list[str],
    before: np.ndarray,
    after: np.ndarray,
    clock: np.ndarray,
    is_truncated: np.ndarray,
) -> Batch:
    """Build a batch from the facts before and after each step, both [environment, step, fact]."""
    terminated = after[..., names.index("terminated")] != 0
    timed = {"t": clock + 1, "timeout": is_truncated & ~terminated}
    return Batch(
        Facts([*names, *timed], lambda n: timed[n] if n in timed else after[..., names.index(n)]),
        Facts(names, lambda name: before[..., names.index(name)]),
        terminated,
        timed["timeout"],
        np.ones(terminated.shape, np.int32),
    )


def _classes(discovered: Discovered, facts: set[str]) -> dict[bytes, int]:
    """Number the rows, so that two share a number if they agree in these facts."""
    columns = [column for column, name in enumerate(discovered.names) if name in facts]
    starts = {link.row: discovered.decoded(link.row) for link in discovered.routes.starts}
    numbers: dict[bytes, int] = {}
    return {
        row: numbers.setdefault(values.take(columns, 1).tobytes(), len(numbers))
        for row, values in (discovered.rows | starts).items()
    }


def model_of(discovered: Discovered, request: ModelRequest, is_new: bool) -> Model:
    """Build the model. Steps share a kind if they agree in the request's facts, before and after.

    A state is split by those facts of the step before that a formula reads.
    """
    routes, names, limit = discovered.routes, discovered.names, discovered.limit
    read = _classes(discovered, {*request.facts, "terminated"})
    earlier = _classes(discovered, {n for n in request.earlier_facts if not is_action_fact(n)})
    arrivals: list[Link] = []  # for each state of the model, the first link that leads to it
    states: dict[tuple[int, int], int] = {}

    def number(link: Link) -> int:
        if link.target == END:
            return END
        state = states.setdefault((link.target, earlier[link.row]), len(arrivals))
        if state == len(arrivals):
            arrivals.append(link)
        return state

    start_states = [*map(number, routes.starts)]
    start_chances = np.bincount(start_states, [link.probability for link in routes.starts])
    links, targets, first_outcome, kinds = list[Link](), list[int](), list[int](), list[int]()
    examples: dict[tuple[int, int, bool], tuple[int, Link, Link]] = {}
    for arrival in arrivals:  # which grows
        action = None
        for link in sorted(routes.links[arrival.target], key=attrgetter("action")):
            if link.action != action:
                first_outcome.append(len(links))
            kind = read[arrival.row], read[link.row], link.is_truncated
            kinds.append(examples.setdefault(kind, (len(examples), arrival, link))[0])
            targets.append(number(link))
            links.append(link)
            action = link.action
        if len(links) > request.max_states:
            raise request.too_large()
    num_actions = len(first_outcome) // len(arrivals)
    graph = Graph(
        first_choice=np.arange(0, len(first_outcome) + 1, num_actions, dtype=np.int32),
        first_outcome=np.array([*first_outcome, len(links)], np.int32),
        action=np.tile(np.arange(num_actions, dtype=np.uint8), len(arrivals)),
        copies=np.ones(len(first_outcome), np.uint8),
        probability=np.array([link.probability for link in links]),
        target=np.array(targets, np.int32),
        kind=np.array(kinds, np.int32),
        branch=np.arange(len(links), dtype=np.int32),
        duration=np.ones(len(examples), np.int32),
    )
    before = np.array([discovered.decoded(arrival.row)[0] for _, arrival, _ in examples.values()])
    rows = [discovered.rows[link.row] for _, _, link in examples.values()]
    after, sizes = np.concatenate(rows), np.array([*map(len, rows)])
    truncates = np.array([is_truncated for _, _, is_truncated in examples])

    def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        places = (sizes.cumsum() - sizes)[kinds] + np.minimum(clock.astype(int), sizes[kinds] - 1)
        is_truncated = truncates[kinds] | limited & (clock + 1 >= limit)
        sides = before[kinds, None], after[places, None]
        return _batch(names, *sides, clock[:, None], is_truncated[:, None])

    def played(start: int, branches: np.ndarray) -> np.ndarray:
        try:
            real = discovered.checker.play([arrivals[start], *(links[at] for at in branches)])
        except NotFinite as error:
            raise WitnessDiffers(f"the task has no model: {error}") from None
        return discovered.decoded(b"".join(real))[None]

    def replay(start: int, actions: np.ndarray, branches: np.ndarray) -> Replay:
        real, clock = played(start, branches), np.arange(len(actions))[None]
        is_truncated = truncates[graph.kind[branches]] | (clock + 1 >= limit)
        return Replay(_batch(names, real[:, :-1], real[:, 1:], clock, is_truncated))

    def view(start: int, actions: np.ndarray, branches: np.ndarray) -> bytes:
        played(start, branches)
        return discovered.checker.stepper.view()

    work = _WORK_OF_A_TRANSITION * discovered.size if is_new else 0
    starts, needs_deadline = np.arange(len(start_chances)), discovered.needs_deadline
    return Model(graph, starts, start_chances, steps, replay, None, needs_deadline, work, view)
