"""Finds faults that lie with the discount or the time limit, by changing only those."""

from collections.abc import Iterator
from dataclasses import replace

from rewardlab.analysis.budget import Budget
from rewardlab.analysis.judge import Judge
from rewardlab.analysis.repair.scan import edge
from rewardlab.analysis.reward_spec import GAMMA, RewardSpec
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


def causes(
    judge: Judge, spec: RewardSpec, rule: LimitRule, level: int | None, budget: Budget
) -> Iterator[tuple[str, str]]:
    """Yield each finding's kind and message. A later message of a kind replaces an earlier one."""

    def is_aligned(gamma: float) -> bool:
        return judge.passes(spec.setting(GAMMA, gamma), level, budget)

    hurried = replace(spec, time_limit="deadline")
    if rule == "bootstrap" and judge.passes(hurried, level, budget):
        yield "time-limit", "an agent that knew the deadline would do what is meant"
    too_small = spec.gamma
    for patient in more_patient(spec, rule):
        if not judge.passes(patient, level, budget):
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
