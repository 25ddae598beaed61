"""A table as a model: its rows are the outcomes already."""

from collections.abc import Iterable

import numpy as np

from rewardlab.tasks.model import END, Graph
from rewardlab.tasks.records import ACTION, DURATION, TERMINATED
from rewardlab.tasks.table.transitions import Transitions
from rewardlab.tasks.table.world import NUM_FIELDS, ROW, STATE, OutcomeArrays


def row_records(table: Transitions, rows: np.ndarray) -> np.ndarray:
    """Return the records [row, before or after] of the steps in these rows, without a clock."""
    records = np.zeros((len(rows), 2, NUM_FIELDS), np.int32)
    before, after = records[:, 0], records[:, 1]
    before[:, STATE] = table.state[rows]
    after[:, STATE] = table.next_state[rows]
    after[:, ROW] = rows
    after[:, ACTION] = table.action[rows]
    after[:, DURATION] = table.duration[rows]
    after[:, TERMINATED] = table.done[rows]
    return records


def table_graph(
    table: Transitions, outcomes: OutcomeArrays, columns: Iterable[np.ndarray]
) -> tuple[Graph, np.ndarray]:
    """Return the graph, and a row of each kind.

    Outcomes that agree in all `columns` are of one kind.
    """
    kind = np.zeros(len(outcomes.row), np.int64)
    for column in (*columns, outcomes.duration, outcomes.done):
        values, codes = np.unique(column, return_inverse=True)
        _, examples, kind = np.unique(
            kind * len(values) + codes, return_index=True, return_inverse=True
        )
    graph = Graph(
        first_choice=outcomes.first_choice,
        first_outcome=outcomes.first_outcome,
        action=outcomes.action,
        copies=np.ones(len(outcomes.action), np.uint8),
        probability=table.probability[outcomes.row],
        target=np.where(outcomes.done, END, outcomes.next_state).astype(np.int32),
        kind=kind.astype(np.int32),
        branch=outcomes.row.astype(np.int32),
        duration=outcomes.duration[examples].astype(np.int32),
    )
    return graph, outcomes.row[examples]
