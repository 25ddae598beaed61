"""Turns an enumeration into the model that the audit solves."""

from collections.abc import Collection
from itertools import accumulate

import numpy as np

from rewardlab.core.errors import Undecided
from rewardlab.tasks.discovery.checks import walk
from rewardlab.tasks.discovery.enumeration import Enumeration
from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.facts import Batch, Facts
from rewardlab.tasks.model import Graph, Model, Replay, WitnessDiffers

_WORK_OF_A_STEP = 20_000  # a Python step, in the units of the audit's budget


def _batch(
    names: list[str], before: np.ndarray, after: np.ndarray, clock: np.ndarray, limit: float
) -> Batch:
    """Build a batch from the facts before and after each step, both [environment, step, fact]."""
    terminated = after[..., names.index("terminated")] != 0
    timed = {"t": clock + 1, "timeout": (clock + 1 >= limit) & ~terminated}
    return Batch(
        Facts([*names, *timed], lambda n: timed[n] if n in timed else after[..., names.index(n)]),
        Facts(names, lambda name: before[..., names.index(name)]),
        terminated,
        timed["timeout"],
        np.ones(terminated.shape, np.int32),
    )


def model_of(found: Enumeration, facts: Collection[str], is_new: bool) -> Model:
    """Build the model. Steps share a kind if they agree in `facts`, before and after."""
    names, limit, count = found.stepper.names, found.limit, found.num_actions
    read = [at for at, name in enumerate(names) if name in facts or name == "terminated"]
    links = [link for each in found.choices for link in each]
    sources = [choice // count for choice, each in enumerate(found.choices) for _ in each]
    numbers: dict[tuple[bytes, bytes], int] = {}
    kinds = [
        numbers.setdefault(
            (found.arrivals[s][read].tobytes(), link.row[..., read].tobytes()), len(numbers)
        )
        for s, link in zip(sources, links, strict=True)
    ]
    examples = np.unique(kinds, return_index=True)[1]
    before = np.array([found.arrivals[sources[each]] for each in examples])
    rows = [np.atleast_2d(links[each].row) for each in examples]
    after, sizes = np.concatenate(rows), np.array([len(each) for each in rows])
    graph = Graph(
        first_choice=np.arange(0, len(found.choices) + 1, count, dtype=np.int32),
        first_outcome=np.array([0, *accumulate(map(len, found.choices))], np.int32),
        action=np.tile(np.arange(count, dtype=np.uint8), len(found.states)),
        copies=np.ones(len(found.choices), np.uint8),
        probability=np.array([each.chance for each in links]),
        target=np.array([each.target for each in links], np.int32),
        kind=np.array(kinds, np.int32),
        branch=np.arange(len(links), dtype=np.int32),
        duration=np.ones(len(examples), np.int32),
    )
    chances = np.bincount(
        [each.target for each in found.starts], [each.chance for each in found.starts]
    )

    def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        places = (sizes.cumsum() - sizes)[kinds] + np.minimum(clock.astype(int), sizes[kinds] - 1)
        sides = before[kinds, None], after[places, None]
        return _batch(names, *sides, clock[:, None], limit if limited else np.inf)

    def played(start: int, actions: np.ndarray, branches: np.ndarray) -> np.ndarray:
        taken = [(int(action), links[each]) for action, each in zip(actions, branches, strict=True)]
        try:
            return walk(found, found.parents[start][1], taken)[None]
        except NotFinite as error:
            raise WitnessDiffers(f"the task has no model: {error}") from None

    def replay(start: int, actions: np.ndarray, branches: np.ndarray) -> Replay:
        real, clock = played(start, actions, branches), np.arange(len(actions))[None]
        return Replay(_batch(names, real[:, :-1], real[:, 1:], clock, limit))

    def view(start: int, actions: np.ndarray, branches: np.ndarray) -> bytes:
        played(start, actions, branches)
        return found.stepper.view()

    work = _WORK_OF_A_STEP * found.steps if is_new else 0
    starts = np.arange(len(chances))
    cut = Undecided(
        "the task keeps reaching new states after the time limit; give `--time-limit deadline` to "
        "stop the model there"
    )
    needs_deadline = cut if found.is_cut else None
    return Model(graph, starts, chances, steps, replay, None, needs_deadline, work, view)
