"""What a policy does over whole episodes: where it goes, and what it eats."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import at
from rewardlab.learn.episodes import Problem, whole_episodes
from rewardlab.rewards.purse import Purse
from rewardlab.rewards.terms import Context
from rewardlab.dissertation.meals import Meals
from rewardlab.tasks.acting import sample_actions
from rewardlab.tasks.model import Scene
from rewardlab.tasks.task import EVALUATION_LEVELS, Policy, Task

_MOST_CELLS = 64  # across a heat map
_MOST_MEAL_BINS = 32


class Watched(NamedTuple):
    places: np.ndarray  # [step, x or y]
    meal_times: list[float]  # meals per episode, in each span of steps
    meals: dict[str, float]  # the original study's measures, as means over episodes


def is_spatial(task: Task) -> bool:
    return {"x", "y"} <= {*task.facts}


def has_energy(task: Task) -> bool:
    return task.compiled and {"energy", "ate", "moved"} <= {*task.facts}


def meal_span(task: Task) -> int:
    return -(-task.max_steps // _MOST_MEAL_BINS)


def watch(task: Task, policy: Policy, num_episodes: int, seed: int) -> Watched:
    has_places, has_meals = is_spatial(task), has_energy(task)
    counter, rng = Meals(num_episodes), np.random.default_rng(seed)
    places, times = [np.zeros((0, 2))], [np.zeros(0)]
    totals: dict[str, list[float]] = {}
    for batch, is_real in whole_episodes(task, policy, rng, num_episodes, EVALUATION_LEVELS):
        if has_places:
            places.append(np.stack([batch.facts[name][is_real] for name in "xy"], axis=1))
        if has_meals:
            times.append(batch.facts["t"][is_real & (batch.facts["ate"] != 0)])
            for name, each in counter.totals(batch).items():
                own = each[is_real[batch.ended]]
                totals.setdefault(name, []).extend(own[~np.isnan(own)].tolist())
    means = {name: float(np.mean(each)) for name, each in totals.items() if each}
    span = meal_span(task)
    spans = (np.concatenate(times).astype(int) - 1) // span
    counts = np.bincount(spans, minlength=-(-task.max_steps // span))
    return Watched(np.concatenate(places), (counts / num_episodes).tolist(), means)


def heat_map(places: np.ndarray, scene: Scene | None) -> tuple[np.ndarray, Any] | None:
    """Each cell's share [x, y] of the steps, and the edges: least and most x, least and most y."""
    places = places[np.isfinite(places).all(axis=1)]
    if not len(places):
        return None
    low, high = places.min(axis=0) - 0.5, places.max(axis=0) + 0.5
    if scene:
        low, high = np.full(2, -0.5), np.array(scene.cells.shape) - 0.5
    is_whole = (places == places.round()).all()
    bins = np.minimum(high - low, _MOST_CELLS).astype(int) if is_whole else _MOST_CELLS // 2
    edges = np.stack([low, high], axis=1)
    return np.histogramdd(places, bins, edges.tolist())[0] / len(places), edges.ravel().tolist()


class Moment(NamedTuple):
    step: int
    reward: float
    total: float
    ending: str | None
    picture: Scene | np.ndarray | None


def moments(
    problem: Problem, context: Context, policy: Policy, seed: int, most_steps: int, draw: bool
) -> Iterator[Moment]:
    """One episode, on the level that `seed` gives in Gymnasium."""
    task, purse = problem.task, Purse(problem.reward, context)
    episode = task.episode(np.random.default_rng(seed), seed)
    rng, total = np.random.default_rng([seed, 1]), 0.0
    yield Moment(0, 0.0, 0.0, None, episode.picture() if draw else None)
    for step in range(1, most_steps + 1):
        (chosen,) = sample_actions(task.layout, policy(episode.packed()[None]), rng)
        batch = episode.step(task.to_action(chosen))
        with at("reward"):
            paid = purse.pay(batch)
        total += paid
        ending = "timeout" if batch.timeout.item() else None
        if batch.terminated.item():
            named = (
                name
                for name in ("success", "failure")
                if name in task.facts and batch.facts[name].item()
            )
            ending = next(named, "terminated")
        yield Moment(step, paid, total, ending, episode.picture() if draw else None)
        if ending:
            return
