"""The meals of trained agents, as a table and a figure in a study's report."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from rewardlab.dissertation.meals import Meals, has_energy
from rewardlab.learn.evaluation import Episodes
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.report.style import grid_of_axes
from rewardlab.study.storage.evidence import Measurements
from rewardlab.tasks.task import Task

_MOST_SEEDS = 20
_MOST_BINS = 32


class MealTimes(BaseModel, from_attributes=True):
    """The keys that meals add to their `Measurements`."""

    span: int
    meals: dict[int, list[float]]  # by seed, per episode, in each span of steps


def measure_meals(
    task: Task, seeds: Sequence[int], play: Callable[[int], Episodes]
) -> Measurements | None:
    if not has_energy(task):
        return None
    span = -(-task.max_steps // _MOST_BINS)
    by_seed, meals = {}, {}
    for seed in seeds[:_MOST_SEEDS]:
        by_seed[seed], meals[seed] = _of_one_agent(play(seed), span, -(-task.max_steps // span))
    return Measurements(by_seed=by_seed, span=span, meals=meals)


def _of_one_agent(
    episodes: Episodes, span: int, num_bins: int
) -> tuple[dict[str, float], list[float]]:
    """Return each measure's mean over the episodes, and the meals per episode in each span."""
    counter, counts = None, np.zeros(num_bins)
    totals: dict[str, list[float]] = {}
    for batch, is_real in episodes:
        counter = counter or Meals(len(is_real))
        times = batch.facts["t"][is_real & (batch.facts["ate"] != 0)]
        counts += np.bincount((times.astype(int) - 1) // span, minlength=num_bins)
        for name, each in counter.totals(batch).items():
            own = each[is_real[batch.ended]]
            totals.setdefault(name, []).extend(own[~np.isnan(own)].tolist())
    means = {name: float(np.mean(each)) for name, each in totals.items() if each}
    return means, (counts / len(is_real)).tolist()


def _draw(measured: Measurements, colour: str) -> Any:
    (axes,), times = grid_of_axes(1, 1, (3.2, 1.3)), MealTimes.model_validate(measured)
    meals = np.mean(list(times.meals.values()), axis=0)
    axes.stairs(meals, times.span * np.arange(len(meals) + 1), fill=True, color=colour)
    axes.set(xlabel="step of the episode", ylabel=f"meals in {times.span} steps", ylim=(0, None))
    return axes.figure


MEALS = BehaviourPlugin(
    key="eating",
    measure=measure_meals,
    headings={
        "average_eat_count": "Meals",
        "average_red_count": "Red",
        "average_blue_count": "Blue",
        "average_mix_rate": "Mix rate",
        "average_agent_distance": "Distance",
    },
    note="The mix rate is the share of meals taken at another box than the meal before.",
    draw=_draw,
    figure_name="meals",
    figure_description="When the agents eat",
)
