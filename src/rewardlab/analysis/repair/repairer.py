"""Tries the standard mends on a misaligned reward, and keeps those that pass their own audit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from rewardlab.analysis.budget import Budget, OutOfBudget
from rewardlab.analysis.explain.wording import ranges_in_words
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.pooling import Level
from rewardlab.analysis.repair.causes import more_patient, surely_stalls
from rewardlab.analysis.repair.mends import Mender, Summands, charges, excesses_of
from rewardlab.analysis.repair.scan import scan
from rewardlab.analysis.result_parts import Outlook, Ranges, Repair, outlook_rank
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.verdict import Judgement
from rewardlab.core.errors import InputError, Undecided
from rewardlab.rewards.printing import text_of
from rewardlab.rewards.term import Term
from rewardlab.rewards.tree import Expression, Fact, Parameter, apply, number

_CHARGES = (1, 10, 100)  # times the most that a step pays
_PRICES = (0.01, 0.1, 1, 10, 100, 1000)  # the same, for one unit of what a constraint bounds
_MOST_PROBES = 60
_MOST_OF_A_KIND = 3
_MOST_STATES_FOR_ALL_MENDS = 500_000


@dataclass(frozen=True)
class Repairer:
    judge: Judge
    spec: RewardSpec
    judgement: Judgement
    levels: Sequence[Level]  # those that can be won, worst first
    budget: Budget
    outlook: Callable[[RewardSpec], Outlook | None] = lambda spec: None
    _outlooks: list[Outlook] = field(default_factory=list)  # so far

    def __iter__(self) -> Iterator[Repair]:
        """Yield the mends that pass. Removing a term is the last resort."""
        mender, is_mended = self._mender(), False
        for repair in self._in_other_forms(mender):
            is_mended = True
            yield repair
        if is_mended and self.judgement.mdp.space.num_states > _MOST_STATES_FOR_ALL_MENDS:
            raise Undecided(
                f"the level has over {_MOST_STATES_FOR_ALL_MENDS:,} states, so no other weights "
                "were tried once a mend had passed; use --scan to find a weight's range"
            )
        for repair in self._with_other_weights(mender):
            is_mended = True
            yield repair
        if not mender or (is_mended and not self._wants_better):
            return
        for term, rest in mender.removals():
            yield from self._first("removal", f"remove {text_of(term)}", self._rewritten([rest]))
        if self._wants_better or not (is_mended or self._outlooks):
            bare = self._rewritten(mender.removal_of_all_but(self.judge.intent.facts))
            yield from self._first(
                "removal", "keep only the terms that read the intent's facts", bare
            )

    @property
    def _wants_better(self) -> bool:
        """Whether mends have been tried on the learner, and none is likely to be learnt."""
        return bool(self._outlooks) and all(each.label != "likely" for each in self._outlooks)

    def _mender(self) -> Mender | None:
        """Return None for a reward in Python, which cannot be rewritten."""
        task, formula = self.judge.task, self.spec.formula
        if formula.is_python:
            return None
        steps, context = self.judgement.mdp.steps(), self.spec.objective.context

        def values(expression: Expression) -> np.ndarray:
            return np.nan_to_num(Term("", expression, task)(steps, context, [])[0][:, 0])

        # On a table, a fact of endings alone counts as a state fact, but makes no potential.
        varying = {
            name
            for name in task.state_facts
            if name not in formula.facts or np.ptp(steps.before[name])
        }
        return Mender(formula.summands, task.ending_facts, varying, values)

    def _in_other_forms(self, mender: Mender | None) -> Iterator[Repair]:
        """Yield the mends that change how a term is paid. Each takes few solutions to find."""
        spec = self.spec
        if self.judgement.fault == "unbounded":
            discounted = replace(spec, gamma=0.99)
            yield from self._first("discount", "discount the future", [discounted])
            per_step = replace(spec, time_limit="none", average=True)
            yield from self._first("average", "maximise the reward per step", [per_step])

        if mender:
            priced = self._rewritten(self._charged_for_violations())
            yield from self._first("constraint", "charge for what the constraint limits", priced)
            yield from self._first("once", "pay once", self._rewritten(mender.paid_once()))
            potentials = self._rewritten(mender.as_potentials())
            shaped = list(self._first("potential", "turn the bonus into a potential", potentials))
            yield from shaped
            if not shaped and self.judgement.fault != "unbounded":
                costs = self._rewritten(mender.as_costs())
                yield from self._first("cost", "turn the bonus into a cost", costs)

    def _with_other_weights(self, mender: Mender | None) -> Iterator[Repair]:
        """Yield the mends that search for a number. The cheap ones come first."""
        task, spec = self.judge.task, self.spec
        if mender:
            yield from self._first(
                "failure", "charge for failure", self._rewritten(self._charged())
            )
        patient = (
            each
            for each in more_patient(spec, spec.objective.rule)
            if not surely_stalls(self.judgement, each, self.budget)
        )
        yield from self._first("gamma", "raise gamma", patient)
        for name in spec.formula.parameters:
            if name not in self.judge.fixed_parameters:
                yield from self._reweighted(spec, name)
        if not mender:
            return
        names = (
            *task.facts,
            *task.definitions,
            *spec.formula.parameters,
            *self.judge.fixed_parameters,
        )
        taken = {name.lower() for name in names}
        name = next(name for size in range(1, len(taken) + 2) if (name := "w" * size) not in taken)
        for named in self._rewritten(mender.named_weights(name)):
            yield from self._reweighted(named, name, inline=True)

    def _rewritten(self, mends: Iterable[Summands]) -> Iterator[RewardSpec]:
        for summands in mends:
            with suppress(InputError):  # a mend need not be a formula that the task allows
                yield replace(self.spec, formula=self.spec.formula.with_summands(summands))

    def _first(self, kind: str, message: str, candidates: Iterable[RewardSpec]) -> Iterator[Repair]:
        """Yield the first that passes. While no mend is likely to be learnt, the next are tried."""
        passed = []
        for each in candidates:
            if all(self.judge.passes(each, level, self.budget) for level in self.levels):
                outlook = self.outlook(each)
                self._outlooks.extend([outlook] if outlook else [])
                passed.append(
                    Repair(kind=kind, message=message, outlook=outlook, **each.described())
                )
                if not self._wants_better or len(passed) == _MOST_OF_A_KIND:
                    break
        yield from sorted(passed, key=lambda each: outlook_rank(each.outlook))[:1]

    def _largest_pay(self) -> float:
        return float(self.judgement.table.pay.sizes.max()) or 1.0

    def _charged(self) -> Iterator[Summands]:
        mdp, ideal, intent = self.judgement.mdp, self.judgement.ideal, self.judge.intent
        failure: Expression = Fact("failure")
        if "failure" not in self.judge.task.facts:
            if not (ideal.success or (ideal.is_goal and not intent.is_python)):
                return
            goal = Fact("success") if ideal.success else intent.expression
            failure = apply("and", Fact("terminated"), apply("not", goal))
        if (mdp.ended & ~mdp.terminated).any():  # the environment reports some as truncations
            failure = apply("or", failure, Fact("timeout"))
        weights = (times * self._largest_pay() for times in _CHARGES)
        yield from charges(self.spec.formula.summands, failure, weights)

    def _charged_for_violations(self) -> Iterator[Summands]:
        """Charge for the broken constraints, and then for all, as others may break next."""
        broken = [each.cost for each in self.judgement.violations]
        for costs in (broken, self.judgement.ideal.costs) if broken else ():
            if any(cost.constraint.formula.is_python for cost in costs):
                continue
            unit = self._largest_pay() / (min(c.table.pay.sizes.max() for c in costs) or 1.0)
            for excess in excesses_of(cost.constraint for cost in costs):
                yield from charges(self.spec.formula.summands, excess, [w * unit for w in _PRICES])

    def _reweighted(self, spec: RewardSpec, name: str, inline: bool = False) -> Iterator[Repair]:
        value = spec.formula.parameters[name]
        reach = float(f"{10 * max(abs(value), self._largest_pay()):.1g}")
        try:
            found = scan(
                self.judge, spec, name, (-reach, reach), self.levels, self.budget, _MOST_PROBES
            )
        except OutOfBudget:
            raise
        except (InputError, Undecided):
            return
        # A weight of the other sign would ask for the opposite of what the term is for.
        side = (0.0, reach) if value > 0 else (-reach, 0.0) if value else (-reach, reach)
        clipped = ((max(low, side[0]), min(high, side[1])) for low, high in found.ranges)
        if not (ranges := [each for each in clipped if each[0] <= each[1] and any(each)]):
            if not inline:
                without = [spec.setting(name, 0.0)]
                yield from self._first("removal", f"set {name} to 0", without)
            return
        better = _well_inside(ranges, value)
        message = ranges_in_words(name, found.ranges, (-reach, reach))
        if found.resolution:
            message += ", among the values tried"
        if inline:
            message = f"{spec.formula.text} is {message}"

        def mended(weight: float) -> RewardSpec:
            if not inline:
                return spec.setting(name, weight)
            old = Parameter(value, name)
            formula = spec.formula.rewritten(lambda node: number(weight) if node == old else None)
            return replace(spec, formula=formula)

        # A weight well inside the range may still mislead a learner, so smaller ones follow.
        smaller = (float(f"{better / times:.1g}") for times in (10, 100))
        inside = [each for each in smaller if any(low < each < high for low, high in ranges)]
        yield from self._first("weight", message, map(mended, [better, *inside]))


def _well_inside(ranges: Ranges, value: float) -> float:
    """Return a round number in the nearest range."""
    low, high = min(ranges, key=lambda span: min(abs(span[0] - value), abs(span[1] - value)))
    near, far = (high, low) if value > high else (low, high)
    step = min(abs(near) / 2 or abs(far - near) / 10, abs(far - near) / 2)
    target = near + np.sign(far - near) * step
    rounded = (float(f"{target:.{digits}g}") for digits in range(1, 7))
    return next((each for each in rounded if low < each < high), low)
