"""Finds the weights that are within a few percent of turning a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.pooling import Level
from rewardlab.analysis.repair.mends import rescaled_terms
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.verdict import Judgement
from rewardlab.core.errors import InputError

MARGIN = 0.05
_MOST_LEVELS, _MOST_WEIGHTS = 3, 8


def narrow_margins(
    judge: Judge, worst: Judgement, levels: Sequence[Level], budget: Budget
) -> Iterator[str]:
    """Yield a phrase for each such weight. `levels` are those that can be won, worst first."""
    is_aligned = worst.verdict == "aligned"
    for name, change, spec in _neighbours(judge, worst.spec):
        try:
            if is_aligned:
                verdicts = (judge(spec, each, budget).verdict for each in levels[:_MOST_LEVELS])
                turns = "misaligned" in verdicts
            else:
                turns = all(judge.passes(spec, each, budget) for each in levels)
        except InputError:  # as for the n of `times`
            continue
        if turns:
            other = "misaligned" if is_aligned else "aligned"
            yield f"the reward turns {other} if {name} is {MARGIN:.0%} {change}"


def _neighbours(judge: Judge, spec: RewardSpec) -> Iterator[tuple[str, str, RewardSpec]]:
    formula = spec.formula
    if len(formula.terms) == 1 and not formula.parameters:
        return  # scaling a whole reward changes nothing
    free = [name for name in formula.parameters if name not in judge.fixed_parameters]
    for factor, change in ((1 + MARGIN, "larger"), (1 - MARGIN, "smaller")):
        for name in free[:_MOST_WEIGHTS]:
            if value := formula.parameters[name]:
                try:
                    yield name, change, spec.setting(name, factor * value)
                except InputError:
                    continue
        for index, summands in [*rescaled_terms(formula.summands, factor)][:_MOST_WEIGHTS]:
            name = f"the term {formula.terms[index].name!r}"
            yield name, change, replace(spec, formula=formula.with_summands(summands))
