"""Finds faults that lie with the discount or the time limit, by changing only those."""

from collections.abc import Iterator
from dataclasses import replace

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.mdp.automaton import cells_of
from rewardlab.analysis.repair.scan import edge
from rewardlab.analysis.reward_spec import GAMMA, RewardSpec
from rewardlab.analysis.solvers.early_endings import first_steps
from rewardlab.analysis.solvers.finite_horizon import best_within
from rewardlab.analysis.solvers.optimal_actions import PolicySet
from rewardlab.analysis.verdict import STALLING, Judgement
from rewardlab.core.errors import InputError, Undecided
from rewardlab.rewards.time_limits import LimitRule

_GAMMAS = (0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999)
_MOST_TRIED = 3


def more_patient(spec: RewardSpec, rule: LimitRule) -> list[RewardSpec]:
    """Return the reward under larger gammas, smallest first. Gamma 1 needs the deadline."""
    larger = [gamma for gamma in _GAMMAS if gamma > spec.gamma][:_MOST_TRIED]
    found = [spec.setting(GAMMA, gamma) for gamma in larger]
    if spec.gamma < 1 and rule != "none":
        found.append(replace(spec, gamma=1.0, time_limit="deadline"))
    return found


def surely_stalls(worst: Judgement, spec: RewardSpec, budget: Budget) -> bool:
    """Tell whether a cheap bound shows that `spec`, under a deadline, cannot be aligned.

    Solving under a deadline can take a pass over all transitions for each step of the limit. That
    is needless if the policies already found at fault earn more than any episode that ends in time.
    """
    mdp, ideal, max_steps = worst.mdp, worst.ideal, worst.mdp.task.max_steps
    if spec.objective.rule != "deadline" or mdp.space.has_chance or mdp.model.cap:
        return False
    if not (ideal.is_goal and ideal.fastest and (mdp.space.graph.duration == 1).all()):
        return False
    in_time, faulty = STALLING * int(ideal.fastest.time), worst.optimum.played.space
    old_cells, new_cells = (cells_of([(each.formula, each.gamma)]) for each in (worst.spec, spec))
    if faulty is mdp.space or in_time >= max_steps or old_cells != new_cells:
        return False
    try:
        table = mdp.reward_table(spec.formula, spec.objective)
    except (InputError, Undecided):
        return False
    if 1 < len(table.pay.values) < max_steps:  # its last steps pay differently, as for a refund
        return False
    at_fault = best_within(PolicySet.every(faulty, max_steps), table, budget)
    prompt = best_within(PolicySet.every(mdp.space, in_time), first_steps(table, in_time), budget)
    return at_fault.value - prompt.value > 4 * (at_fault.error + prompt.error)


def causes(
    judge: Judge, spec: RewardSpec, worst: Judgement, budget: Budget
) -> Iterator[tuple[str, str]]:
    """Yield each finding's kind and message. A later message of a kind replaces an earlier one."""

    rule = worst.spec.objective.rule

    def passes(other: RewardSpec) -> bool:
        return not surely_stalls(worst, other, budget) and judge.passes(other, worst.level, budget)

    def is_aligned(gamma: float) -> bool:
        return passes(spec.setting(GAMMA, gamma))

    hurried = replace(spec, time_limit="deadline")
    if rule == "bootstrap" and passes(hurried):
        yield "time-limit", "an agent that knew the deadline would do what is meant"
    too_small = spec.gamma
    for patient in more_patient(spec, rule):
        if not passes(patient):
            too_small = patient.gamma
        elif patient.gamma == 1 and rule != "deadline":
            yield (
                "myopic",
                "the reward would be aligned with gamma = 1, which makes the limit a deadline",
            )
        else:
            yield "myopic", f"the reward would be aligned with gamma = {patient.gamma:g}"
            turning = edge(is_aligned, too_small, patient.gamma)
            if turning < 1:
                yield (
                    "myopic",
                    (
                        "the discount is too strong: the reward turns aligned at gamma = "
                        f"{turning:.6g}"
                    ),
                )
            return
