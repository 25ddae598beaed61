"""Every interface's check, and how its outcome is judged.

A check takes a case and a folder. It returns if the interface is right, and fails an assertion if
it is wrong. It raises `Refusal`, or lets an `InputError` through, if the interface gives no answer.
"""

import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from generated.cases import Case
from generated.checks import auditing, designing, evaluating, paying
from generated.checks.refusals import Refusal, true_reason
from rewardlab import InputError


class Check(NamedTuple):
    run: Callable[[Case, Path], None]
    every: int = 1  # a slow check takes only the seeds that are multiples of this


CHECKS = {
    "audit": Check(auditing.audit),
    "evaluate, own policy": Check(evaluating.own_policy, every=2),
    "evaluate, random": Check(partial(evaluating.random_policy, builder="make_env"), every=10),
    "evaluate, vector": Check(partial(evaluating.random_policy, builder="make_vector"), every=10),
    "Reward": Check(paying.reward),
    "Reward, vector": Check(paying.vector_reward),
    "make": Check(paying.make, every=2),
    "rollout": Check(partial(paying.rollout, builder="make_env"), every=4),
    "rollout, vector": Check(partial(paying.rollout, builder="make_vector"), every=10),
    "design, candidates": Check(designing.candidates, every=2),
    "design, whole search": Check(designing.whole_search, every=250),
}


class Outcome(NamedTuple):
    kind: Literal["right", "refused", "wrong"]
    detail: str = ""  # the reason for a refusal, or what is wrong


def outcome_of(interface: str, case: Case, folder: Path) -> Outcome:
    try:
        with warnings.catch_warnings(action="ignore"):
            CHECKS[interface].run(case, folder)
    except (Refusal, InputError) as refusal:
        if reason := true_reason(case, str(refusal)):
            return Outcome("refused", reason)
        return Outcome("wrong", f"refused with no true reason: {refusal}")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Outcome("wrong", f"{error!r} at {Path(place.filename).name}:{place.lineno}")
    return Outcome("right")


def interfaces_for(seed: int) -> list[str]:
    return [interface for interface, check in CHECKS.items() if seed % check.every == 0]
