"""Compares two rewards: their optimal policies, and the regret of optimising the wrong one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.explain.wording import figure
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.pooling import Level
from rewardlab.analysis.mdp.product import ProductMDP
from rewardlab.analysis.mdp.reward_table import ROUNDING, Objective, RewardTable
from rewardlab.analysis.mdp.state_space import StateSpace
from rewardlab.analysis.result_parts import RewardComparison
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.analysis.solvers.optimal_actions import OptimalActions
from rewardlab.analysis.solvers.optimum import Optimum, least_within, optimise
from rewardlab.analysis.verdict import doubt_about
from rewardlab.core.errors import at
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.operators import Reads
from rewardlab.tasks.model import END

_COST_OF_A_TIME_STEP = 20_000


def compare(
    judge: Judge,
    spec: RewardSpec,
    other: Formula,
    levels: Sequence[Level],
    is_lost: np.ndarray | None,
    budget: Budget,
) -> RewardComparison:
    """Compare two rewards under one time-limit rule, which is the deadline if either needs it.

    `is_lost` marks the listed starts that are left out, as lost levels are.
    """
    formulas = [spec.formula, other]
    objectives = [replace(spec, formula=each).objective for each in formulas]
    objective = max(objectives, key=lambda each: each.rule == "deadline")
    found = []
    for level in levels:
        mdp = judge.mdp(level, [(formula, objective) for formula in formulas], budget)
        if is_lost is not None and 0 < is_lost.mean() < 1:
            starts, chances = mdp.space.starts[~is_lost], mdp.space.start_chances[~is_lost]
            mdp = replace(mdp, space=mdp.space.starting_at(starts, chances / chances.sum()))
        found.append(_on_level(mdp, formulas, objective, budget))

    def on_all(answers: list[bool | None]) -> bool | None:
        return False if False in answers else None if None in answers else True

    def largest(regrets: list[float | None]) -> float | None:
        return None if None in regrets else max(regret or 0.0 for regret in regrets)

    def difference(each: RewardComparison) -> tuple[float, ...]:
        alike = (each.same_from_start, each.same_optimal_policies, each.equivalent)
        return each.regret or 0.0, each.reverse_regret or 0.0, *(not answer for answer in alike)

    return max(found, key=difference).model_copy(
        update={
            "equivalent": all(each.equivalent for each in found),
            "same_optimal_policies": on_all([each.same_optimal_policies for each in found]),
            "same_from_start": on_all([each.same_from_start for each in found]),
            "regret": largest([each.regret for each in found]),
            "reverse_regret": largest([each.reverse_regret for each in found]),
        }
    )


def _on_level(
    mdp: ProductMDP, formulas: Sequence[Formula], objective: Objective, budget: Budget
) -> RewardComparison:
    with at("reward"):
        own = mdp.reward_table(formulas[0], objective)
    with at("compare"):
        others = mdp.reward_table(formulas[1], objective)
    same: list[bool | None] = [True, True]  # from the start, and in every state
    regrets: list[float | None] = [0.0, 0.0]
    explanation = _equivalence(mdp, own, others, objective)
    equivalent = explanation is not None
    if explanation is None:
        first, second = (
            optimise(mdp, table, objective, budget, in_every_state=True) for table in (own, others)
        )
        regrets = [
            _regret(mdp, first, others, second, objective, budget),
            _regret(mdp, second, own, first, objective, budget),
        ]
        if any(regrets):
            same = [False, False]
        elif doubt_about(first) or doubt_about(second) or None in regrets:
            same = [None, None]
        else:
            action_sets = (first.actions, second.actions)
            same = [_agree(mdp.space, *action_sets, each, budget) for each in (False, True)]
        explanation = _DIFFERENCES[same[0], same[1]]
        timeless = all(Reads.CLOCK not in each.reads for each in formulas)
        if objective.rule == "deadline" and objective.gamma < 1 and timeless:
            endless = replace(objective, rule="bootstrap")
            own, others = (mdp.reward_table(formula, endless) for formula in formulas)
            if but_for_deadline := _equivalence(mdp, own, others, endless):
                explanation += (
                    " The two rewards differ only because of the deadline. Without it: "
                    f"{but_for_deadline}"
                )
    return RewardComparison(
        other=formulas[1].text,
        time_limit=objective.rule,
        equivalent=equivalent,
        same_from_start=same[0],
        same_optimal_policies=same[1],
        regret=regrets[0],
        reverse_regret=regrets[1],
        explanation=explanation,
    )


_DIFFERENCES: dict[tuple[bool | None, bool | None], str] = {
    (True, True): "They have the same optimal policies here, but neither is a rescaling "
    "of the other, so that may not carry over to another level, weight or gamma.",
    (True, False): "Their optimal policies act alike from the start, but differ in states that "
    "only a mistake leads to.",
    (False, False): "They have different optimal policies.",
    (None, None): "Rounding error hides whether they have the same optimal policies.",
}


def _equivalence(
    mdp: ProductMDP, own: RewardTable, other: RewardTable, objective: Objective
) -> str | None:
    """Explain why the two rewards rank all policies alike, or return None if nothing shows that."""
    why = "They differ only by scale or by potentials"
    factor = scale_between(own, other)
    if factor is None and objective.rule != "deadline" and objective.gamma < 1:
        own, other = (table.without_baseline(mdp.terminated) for table in (own, other))
        why = "With a discount and no deadline, a constant paid on every step is the same as "
        why += "the opposite paid when the episode ends, and here that only rescales the reward"
        factor = scale_between(own, other)
    if factor is None:
        return None
    shift = other.offset - factor * own.offset
    line = (
        f"{figure(factor, 6)} * this reward's return {'-' if shift < 0 else '+'} "
        f"{figure(abs(shift), 6)}"
    )
    return f"{why}. They rank all policies alike: the other reward's return is {line}."


def scale_between(own: RewardTable, other: RewardTable) -> float | None:
    """Return the positive factor that turns one reward into the other, if there is one."""
    ours, theirs = own.pay, other.pay
    if ours.timed != theirs.timed or ours.values.shape != theirs.values.shape:
        return None
    largest = np.unravel_index(np.abs(ours.values).argmax(), ours.values.shape)
    factor = float(theirs.values[largest] / ours.values[largest]) if ours.values.any() else 1.0
    margin = 4 * ROUNDING * (theirs.sizes + abs(factor) * ours.sizes)
    matches = (np.abs(theirs.values - factor * ours.values) <= margin).all()
    return factor if factor > 0 and matches else None


def _regret(
    mdp: ProductMDP,
    trained: Optimum,
    meant: RewardTable,
    best: Optimum,
    objective: Objective,
    budget: Budget,
) -> float | None:
    least, error = least_within(mdp, meant, objective, trained.played, budget)
    if not all(map(math.isfinite, (least, best.value, trained.value))):
        return None
    regret = best.value - least
    return regret if regret > 4 * (error + best.error) else 0.0


def _agree(
    space: StateSpace, first: OptimalActions, second: OptimalActions, anywhere: bool, budget: Budget
) -> bool:
    """Tell whether both allow the same choices wherever the first, or any policy, can go."""
    graph = space.graph
    if not len(first.changes) and not len(second.changes):
        differs = first.opening != second.opening
        if not anywhere:
            differs &= np.isin(space.owner, space.owner[space.cut_to(first.opening).origin])
        return not differs.any()
    arrivals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(space.num_states, bool))
    arrivals[0][space.starts] = True
    for time, (ours, theirs) in enumerate(zip(first.forwards(), second.forwards(), strict=True)):
        if not arrivals:
            break
        if time not in arrivals:
            continue
        budget.spend(_COST_OF_A_TIME_STEP + 3 * space.num_outcomes)
        offered = arrivals.pop(time)[space.owner]
        if (offered & (ours != theirs)).any():
            return False
        taken = space.spread(offered if anywhere else offered & ours)
        taken &= (graph.target != END) & (graph.probability > 0)
        targets, durations = graph.target[taken], graph.duration[graph.kind[taken]]
        for duration in np.unique(graph.duration).tolist():
            if (lasts := durations == duration).any():
                arrivals[time + duration][targets[lasts]] = True
    return True
