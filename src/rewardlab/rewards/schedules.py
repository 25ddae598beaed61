"""Weights that change over training. Each is shorthand for a formula over how far training is."""

from collections.abc import Sequence
from itertools import pairwise

from rewardlab.core.errors import InputError

# The share of training that is done, and the highest success rate that it has been seen to reach.
PROGRESS, SUCCESS = "_progress", "_success"
SCHEDULES = {
    "linear": "linear(first, last) or linear(first, last, until)",
    "exponential": "exponential(first, last) or exponential(first, last, until)",
    "steps": "steps(first, from, second, from, third, ...)",
    "on_success": "on_success(before, after, threshold)",
}
_MOST_STEPS = 20


def check_schedule(name: str, values: Sequence[float]) -> None:
    counts = {"steps": range(3, 2 * _MOST_STEPS, 2), "on_success": (3,)}.get(name, (2, 3))
    if len(values) not in counts:
        raise InputError(f"write {name}() as {SCHEDULES[name]}")
    shares = values[1::2] if name == "steps" else values[2:]
    if not all(earlier < later <= 1 for earlier, later in pairwise([0, *shares])):
        what = "a success rate" if name == "on_success" else "rising shares of training"
        found = ", ".join(f"{share:g}" for share in shares)
        raise InputError(f"{name}() needs {what}, over 0 and up to 1, and not {found}")
    if name == "exponential" and not values[0] * values[1] > 0:
        raise InputError("exponential() cannot reach or cross 0; use linear()")


def spelt_out(name: str, arguments: Sequence[str]) -> str:
    first, second, *others = (f"({argument})" for argument in arguments)
    if name == "on_success":
        return f"where({SUCCESS} >= {others[0]}, {second}, {first})"
    if name == "steps":
        later = spelt_out(name, arguments[2:]) if len(others) > 1 else others[0]
        return f"where({PROGRESS} < {second}, {first}, {later})"
    part = f"min({PROGRESS} / {others[0]}, 1)" if others else PROGRESS
    if name == "linear":
        return f"{first} + ({second} - {first}) * {part}"
    return f"{first} * ({second} / {first}) ** {part}"
