"""The original study's measures of behaviour on energy tasks."""

from typing import TypeGuard

import numpy as np

from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.grid.task import GridTask
from rewardlab.tasks.task import Task

_COUNTS = {
    "average_eat_count": "ate",
    "average_red_count": "ate_red",
    "average_blue_count": "ate_blue",
    "average_agent_distance": "moved",
}
_NO_MEAL = 0


def has_energy(task: Task) -> TypeGuard[GridTask]:
    """Tell whether the agent starves unless it eats, as on EnergyBoxes or on a budget."""
    grid = task.unwrapped
    return isinstance(grid, GridTask) and grid.energy_rules.initial_energy > 0


def training_meals(task: Task, config: PPOConfig) -> "Meals | None":
    """Return the counter whose measures are sent to W&B and TensorBoard, on an energy task."""
    return Meals(config.num_envs, config.reset_each_rollout) if has_energy(task) else None


class Meals:
    """Adds up the measures by episode, across rollouts."""

    def __init__(self, num_envs: int, reset_each_rollout: bool = False) -> None:
        self._reset_each_rollout = reset_each_rollout
        self._carried = np.zeros((len(_COUNTS) + 1, num_envs))
        self._last_box = np.full(num_envs, _NO_MEAL)

    def state(self) -> list[np.ndarray]:
        return [self._carried, self._last_box]

    def add(self, batch: Batch) -> dict[str, float]:
        """Return the means over the episodes that ended in this batch."""
        return {
            name: float(np.nanmean(each))
            for name, each in self.totals(batch).items()
            if not np.isnan(each).all()
        }

    def totals(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return the measures of each episode that ended in this batch."""
        if self._reset_each_rollout:
            self._carried[:], self._last_box[:] = 0, _NO_MEAL
        columns = {name: batch.facts[fact] for name, fact in _COUNTS.items() if fact in batch.facts}
        if "ate_red" in batch.facts:
            columns["switches"] = self._switches(batch)
        totals = {}
        for index, (name, column) in enumerate(columns.items()):
            running, self._carried[index] = batch.episode_totals(column, self._carried[index])
            totals[name] = running[batch.ended]
        if (switches := totals.pop("switches", None)) is not None:
            # A first meal has none before it, so an episode needs two to have a rate.
            later_meals = totals["average_eat_count"] - 1
            totals["average_mix_rate"] = switches / np.where(later_meals > 0, later_meals, np.nan)
        return totals

    def _switches(self, batch: Batch) -> np.ndarray:
        """Mark each meal [environment, step] that is at another box than the meal before."""
        box = (batch.facts["ate_blue"] + 2 * batch.facts["ate_red"]).astype(int)
        switches, ended = np.zeros(box.shape), batch.ended
        for step, now in enumerate(box.T):
            last = self._last_box
            switches[:, step] = (now != _NO_MEAL) & (last != _NO_MEAL) & (now != last)
            self._last_box = np.where(ended[:, step], _NO_MEAL, np.where(now, now, last))
        return switches
