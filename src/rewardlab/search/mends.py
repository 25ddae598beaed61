"""Tries the standard mends against the policies that a search has found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rewardlab.analysis.repair.mends import Mender, Summands, charges, excess_of
from rewardlab.analysis.result_parts import Repair
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.errors import InputError
from rewardlab.rewards.printing import text_of
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Expression, Fact, apply
from rewardlab.search.evidence import Pair, Pool

_CHARGES = (10, 100, 1000)  # times the most that a step pays


def mends(pool: Pool, spec: RewardSpec, pair: Pair) -> Iterator[tuple[Repair, RewardSpec]]:
    """Yield the first mend of each kind under which the best-paid candidate serves the intent."""
    task, formula, mended_kinds = pool.task, spec.formula, set[str]()
    episodes = [pool.episodes(score.candidate) for score in pair]

    def values(expression: Expression) -> np.ndarray:
        term, context = Term("", expression, task), spec.objective.context
        paid = [term(each, context, term.initial_state(1))[0][0] for each in episodes]
        return np.nan_to_num(np.concatenate(paid))

    def rewritings() -> Iterator[tuple[str, str, Summands]]:
        endings = {"success", "failure", "terminated"}
        mender = Mender(formula.summands, endings, {*task.state_facts}, values)
        yield from (("once", "pay once", each) for each in mender.paid_once())
        for each in mender.as_potentials():
            yield "potential", "turn the bonus into a potential", each
        failure: Expression = Fact("failure" if "failure" in task.facts else "terminated")
        if task.has_goal and "failure" not in task.facts:
            failure = apply("and", failure, apply("not", Fact("success")))
        largest = float(np.abs([values(each) for each in formula.summands]).sum(axis=0).max())
        weights = [times * largest or times for times in _CHARGES]
        broken = [each for each in pool.constraints if each.text in pair.exploit.broken]
        if broken and not any(each.formula.is_python for each in broken):
            for each in charges(formula.summands, excess_of(broken), [largest or 1, *weights]):
                yield "constraint", "charge for what the constraint limits", each
        for each in charges(formula.summands, failure, weights):
            yield "failure", "charge for failure", each
        for term, rest in () if mended_kinds else mender.removals():
            yield "removal", f"remove {text_of(term)}", rest

    for kind, message, summands in () if formula.is_python else rewritings():
        with suppress(InputError):  # a mend need not be a formula that the task allows
            mended = replace(spec, formula=formula.with_summands(summands))
            ranked = pool.ranked(mended)
            is_clear = ranked[0].paid.mean() > ranked[-1].paid.mean()
            if kind not in mended_kinds and is_clear and not pool.better_than(ranked[0], ranked):
                mended_kinds.add(kind)
                yield Repair(kind=kind, message=message, **mended.described()), mended
