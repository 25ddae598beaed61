"""Checks that a Python reward depends on each step alone, as the audit must assume."""

from collections.abc import Callable

import numpy as np

from rewardlab.core.errors import Undecided

_SAMPLE = 4096
_PIECES = (1, 2, 3, 7, 50)


def check_purity(name: str, evaluate: Callable[[np.ndarray], np.ndarray], count: int) -> None:
    """Raise Undecided if a step's value depends on the other steps in its batch.

    `evaluate` gives the values of some of `count` steps, by their numbers.
    """
    rng = np.random.default_rng(0)
    distinct = rng.choice(count, min(count, _SAMPLE), replace=False)
    expected = evaluate(distinct)
    # With repeats, which a count or a running mean would give away.
    shuffled = rng.integers(len(distinct), size=_SAMPLE)
    trials = [shuffled, *np.split(shuffled, np.cumsum(_PIECES))]
    trials += [np.array([index]) for index in range(min(len(distinct), 64))]
    for chosen in trials:
        if not np.allclose(evaluate(distinct[chosen]), expected[chosen], 1e-13, 0, equal_nan=True):
            raise Undecided(
                f"{name} gives other values when steps are shuffled or split into batches, so it "
                "is not a function of the facts alone; remove any randomness or memory from it"
            )
