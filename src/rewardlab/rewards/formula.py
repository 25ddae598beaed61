"""A reward or an intent as a sum of named terms. Learner, audit and wrapper share this one."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.operators import (
    Reads,
    calls_reading,
    constant,
    earlier_facts,
    operator_of,
    potential_of,
)
from rewardlab.rewards.parsing import Parser, Vocabulary, check_calls
from rewardlab.rewards.printing import text_of, text_of_sum
from rewardlab.rewards.term import State, Term
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.rewards.tree import (
    Apply,
    Expression,
    Parameter,
    facts_of,
    parameters_in,
    rewrite,
    summands_of,
    total,
)
from rewardlab.rewards.weights import weights_of
from rewardlab.tasks.facts import Batch

# The learner squares sums of rewards in float32, which must not overflow.
LARGEST_REWARD = 1e12


@dataclass(frozen=True)
class Formula:
    text: str
    terms: Sequence[Term] = field(repr=False)
    parameters: Mapping[str, float]  # those that it reads
    task: Vocabulary = field(repr=False)

    @property
    def summands(self) -> list[Expression]:
        return [term.expression for term in self.terms]

    @property
    def expression(self) -> Expression:
        """The whole formula as one tree, to be used inside another."""
        return total(self.summands)

    @cached_property
    def facts(self) -> frozenset[str]:
        return facts_of(self.summands)

    @cached_property
    def reads(self) -> Reads:
        return reduce(Reads.__or__, (term.reads for term in self.terms))

    @property
    def is_python(self) -> bool:
        return isinstance(root := self.summands[0], Apply) and root.function is not None

    @property
    def refunds(self) -> list[Apply]:
        """The calls that run up a debt, which the episode's last step settles."""
        return [call for term in self.terms for call in term.telescoping if call in term.memories]

    def turning_points(self, reads: Reads) -> list[float]:
        """Return the shares of training, or the success rates, at which its schedules turn."""
        return sorted(
            {
                constant(argument) or 0.0
                for each in self.summands
                for call in calls_reading(each, reads)
                if (schedule := operator_of(call).schedule)
                for argument in call.arguments[schedule.turns]
            }
        )

    def with_summands(self, summands: Sequence[Expression]) -> "Formula":
        """Build another formula for the same task."""
        return formula_of(summands, self.task)

    def rewritten(self, change: Callable[[Expression], Expression | None]) -> "Formula":
        """Rewrite each term. A reward machine stays whole, as text can only give its name."""

        def outside_machines(node: Expression) -> Expression | None:
            return node if isinstance(node, Apply) and node.machine else change(node)

        return self.with_summands([rewrite(summand, outside_machines) for summand in self.summands])

    def with_parameter(self, name: str, value: float) -> "Formula":
        """Return the formula with another value of a parameter. Its text stays the same."""

        def change(node: Expression) -> Expression | None:
            return (
                Parameter(value, name)
                if isinstance(node, Parameter) and node.name == name
                else None
            )

        if name not in self.parameters:
            return self
        terms = [
            Term(term.name, rewrite(term.expression, change), self.task) for term in self.terms
        ]
        return replace(self, terms=terms, parameters={**self.parameters, name: value})

    def fixed(self, why: str, allowed: Collection[Apply] = ()) -> "Formula":
        """Return the formula, or refuse it if it changes over training."""
        changing = (call for each in self.summands for call in calls_reading(each, Reads.TRAINING))
        if call := next((each for each in changing if each not in allowed), None):
            what = "a schedule" if operator_of(call).schedule else f"{call.operation}()"
            raise InputError(f"{what} is not allowed here, as {why}")
        return self

    def time_limit(self, chosen: TimeLimit | None, gamma: float) -> TimeLimit:
        """Return the rule for the time limit.

        The default is a deadline if the reward reads the clock, or if nothing else bounds a return.
        """
        return chosen or ("deadline" if Reads.CLOCK in self.reads or gamma == 1 else "bootstrap")

    def initial_state(self, num_envs: int, seed: int = 0) -> list[State]:
        return [term.initial_state(num_envs, seed + at) for at, term in enumerate(self.terms)]

    def abandoned(self, state: Sequence[State]) -> list[State]:
        return [term.abandoned(each) for term, each in zip(self.terms, state, strict=True)]

    def payments(
        self, batch: Batch, context: RewardContext, state: Sequence[State]
    ) -> tuple[list[np.ndarray], list[State]]:
        """Return each term's values, and the state for the next batch."""
        paid, next_state = [], []
        for term, term_state in zip(self.terms, state, strict=True):
            values, term_state = term(batch, context, term_state)
            _check_size(term.name, values, batch)
            paid.append(values)
            next_state.append(term_state)
        return paid, next_state

    def __call__(
        self, batch: Batch, context: RewardContext, state: Sequence[State]
    ) -> tuple[np.ndarray, list[State]]:
        paid, next_state = self.payments(batch, context, state)
        return sum(paid, np.zeros(batch.duration.shape)), next_state


def parse_formula(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    return _checked(text, Parser(task, parameters).terms(text), task)


def formula_of(summands: Sequence[Expression], task: Vocabulary) -> Formula:
    """Add up trees, and check the sum as a typed formula is. Its text parses to the same terms."""
    terms = [*summands_of(summands[0]), *summands[1:]]
    return _checked(text_of_sum(terms), [(text_of(term), term) for term in terms], task)


def parse_intent(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> Formula:
    return parse_formula(text, task, parameters).fixed(
        "an intent must stay the same throughout training"
    )


def _checked(text: str, named: Iterable[tuple[str, Expression]], task: Vocabulary) -> Formula:
    terms, parameters = [], dict[str, float]()
    for name, expression in named:
        check_calls(expression, task.prev_facts)
        terms.append(Term(name, expression, task))
        parameters |= parameters_in(expression)
    formula = Formula(text, terms, dict(sorted(parameters.items())), task)
    if Reads.SUCCESS_RATE in formula.reads and "success" not in task.facts:
        raise InputError("on_success() needs a task with the fact success")
    if task.unknown_at_start:
        # A potential that is only scaled and added shifts every return alike, whatever its start.
        parts = weights_of(formula.summands, 1)
        needed = earlier_facts(part for part in parts if potential_of(part) is None)
        if unknown := needed & task.unknown_at_start.keys():
            raise InputError(task.unknown_at_start[min(unknown)])
    return formula


def _check_size(name: str, values: np.ndarray, batch: Batch) -> None:
    usable = np.abs(values) <= LARGEST_REWARD
    if not usable.all():
        place = np.unravel_index(usable.argmin(), usable.shape)
        raise unusable(name, float(values[place]), float(batch.facts["t"][place]))


def unusable(term: str, value: float, time: float) -> InputError:
    fault = f"over the limit of {LARGEST_REWARD:g}" if np.isfinite(value) else "not finite"
    return InputError(f"the term {term!r} is {fault}: it gives {value:g} at t = {time:g}")
