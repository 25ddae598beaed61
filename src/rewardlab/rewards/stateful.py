"""The operators that remember something from one batch to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardlab.core.kernels import inlined, kernel
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.facts import Step, Steps, where

Arguments = Sequence[np.ndarray]


class StatefulOperator:
    """An operator that remembers. Its state is plain arrays, which a call may change in place.

    Unless it is curiosity, it also takes a single `Step`, with one float as its state.
    """

    def initial(self, num_envs: int, rng: np.random.Generator) -> Any:
        return np.zeros(num_envs)

    def abandoned(self, state: Any) -> Any:
        """Return the state with the running episodes forgotten."""
        return np.zeros_like(state)

    def __call__(
        self, arguments: Arguments, steps: Any, context: RewardContext, state: Any
    ) -> tuple[Any, Any]:
        raise NotImplementedError


class Refund(StatefulOperator):
    """Pays a value, and takes it all back with interest on the episode's last step.

    So its discounted sum over any episode is 0 (Forbes et al., 2024). Its state is each debt.
    """

    def __call__(
        self, arguments: Arguments, steps: Steps, context: RewardContext, state: Any
    ) -> tuple[Any, Any]:
        paid = where(steps.duration > 0, arguments[0], 0.0)
        interest: Any = np.float64(context.gamma) ** -steps.duration
        if isinstance(steps, Step):
            return _settle(float(paid), interest, steps.ended, state)
        _take_back(paid, interest, steps.ended, debts := state.copy())
        return paid, debts


@inlined
def _settle(paid: float, interest: Any, ended: bool, debt: float) -> tuple[float, float]:
    """Return what a step pays, and the debt after it."""
    return (-debt, 0.0) if ended else (paid, (debt + paid) * interest)


@kernel
def _take_back(
    paid: np.ndarray, interest: np.ndarray, ended: np.ndarray, debts: np.ndarray
) -> None:
    for env in range(paid.shape[0]):
        for step in range(paid.shape[1]):
            paid[env, step], debts[env] = _settle(
                paid[env, step], interest[env, step], ended[env, step], debts[env]
            )
