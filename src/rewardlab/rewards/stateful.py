"""The operators that remember something from one batch to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardlab.core.kernels import kernel
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.facts import Batch

Arguments = Sequence[np.ndarray]


class StatefulOperator:
    """An operator that remembers. Its state is plain arrays, which a call may change in place.

    If it reads EPISODE, it is a finite automaton: its state is one number for each environment,
    which is 0 when an episode starts and at most `last_state`.
    """

    last_state = 1

    def initial(self, num_envs: int, rng: np.random.Generator) -> Any:
        return np.zeros(num_envs)

    def abandoned(self, state: Any) -> Any:
        """Return the state with the running episodes forgotten."""
        return np.zeros_like(state)

    def __call__(
        self, arguments: Arguments, batch: Batch, context: RewardContext, state: Any
    ) -> tuple[np.ndarray, Any]:
        raise NotImplementedError


class Once(StatefulOperator):
    """Its state says whether it has happened in each environment's episode."""

    def __call__(
        self, arguments: Arguments, batch: Batch, context: RewardContext, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (event,) = arguments
        times, carried = batch.episode_totals(event != 0, state)
        return np.where(times == 1, event, 0.0), carried != 0


class Refund(StatefulOperator):
    """Pays a value, and takes it all back with interest on the episode's last step.

    So its discounted sum over any episode is 0 (Forbes et al., 2024). Its state is each debt.
    """

    def __call__(
        self, arguments: Arguments, batch: Batch, context: RewardContext, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        paid, debts = np.where(batch.duration > 0, arguments[0], 0.0), state.copy()
        _take_back(paid, np.float64(context.gamma) ** -batch.duration, batch.ended, debts)
        return paid, debts


@kernel
def _take_back(
    paid: np.ndarray, interest: np.ndarray, ended: np.ndarray, debts: np.ndarray
) -> None:
    for env in range(paid.shape[0]):
        for step in range(paid.shape[1]):
            if ended[env, step]:
                paid[env, step], debts[env] = -debts[env], 0.0
            else:
                debts[env] = (debts[env] + paid[env, step]) * interest[env, step]
