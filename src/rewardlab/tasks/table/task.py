"""A table behind the common interface."""

import numpy as np
from gymnasium import spaces

from rewardlab.core.random_streams import new_streams
from rewardlab.tasks.compiled import CompiledTask, Kernels
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.layout import Layout, whole_words
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.model import OUTCOMES_PER_STATE, Model, ModelRequest, Replay
from rewardlab.tasks.records import DURATION, Reader, common_readers, field
from rewardlab.tasks.table.enumeration import row_records, table_graph
from rewardlab.tasks.table.transitions import Transitions
from rewardlab.tasks.table.world import (
    MASK_OFFSET,
    NO_ROW,
    NUM_FIELDS,
    ROW,
    STATE,
    OutcomeArrays,
    TableWorld,
    begin,
    play_table,
    step,
)


def _lookup(values: np.ndarray, index: int) -> Reader:
    return lambda record: values[record[index]]


def _sorted_outcomes(table: Transitions) -> OutcomeArrays:
    possible = np.flatnonzero(table.probability > 0)
    rows = possible[np.argsort(table.choice[possible], kind="stable")]
    choice = table.choice[rows]
    choices, first_outcome = np.unique(choice, return_index=True)
    state, action = np.divmod(choices, len(table.actions))
    running = np.cumsum(table.probability[rows])
    earlier_choices = np.append(0, running)[np.searchsorted(choice, choice)]
    return OutcomeArrays(
        first_choice=np.searchsorted(state, np.arange(len(table.states) + 1)).astype(np.int32),
        action=action.astype(np.uint8),
        first_outcome=np.append(first_outcome, len(rows)).astype(np.int32),
        row=rows,
        cumulative=running - earlier_choices,
        next_state=table.next_state[rows],
        done=table.done[rows],
        duration=table.duration[rows],
    )


class TableTask(CompiledTask):
    path = "the compiled table simulator"
    kernels = Kernels(begin, step, play_table)

    def __init__(self, table: Transitions, max_steps: int) -> None:
        self.table = table
        self.max_steps = max_steps
        self.default_intent = None
        self.has_goal = "success" in table.facts
        self.action_names = table.actions
        self.ending_facts = ["terminated"] + [
            name
            for name, column in table.facts.items()
            if ((column == 0) | (column == 1) & table.done).all()
        ]
        num_actions = len(table.actions)
        num_bytes = whole_words(MASK_OFFSET + num_actions)
        self.layout = Layout("state", num_bytes, num_actions, len(table.states))
        self._outcomes = _sorted_outcomes(table)

        common = common_readers(max_steps)
        # The appended 0 is what a step that was not taken reads, at the index NO_ROW.
        columns = {name: _lookup(np.append(column, 0), ROW) for name, column in table.facts.items()}
        self.readers = common | {"duration": field(DURATION)} | columns
        values = table.state_facts()
        self.state_readers = {"max_steps": common["max_steps"]} | {
            name: _lookup(np.nan_to_num(each), STATE) for name, each in values.items()
        }
        self.unknown_at_start = {
            name: (
                f"no row enters the start {table.states[0]!r}, so its {name!r} is unknown; add a "
                "row that gives this value, with state and action empty and the start as "
                "next_state"
            )
            for name, each in values.items()
            if np.isnan(each[0])
        }

    def observation_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.layout.num_states)

    def observation_of(self, world: TableWorld, env: int) -> int:
        return int(world.records[env, STATE])

    def model(self, request: ModelRequest) -> Model:
        table, rows = self.table, self._outcomes.row
        if max(len(table.states), len(rows) / OUTCOMES_PER_STATE) > request.max_states:
            raise request.too_large()
        every = self.steps_at(row_records(table, rows), np.zeros(len(rows)), limited=False)
        columns = [
            facts[name]
            for facts in (every.facts, every.before)
            for name in sorted(request.facts)
            if name in facts
        ]
        graph, examples = table_graph(table, self._outcomes, columns)

        def steps(kinds: np.ndarray, clock: np.ndarray, limited: bool) -> Batch:
            records = row_records(table, examples[kinds])
            return self.steps_at(records[:, None], clock[:, None], limited)

        def replay(start: int, taken: np.ndarray, branches: np.ndarray) -> Replay:
            durations = table.duration[branches]
            clock = np.cumsum(durations) - durations
            return Replay(self.steps_at(row_records(table, branches)[None], clock, limited=True))

        return Model(graph, np.zeros(1, np.int64), np.ones(1), steps, replay)

    def _not_taken(self, after: np.ndarray) -> np.ndarray:
        after[:, ROW] = NO_ROW
        return super()._not_taken(after)

    def available(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., MASK_OFFSET : MASK_OFFSET + self.layout.num_actions]

    def new_world(self, rng: np.random.Generator, num_envs: int, levels: LevelSeeds) -> TableWorld:
        return TableWorld(
            max_steps=self.max_steps,
            outcomes=self._outcomes,
            streams=new_streams(rng, num_envs),
            records=np.zeros((num_envs, NUM_FIELDS), np.int32),
            observations=np.zeros((num_envs, self.layout.num_bytes), np.uint8),
        )
