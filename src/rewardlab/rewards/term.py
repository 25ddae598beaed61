"""One summand of a formula, evaluated on batches of steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.operators import Evaluator, Reads, operator_of, reads_of
from rewardlab.rewards.tree import Expression, calls, facts_in, walk
from rewardlab.tasks.facts import Batch, FactNames

State = Sequence[Any] | np.ndarray  # plain arrays, or tuples of them


class Term:
    """One summand. Its state has an entry for each distinct call of an operator that remembers."""

    def __init__(self, name: str, expression: Expression, task: FactNames) -> None:
        self.name = name
        self.expression = expression
        # Inner calls come first, because an outer one reads their values.
        inner_first = sorted(calls(expression), key=lambda call: len(list(walk(call))))
        self.memories = {
            call: memory for call in inner_first if (memory := operator_of(call).memory)
        }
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
        shape = batch.duration.shape
        known: dict[Expression, Any] = {}
        evaluate = Evaluator(batch, context, batch.facts, known)
        state = list(state)
        # The sum of terms refuses what is not finite, and `where` may well discard it first.
        with np.errstate(all="ignore"):
            for index, (call, memory) in enumerate(self.memories.items()):
                if operator_of(call).is_curiosity and not batch.observed:
                    known[call] = np.float64(0)
                    continue
                arguments = [np.broadcast_to(evaluate(each), shape) for each in call.arguments]
                known[call], state[index] = memory(arguments, batch, context, state[index])
            values = np.broadcast_to(evaluate(self.expression), shape)
            if not batch.duration.all():
                # A step that was not taken pays nothing. Potentials and refunds still settle at a
                # deadline, or overrunning it would be a way to keep them.
                known |= dict.fromkeys(self.telescoping, np.float64(0))
                settled = values - evaluate(self.expression) if self.telescoping else 0.0
                values = np.where(batch.duration == 0, settled, values)
        return values, state
