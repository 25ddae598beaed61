"""Finds the goal of an intent from what it pays, so that its spelling and scale do not matter.

A goal is an ending that raises the intent. It pays more than any step that goes on, or more than
the same step would as a timeout. Every ending in the model counts, even one that no policy reaches.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE
from rewardlab.core.errors import InputError
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import Reads, machine_of, operator_of
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Apply, Expression, Fact, rewrite
from rewardlab.rewards.weights import ONE
from rewardlab.tasks.facts import Batch

_MOST_TIMES = 32  # at which an intent that reads the clock is tried
_MOST_STEPS = 1_000_000
_MARGIN = 1e-12  # of the sizes compared, for rounding
_OTHER_STEPS = Reads.EPISODE | Reads.BEFORE


class Goals(NamedTuple):
    kinds: np.ndarray  # [kind of step in the model], whether it is a goal
    has_bonus: bool  # whether the intent pays for such an ending as an ending


def find_goals(mdp: ProductMDP, intent: Formula) -> Goals:
    every_kind = np.arange(len(mdp.model.graph.duration))
    times, kinds = (each.ravel() for each in np.meshgrid(_times(mdp, intent), every_kind))
    steps = mdp.model.steps(kinds, times, True)
    ends = steps.terminated[:, 0]
    goes_on = ~ends & (steps.duration[:, 0] > 0) & np.isin(kinds, mdp.model_kind)
    fails = steps.facts["failure"][:, 0] != 0 if "failure" in steps.facts else ~ends
    stands_out, has_bonus = np.zeros((2, len(ends)), bool)
    # Each automaton is tried in its first and its last state, even if no policy gets to that.
    last = [each.last_state for call, _ in mdp.automaton.cells if (each := machine_of(call))]
    for states in {(0,) * len(last), tuple(last)} if ends.any() else ():
        contents = np.tile(states, (len(ends), 1))
        # A Python intent need not work on steps that cannot happen.
        with suppress(InputError), np.errstate(invalid="ignore"):
            paid = mdp.decisive_pay(intent, OVER_AN_EPISODE, steps, contents)
            ongoing = paid[goes_on & np.isfinite(paid)]
            stands_out |= ends & _exceeds(paid, ongoing.max() if len(ongoing) else 0.0)
            instead = mdp.decisive_pay(
                intent, OVER_AN_EPISODE, _as_timeouts(steps, intent), contents
            )
            has_bonus |= ends & ~fails & _exceeds(paid, instead)
    return Goals(np.isin(every_kind, kinds[stands_out | has_bonus]), bool(has_bonus.any()))


def _times(mdp: ProductMDP, intent: Formula) -> np.ndarray:
    if Reads.CLOCK not in intent.reads:
        return np.zeros(1, np.int64)
    count = np.clip(_MOST_STEPS // len(mdp.model.graph.duration), 2, _MOST_TIMES)
    return np.unique(np.linspace(0, mdp.task.max_steps - 1, count).astype(np.int64))


def _as_timeouts(steps: Batch, intent: Formula) -> Batch:
    """Return the same steps, with 0 for each fact that only a termination reports."""
    facts = {name: steps.facts[name] for name in intent.facts}
    for name, column in facts.items():
        if not column[~steps.terminated].any():
            facts[name] = np.zeros_like(column)
    facts["timeout"] = np.ones(steps.timeout.shape)
    never = np.zeros_like(steps.terminated)
    return replace(steps, facts=facts, terminated=never, timeout=~never)


def _exceeds(first: np.ndarray, second: np.ndarray | float) -> np.ndarray:
    return first - second > _MARGIN * (np.abs(first) + np.abs(second))


def waits_for_the_impossible(mdp: ProductMDP, intent: Formula) -> bool:
    """Tell whether the intent would pay for some event that never happens."""

    def pay(expressions: Iterable[Expression]) -> np.ndarray:
        terms = [Term("", each, mdp.task) for each in expressions]
        return mdp.reward_table(replace(intent, terms=terms), OVER_AN_EPISODE).pay.values

    summands = intent.summands
    for event in dict.fromkeys(each for summand in summands for each in _events(summand)):
        with suppress(InputError):  # a piece of a formula need not be finite on its own
            if not pay([event]).any() and pay(_assuming(event, s) for s in summands).max() > 0:
                return True
    return False


def _is_event(expression: Expression) -> bool:
    operator = operator_of(expression)
    if isinstance(expression, Apply) and (
        expression.operation == "*" or Reads.EPISODE in operator.reads
    ):
        return all(map(_is_event, expression.arguments))
    return isinstance(expression, Fact) or operator.is_test


def _events(expression: Expression) -> Iterator[Expression]:
    if _is_event(expression):
        yield expression
    if isinstance(expression, Apply) and not operator_of(expression).reads & _OTHER_STEPS:
        for argument in expression.arguments:
            yield from _events(argument)


def _assuming(event: Expression, expression: Expression) -> Expression:
    def change(node: Expression) -> Expression | None:
        if node == event:
            return ONE
        return node if operator_of(node).reads & _OTHER_STEPS else None

    return rewrite(expression, change)
