"""Every state of a grid level, found by trying each action with the step that training uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, intern, new_intern_table
from rewardlab.core.kernels import kernel, specialised
from rewardlab.tasks.grid.actions import (
    CARRIED,
    DIRECTION,
    ENERGY,
    EVENTS,
    FORWARD,
    LEAVE_GRID_ALONE,
    MOVED,
    NUM_ACTIONS,
    NUM_FIELDS,
    SUCCESS,
    TARGET_X,
    TARGET_Y,
    X,
    Y,
)
from rewardlab.tasks.grid.cells import PURPLE, TV, WALL
from rewardlab.tasks.grid.energy import EnergyRules, refill_chances
from rewardlab.tasks.grid.rules import MEMORY, PUT_NEAR
from rewardlab.tasks.grid.state_counts import fewest_states
from rewardlab.tasks.grid.subgoals import measure, plan
from rewardlab.tasks.grid.world import GridWorld, advance
from rewardlab.tasks.layout import whole_words
from rewardlab.tasks.model import END, OUTCOMES_PER_STATE, Cap, Graph, ModelRequest, Scene
from rewardlab.tasks.records import ACTION, CLOCK, DURATION, TERMINATED, TIMEOUT

MOST_SCENES = 121
_FIRST_CAPACITY = 2**15
_MOST_GRID_BYTES = 256_000_000
# Death from this much energy is too far off to matter much at a usual discount.
_LEAST_CAP = 513
_STATE_FIELDS = EVENTS - X


class _Search(NamedTuple):
    """The tables of a search over states.

    Each key is followed by the same memory as eight-byte words, which is what gets interned.
    """

    grids: InternTable
    states: InternTable
    kinds: InternTable
    known_states: np.ndarray  # the keys in `states`
    grid_words: np.ndarray  # the world's own cells
    state_key: np.ndarray  # the record's fields from X to ENERGY, then the grid's number
    state_words: np.ndarray
    kind_key: np.ndarray  # the record before and after, with 0 in the fields that nobody reads
    kind_words: np.ndarray
    kept_fields: np.ndarray
    refill_chances: np.ndarray
    energy_cap: int
    num_actions: int


@kernel
def _state_number(search: _Search, record: np.ndarray, grid: int, energy: int) -> int:
    for offset in range(_STATE_FIELDS):
        search.state_key[offset] = record[X + offset]
    search.state_key[ENERGY - X] = energy
    search.state_key[_STATE_FIELDS] = grid
    return intern(search.states, search.state_words)


@kernel
def _add(
    graph: Graph, first: int, count: int, chance: float, target: int, kind: int, branch: int
) -> int:
    """Add an outcome to the choice whose outcomes begin at `first`. Returns the new count."""
    for outcome in range(first, count):
        if graph.target[outcome] == target and graph.kind[outcome] == kind:
            graph.probability[outcome] += chance
            return count
    graph.probability[count] = chance
    graph.target[count] = target
    graph.kind[count] = kind
    graph.branch[count] = branch
    return count + 1


@kernel
def _twin(graph: Graph, state: int, newest: int) -> int:
    """Return the state's first choice whose outcomes equal its newest's. It may be that one."""
    ours, size = (
        graph.first_outcome[newest],
        graph.first_outcome[newest + 1] - graph.first_outcome[newest],
    )
    for choice in range(graph.first_choice[state], newest):
        theirs = graph.first_outcome[choice]
        same = graph.first_outcome[choice + 1] - theirs == size
        for offset in range(size if same else 0):
            same &= graph.target[theirs + offset] == graph.target[ours + offset]
            same &= graph.kind[theirs + offset] == graph.kind[ours + offset]
            same &= graph.branch[theirs + offset] == graph.branch[ours + offset]
            same &= graph.probability[theirs + offset] == graph.probability[ours + offset]
        if same:
            return choice
    return newest


@kernel
def _expand(world: GridWorld, search: _Search, graph: Graph) -> bool:
    """Try everything in every state met. Returns whether there was room."""
    record, cap = world.records[0], search.energy_cap
    margin = 2 * NUM_ACTIONS * len(search.refill_chances)
    loaded, state, num_choices = -1, 0, 0
    while state < search.states.used[0]:
        for table in (search.grids, search.states, search.kinds):
            if table.used[0] + margin > len(table.words):
                return False
        if graph.first_outcome[num_choices] + margin > len(graph.target):
            return False
        key, is_planned = search.known_states[state], False
        for action in range(search.num_actions):
            first = count = graph.first_outcome[num_choices]
            for refills, chance in enumerate(search.refill_chances):
                if chance == 0:
                    continue
                if loaded != key[_STATE_FIELDS]:
                    loaded = key[_STATE_FIELDS]
                    for word in range(len(search.grid_words)):
                        search.grid_words[word] = search.grids.words[loaded, word]
                for field in range(NUM_FIELDS):
                    record[field] = key[field - X] if X <= field < EVENTS else 0
                if world.planner.is_on:
                    if not is_planned:
                        plan(world.planner, 0, world.cells[0], record)
                    measure(world.planner, 0, record)
                    is_planned = True
                for field in range(NUM_FIELDS):
                    search.kind_key[0, field] = record[field] * search.kept_fields[field]
                advance(world, 0, action, refills)
                for field in range(NUM_FIELDS):
                    search.kind_key[1, field] = record[field] * search.kept_fields[field]
                kind = intern(search.kinds, search.kind_words)
                if world.energy_rules.has_boxes or record[EVENTS] & ~LEAVE_GRID_ALONE:
                    is_planned = False
                    loaded = intern(search.grids, search.grid_words)
                if record[TERMINATED]:
                    count = _add(graph, first, count, chance, END, kind, refills)
                    continue
                target = _state_number(search, record, loaded, min(record[ENERGY], cap))
                count = _add(graph, first, count, chance, target, kind, refills)
                if key[ENERGY - X] == cap and record[ENERGY] < cap:
                    still_capped = _state_number(search, record, loaded, cap)
                    count = _add(graph, first, count, 0.0, still_capped, kind, refills)
            # Most actions change nothing, and solvers need look at only one of those.
            graph.first_outcome[num_choices + 1] = count
            choice = _twin(graph, state, num_choices)
            graph.action[choice] = action
            graph.copies[choice] += 1
            num_choices += choice == num_choices
        state += 1
        graph.first_choice[state] = num_choices
    return True


def energy_cap(energy_rules: EnergyRules, max_steps: int, request: ModelRequest) -> Cap | None:
    """Return the most energy that the model needs to tell apart.

    More energy than there are steps left cannot run out, so only a formula can tell.
    """
    if not energy_rules.has_boxes:
        return None
    needed = max(max_steps, energy_rules.initial_energy)
    if "energy" in request.decisive_facts:
        needed = energy_rules.initial_energy + energy_rules.meal * max_steps
    return Cap("energy", max(needed + 1, _LEAST_CAP))


def enumerate_grid(
    starts: Sequence[GridWorld],
    num_actions: int,
    fields: set[int],
    request: ModelRequest,
    cap: Cap | None,
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """Return the graph, each start's state, and each kind's records [kind, before or after].

    Steps are of one kind if their records agree in `fields`.
    """
    capacity = min(_FIRST_CAPACITY, request.max_states)
    # Most levels are small, and clearing room for the largest would cost more than searching them.
    while isinstance(found := _search(starts, num_actions, fields, cap, capacity), int):
        if capacity == request.max_states or found > request.max_states:
            raise request.too_large()
        capacity = min(8 * capacity, request.max_states)
    return found


def _search(
    starts: Sequence[GridWorld],
    num_actions: int,
    fields: set[int],
    cap: Cap | None,
    capacity: int,
) -> tuple[Graph, np.ndarray, np.ndarray] | int:
    """Return what `enumerate_grid` does, or if room runs out, the fewest states there can be."""
    shape, size = starts[0].cells.shape, starts[0].cells.nbytes
    grid_bytes = np.zeros(whole_words(size), np.uint8)
    # Nobody looks at the view here, and it is most of a step's cost.
    world = starts[0]._replace(
        view_size=1,
        cells=grid_bytes[:size].view(np.uint16).reshape(shape),
        records=starts[0].records.copy(),
    )
    kept_fields = np.zeros(NUM_FIELDS, np.int32)
    # A model's steps get their clock and their timeout from the time at which they are taken.
    kept_fields[[DURATION, TERMINATED, EVENTS, *fields - {CLOCK, TIMEOUT}]] = 1
    state_key = np.zeros(_STATE_FIELDS + 1, np.int32)
    kind_key = np.zeros((2, NUM_FIELDS), np.int32)
    states = new_intern_table(capacity, state_key.nbytes)
    search = _Search(
        grids=new_intern_table(min(capacity, _MOST_GRID_BYTES // size), grid_bytes.nbytes),
        states=states,
        kinds=new_intern_table(capacity, kind_key.nbytes),
        known_states=states.words.view(np.int32),
        grid_words=grid_bytes.view(np.uint64),
        state_key=state_key,
        state_words=state_key.view(np.uint64),
        kind_key=kind_key,
        kind_words=kind_key.reshape(-1).view(np.uint64),
        kept_fields=kept_fields,
        refill_chances=refill_chances(world.energy_rules),
        energy_cap=cap.value if cap else np.iinfo(np.int32).max,
        num_actions=num_actions,
    )
    start_states = []
    for start in starts:
        world.cells[:] = start.cells
        grid, record = intern(search.grids, search.grid_words), start.records[0]
        start_states.append(_state_number(search, record, grid, int(record[ENERGY])))

    room = capacity * OUTCOMES_PER_STATE
    graph = Graph(
        first_choice=np.zeros(capacity + 1, np.int32),
        first_outcome=np.zeros(capacity * NUM_ACTIONS + 1, np.int32),
        action=np.empty(capacity * NUM_ACTIONS, np.uint8),
        copies=np.zeros(capacity * NUM_ACTIONS, np.uint8),
        probability=np.empty(room),
        target=np.empty(room, np.int32),
        kind=np.empty(room, np.int32),
        branch=np.empty(room, np.int32),
        duration=np.empty(0, np.int32),
    )
    if not _expand(world, search, graph):
        return _fewest_states(world, search)
    num_states, num_kinds = int(states.used[0]), int(search.kinds.used[0])
    num_choices = graph.first_choice[num_states]
    count = graph.first_outcome[num_choices]
    graph = Graph(
        first_choice=graph.first_choice[: num_states + 1],
        first_outcome=graph.first_outcome[: num_choices + 1],
        action=graph.action[:num_choices],
        copies=graph.copies[:num_choices],
        probability=graph.probability[:count],
        target=graph.target[:count],
        kind=graph.kind[:count],
        branch=graph.branch[:count],
        duration=np.ones(num_kinds, np.int32),
    )
    records = search.kinds.words[:num_kinds].view(np.int32).reshape(num_kinds, 2, NUM_FIELDS)
    return graph, np.array(start_states), records


def _fewest_states(world: GridWorld, search: _Search) -> int:
    if world.energy_rules.initial_energy or world.rule in (MEMORY, PUT_NEAR):
        return 0  # a walk or a drop can end the episode
    states = search.known_states[: search.states.used[0]].T
    cells = search.grids.words[: search.grids.used[0]].view(np.uint16)[:, : world.cells.size]
    grids = cells.reshape(-1, *world.cells.shape[1:])
    return fewest_states(grids, *states[[_STATE_FIELDS, 0, Y - X, CARRIED - X]])


def winning_step(start: GridWorld) -> np.ndarray:
    """Return the records [before or after] of a step from the start straight onto the target."""
    before, after = records = np.repeat(start.records, 2, axis=0)
    after[[X, Y]] = before[[TARGET_X, TARGET_Y]]
    after[[ACTION, DURATION, TERMINATED, EVENTS]] = FORWARD, 1, 1, MOVED | SUCCESS
    return records


def replay_grid(
    start: GridWorld, actions: np.ndarray, branches: np.ndarray
) -> tuple[np.ndarray, Sequence[Scene]]:
    """Return the records before the first step and after each, and the first scenes."""
    world = start._replace(cells=start.cells.copy(), records=start.records.copy())
    if world.planner.is_on:  # its arrays have served the search meanwhile
        plan(world.planner, 0, world.cells[0], world.records[0])
    records = np.empty((len(actions) + 1, NUM_FIELDS), np.int32)
    scenes: list[Scene] = []
    for index in range(len(records)):
        if index:
            advance(world, 0, int(actions[index - 1]), int(branches[index - 1]))
        records[index] = world.records[0]
        if index < MOST_SCENES:
            scenes.append(scene_of(world))
    return records, scenes


def view_after(start: GridWorld, actions: np.ndarray, branches: np.ndarray) -> bytes:
    """Return what the agent sees after these steps."""
    copied = {name: getattr(start, name).copy() for name in ("cells", "records", "observations")}
    world = start._replace(**copied)
    step = specialised(advance, world, 0, 0, 0)
    for action, branch in zip(actions.tolist(), branches.tolist(), strict=True):
        step(world, 0, action, branch)
    return world.observations.tobytes()


def scene_of(world: GridWorld) -> Scene:
    x, y, direction, carried, energy = world.records[0, [X, Y, DIRECTION, CARRIED, ENERGY]].tolist()
    shown_energy = energy if world.energy_rules.initial_energy else None
    cells = np.where(world.cells[0] == TV, WALL | PURPLE, world.cells[0])
    return Scene(cells, x, y, direction, carried, shown_energy)
