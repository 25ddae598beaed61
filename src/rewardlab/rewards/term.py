"""One summand of a formula, evaluated on a batch or on a single step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.operators import (
    Compiled,
    Compiler,
    Reads,
    Scope,
    memory_of,
    operator_of,
    reads_of,
)
from rewardlab.rewards.stateful import StatefulOperator
from rewardlab.rewards.tree import Expression, calls, facts_in, walk
from rewardlab.tasks.facts import Batch, FactNames, where

State = Sequence[Any] | np.ndarray  # plain arrays, or tuples of them


class Term:
    """One summand. Its state has an entry for each distinct call of an operator that remembers."""

    def __init__(self, name: str, expression: Expression, task: FactNames) -> None:
        self.name = name
        self.expression = expression
        # Inner calls come first, because an outer one reads their values.
        inner_first = sorted(calls(expression), key=lambda call: len(list(walk(call))))
        self.memories = {call: memory for call in inner_first if (memory := memory_of(call))}
        self.telescoping = [call for call in inner_first if operator_of(call).telescopes]
        self.reads = reads_of(expression)
        if facts_in(expression).intersection(task.clock_facts):
            self.reads |= Reads.CLOCK

    def initial_state(self, num_envs: int, seed: int = 0) -> State:
        rng = np.random.default_rng(seed)
        return [memory.initial(num_envs, rng) for memory in self.memories.values()]

    def abandoned(self, state: State) -> State:
        """Return the state with the running episodes forgotten, and all else kept."""
        memories = self.memories.values()
        return [memory.abandoned(each) for memory, each in zip(memories, state, strict=True)]

    def __call__(
        self, batch: Batch, context: RewardContext, state: State
    ) -> tuple[np.ndarray, State]:
        """Return the value of each step [environment, step], and the state for the next batch."""
        # The sum of terms refuses what is not finite, and `where` may well discard it first.
        with np.errstate(all="ignore"):
            values, state = self.evaluate(Scope(batch, context, bool(batch.duration.all())), state)
        return batch.spread(values), state

    def evaluate(self, scope: Scope, state: State) -> tuple[Any, State]:
        """Do the same for a batch or a single step, under the caller's `np.errstate`."""
        value, remembering = self._compiled
        steps = scope.steps
        if remembering:
            known, state = scope.known, list(state)
            known.clear()
            for memory, is_curiosity, arguments in remembering:
                paid, at = 0.0, len(known)
                if steps.observed or not is_curiosity:
                    given = [steps.spread(each(steps.facts, scope)) for each in arguments]
                    paid, state[at] = memory(given, steps, scope.context, state[at])
                known.append(paid)
        values = value(steps.facts, scope)
        if not scope.are_all_taken:
            values = where(steps.duration == 0, self._settlement(values, scope), values)
        return values, state

    def _settlement(self, values: Any, scope: Scope) -> Any:
        """Return the pay of steps that were not taken.

        Potentials and refunds still settle at a deadline, or overrunning it would keep them.
        """
        if not self.telescoping:
            return 0.0
        rest = Compiler([*self.telescoping, *self.memories])(self.expression)
        without = replace(scope, known=[*[0.0] * len(self.telescoping), *scope.known])
        return where(scope.steps.is_idle, 0.0, values - rest(scope.steps.facts, without))

    @cached_property
    def _compiled(self) -> tuple[Compiled, list[tuple[StatefulOperator, bool, list[Compiled]]]]:
        compiler = Compiler(list(self.memories))
        return compiler(self.expression), [
            (memory, operator_of(call).is_curiosity, [compiler(each) for each in call.arguments])
            for call, memory in self.memories.items()
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled functions, which cannot be pickled."""
        return {name: each for name, each in vars(self).items() if name != "_compiled"}
