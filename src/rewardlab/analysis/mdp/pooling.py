"""Joins the models of sampled levels into one, whose starts are the levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardlab.tasks.facts import Batch, Facts
from rewardlab.tasks.model import END, OUTCOMES_PER_STATE, Graph, Model, ModelRequest, Replay
from rewardlab.tasks.task import Task


class PooledLevels(NamedTuple):
    """A sample of levels that is judged as a whole."""

    seeds: tuple[int, ...]  # one for each distinct level
    counts: tuple[int, ...]  # how often the sample holds it


# None stands for a task whose model has all the starts.
Level = int | PooledLevels | None


def pooled_model(task: Task, levels: PooledLevels, request: ModelRequest) -> Model:
    models, num_states, num_outcomes = [], 0, 0
    for seed in levels.seeds:
        models.append(model := task.model(replace(request, level_seed=seed)))
        num_states += len(model.graph.first_choice) - 1
        num_outcomes += len(model.graph.target)
        if max(num_states, num_outcomes / OUTCOMES_PER_STATE) > request.max_states:
            raise request.too_large()
    graphs = [model.graph for model in models]
    first_state = _offsets([len(graph.first_choice) - 1 for graph in graphs])
    first_kind = _offsets([len(graph.duration) for graph in graphs])

    def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
        order = np.argsort(kinds, kind="stable")
        by_level = np.split(order, np.searchsorted(kinds[order], first_kind[1:-1]))
        batches = [
            model.steps(kinds[places] - first, clock[places], limited)
            for model, places, first in zip(models, by_level, first_kind[:-1], strict=True)
            if len(places) or not len(kinds)
        ]
        return _joined_batch(batches, np.argsort(order))

    def replay(start: int, actions: np.ndarray, branches: np.ndarray) -> Replay:
        return models[start].replay(0, actions, branches)

    return Model(
        graph=_joined_graph(graphs, first_state, first_kind),
        starts=first_state[:-1] + [model.starts.item() for model in models],
        start_chances=np.array(levels.counts) / sum(levels.counts),
        steps=steps,
        replay=replay,
        cap=models[0].cap,
        needs_deadline=next(filter(None, (model.needs_deadline for model in models)), None),
        work=sum(model.work for model in models),
    )


def _offsets(sizes: Sequence[int]) -> np.ndarray:
    return np.cumsum([0, *sizes], dtype=np.int32)


def _joined_graph(
    graphs: Sequence[Graph], first_state: np.ndarray, first_kind: np.ndarray
) -> Graph:
    joined = Graph(*map(np.concatenate, zip(*graphs, strict=True)))
    level = np.repeat(np.arange(len(graphs)), [len(graph.target) for graph in graphs])

    def bounds(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.cumsum(np.concatenate([[0], *map(np.diff, arrays)]), dtype=np.int32)

    return joined._replace(
        first_choice=bounds([graph.first_choice for graph in graphs]),
        first_outcome=bounds([graph.first_outcome for graph in graphs]),
        target=np.where(joined.target == END, joined.target, joined.target + first_state[level]),
        kind=joined.kind + first_kind[level],
    )


def _joined_batch(batches: Sequence[Batch], order: np.ndarray) -> Batch:
    def column(read: Callable[[Batch], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(batch) for batch in batches])[order]

    def facts(side: Callable[[Batch], Mapping[str, np.ndarray]]) -> Facts:
        return Facts([*side(batches[0])], lambda name: column(lambda batch: side(batch)[name]))

    return Batch(
        facts=facts(lambda batch: batch.facts),
        before=facts(lambda batch: batch.before),
        terminated=column(lambda batch: batch.terminated),
        timeout=column(lambda batch: batch.timeout),
        duration=column(lambda batch: batch.duration),
    )
