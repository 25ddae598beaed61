"""Builds the MDP of one level for a set of formulas, and evaluates them on its steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rewardlab.analysis.mdp.automaton import Automaton, Cell, build_automaton, term_state
from rewardlab.analysis.mdp.purity import check_purity
from rewardlab.analysis.mdp.reward_table import Objective, RewardTable
from rewardlab.analysis.mdp.state_space import StateSpace, reachable_states
from rewardlab.core.errors import Undecided
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import Reads, potential_of
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Apply
from rewardlab.rewards.weights import Weights, weights_of
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.model import Model, ModelRequest
from rewardlab.tasks.task import Task

_MOST_ENTRIES = 20_000_000
_ENTRIES_AT_A_TIME = 200_000


def split_potentials(formula: Formula, objective: Objective, task: Task) -> tuple[Weights, Weights]:
    """Return the parts that can change the best policy, and the weight of each phi that cannot."""
    parts: Weights = {}
    potentials: Weights = {}
    for part, weight in weights_of(formula.summands, task.max_steps).items():
        if objective.potentials_cancel and (phi := potential_of(part)):
            potentials[phi] = weight
        else:
            parts[part] = weight
    return parts, potentials


@dataclass(frozen=True)
class ProductMDP:
    task: Task
    model: Model
    automaton: Automaton
    space: StateSpace
    # By kind of step in `space`:
    model_kind: np.ndarray
    contents: np.ndarray
    earliest: np.ndarray  # no more than the time gone before it
    terminated: np.ndarray
    ended: np.ndarray  # or truncated by the environment, whatever the time

    @classmethod
    def build(
        cls, task: Task, model: Model, request: ModelRequest, cells: tuple[Cell, ...]
    ) -> "ProductMDP":
        automaton = build_automaton(task, model, cells)
        every = np.ones(len(model.graph.action), bool)
        starts = (model.starts, model.start_chances)
        space = reachable_states(
            model.graph, *starts, every, automaton.following, request.max_states
        )
        if space is None:
            raise request.too_large()
        # A formula need not be finite on steps that cannot happen, so only the others get a kind.
        graph = space.graph
        first_use = np.full(len(graph.duration), -1)
        first_use[graph.kind[::-1]] = space.depth[space.source[::-1]]
        used = np.flatnonzero(first_use >= 0)
        kind = (np.cumsum(first_use >= 0, dtype=np.int32) - 1)[graph.kind]
        space = replace(space, graph=graph._replace(kind=kind, duration=graph.duration[used]))
        remembered, model_kind = np.divmod(used, len(model.graph.duration))
        steps = model.steps(model_kind, first_use[used], False)
        endings = steps.terminated[:, 0], steps.ended[:, 0]
        contents = automaton.contents[remembered]
        return cls(task, model, automaton, space, model_kind, contents, first_use[used], *endings)

    def reward_table(self, formula: Formula, objective: Objective) -> RewardTable:
        context = objective.context
        parts, potentials = split_potentials(formula, objective, self.task)
        terms = [Term("", part, self.task) for part in parts]
        rows = self._rows(formula.terms, objective)
        if formula.is_python:
            self._check_purity(formula.terms[0], rows, objective)
        # The whole formula first, so that an error names the user's own term.
        self._table(
            lambda batch, contents: self._total(formula, batch, context, contents), rows, objective
        )
        rows = self._rows(terms, objective)
        tables = [self._term_table(term, rows, objective) for term in terms]
        return RewardTable(
            parts=list(zip(parts.values(), tables, strict=True)),
            offset=0.0 if objective.average else -self._at_start(potentials, context),
            gamma=objective.gamma,
            duration=self.space.graph.duration,
            timed=rows > 0,
        )

    def fact(self, name: str) -> RewardTable:
        """Return a fact that ignores the clock as a table, to be summed over an episode."""
        return self.counting(self.steps().facts[name][:, 0])

    def success(self) -> RewardTable | None:
        """Return the table of the fact `success`, if the task has it and it ends the episode."""
        is_ending = self.task.has_goal and "success" in self.task.ending_facts
        return self.fact("success") if is_ending else None

    def counting(self, by_kind: np.ndarray) -> RewardTable:
        """Make a table of one number for each kind of step, to be summed over an episode."""
        column = by_kind[None].astype(float)
        return RewardTable([(Fraction(1), column)], 0.0, 1.0, self.space.graph.duration)

    def steps(self) -> Batch:
        """Return one step [kind, 1] of each kind, as early as it can happen."""
        return self.model.steps(self.model_kind, self.earliest, False)

    def decisive_pay(
        self, formula: Formula, objective: Objective, steps: Batch, contents: np.ndarray
    ) -> np.ndarray:
        """Return what these steps [step, 1] pay without potentials. That need not be finite."""
        total = np.zeros(len(contents))
        for part, weight in split_potentials(formula, objective, self.task)[0].items():
            term = Term("", part, self.task)
            state = term_state(term, objective.gamma, self.automaton.cells, contents)
            total += float(weight) * term(steps, objective.context, state)[0][:, 0]
        return total

    def _rows(self, terms: Iterable[Term], objective: Objective) -> int:
        """Return how many amounts of time left pay differently, or 0 if time does not matter."""
        rows = 0
        for term in terms if objective.rule == "deadline" else ():
            if Reads.CLOCK in term.reads:
                rows = self.task.max_steps
            elif Reads.DISCOUNT in term.reads:
                rows = max(rows, int(self.space.graph.duration.max()) + 1)
        rows = min(rows, self.task.max_steps)
        if rows * len(self.model_kind) > _MOST_ENTRIES:
            raise Undecided(
                "the reward depends on time, and its table would be over the limit of "
                f"{_MOST_ENTRIES:,} entries; lower --max-steps"
            )
        return rows

    def _total(
        self, total: Formula, batch: Batch, context: RewardContext, contents: np.ndarray
    ) -> np.ndarray:
        states = [
            term_state(term, context.gamma, self.automaton.cells, contents) for term in total.terms
        ]
        return total(batch, context, states)[0]

    def _term_table(self, term: Term, rows: int, objective: Objective) -> np.ndarray:
        def evaluate(batch: Batch, contents: np.ndarray) -> np.ndarray:
            state = term_state(term, objective.gamma, self.automaton.cells, contents)
            return term(batch, objective.context, state)[0]

        return self._table(evaluate, rows, objective)

    def _check_purity(self, term: Term, rows: int, objective: Objective) -> None:
        clock, entries = self._entries(rows, objective)

        def evaluate(chosen: np.ndarray) -> np.ndarray:
            row, kind = np.divmod(entries[chosen], clock.shape[1])
            batch = self.model.steps(self.model_kind[kind], clock[row, kind], rows > 0)
            return term(batch, objective.context, term.initial_state(len(kind)))[0][:, 0]

        check_purity(term.name, evaluate, len(entries))

    def _entries(self, rows: int, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        """Return the time gone [row, kind], and the flat places of the steps possible by then."""
        limit = self.task.max_steps
        clock = limit - 1 - np.arange(rows)[:, None] if rows else self.earliest[None]
        clock = np.broadcast_to(clock, (len(clock), len(self.earliest))).copy()
        if rows:
            # The last row also stands for every earlier time.
            clock[-1] = np.minimum(clock[-1], self.earliest)
        possible = (clock >= self.earliest) & ((clock < limit) | (objective.rule != "deadline"))
        return clock, np.flatnonzero(possible)

    def _table(
        self, evaluate: Callable[[Batch, np.ndarray], np.ndarray], rows: int, objective: Objective
    ) -> np.ndarray:
        """Evaluate every [row, kind], and leave 0 for steps that cannot happen so early."""
        clock, entries = self._entries(rows, objective)
        table = np.zeros(clock.shape)
        for first in range(0, len(entries), _ENTRIES_AT_A_TIME):
            row, kind = np.divmod(entries[first : first + _ENTRIES_AT_A_TIME], len(self.earliest))
            batch = self.model.steps(self.model_kind[kind], clock[row, kind], rows > 0)
            table[row, kind] = evaluate(batch, self.contents[kind])[:, 0]
        return table

    def _at_start(self, potentials: Weights, context: RewardContext) -> float:
        graph = self.space.graph
        kinds = graph.kind[graph.first_outcome[graph.first_choice[self.space.starts]]]
        batch = self.model.steps(self.model_kind[kinds], np.zeros(len(kinds)), False)
        total = 0.0
        for phi, weight in potentials.items():
            # With a gamma of 0, a potential pays only minus its value before the step.
            term = Term("", Apply("potential", (phi,)), self.task)
            values, _ = term(batch, replace(context, gamma=0.0), term.initial_state(len(kinds)))
            total -= float(weight) * float(self.space.start_chances @ values[:, 0])
        return total
