"""What a policy does over whole episodes: where it goes, and what it is paid."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.errors import at
from rewardlab.learn.episodes import Problem
from rewardlab.learn.evaluation import Episodes
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.step_reward import StepReward
from rewardlab.study.storage.evidence import Box
from rewardlab.tasks.facts import Step
from rewardlab.tasks.model import Scene
from rewardlab.tasks.policy import Policy, sample_actions
from rewardlab.tasks.task import Episode, Task

_MOST_CELLS = 64  # across a heat map


def is_spatial(task: Task) -> bool:
    return {"x", "y"} <= {*task.facts}


def places_visited(episodes: Episodes) -> np.ndarray:
    """Return where each step ended, as [step, x or y]."""
    return np.concatenate(
        [
            np.stack([batch.facts[name][is_real] for name in "xy"], axis=1)
            for batch, is_real in episodes
        ]
    )


def heat_map(places: np.ndarray, extent: Box | None) -> tuple[np.ndarray, Any] | None:
    """Return each cell's share [x, y] of the steps, and the map's edges: two in x, two in y."""
    places = places[np.isfinite(places).all(axis=1)]
    if not len(places):
        return None
    low, high = places.min(axis=0) - 0.5, places.max(axis=0) + 0.5
    is_whole = (places == places.round()).all()
    if extent:
        low, high = np.reshape(extent, (2, 2)).T
    if extent and is_whole:  # thin walls reach a little beyond their cells
        low, high = np.round(low + 0.5) - 0.5, np.round(high + 0.5) - 0.5
    bins = np.minimum(high - low, _MOST_CELLS).astype(int) if is_whole else _MOST_CELLS // 2
    edges = np.stack([low, high], axis=1)
    return np.histogramdd(places, bins, edges.tolist())[0] / len(places), edges.ravel().tolist()


class PlayedStep(NamedTuple):
    step: int
    reward: float
    total: float
    ending: str | None
    picture: Scene | np.ndarray | None


def sampled_steps(
    task: Task, policy: Policy, episode: Episode, rng: np.random.Generator
) -> Iterator[tuple[Any, Step]]:
    """Play an episode to its end. Yield each action with its step."""
    state = np.zeros((1, policy.state_size))
    while True:
        distributions, _, state[:] = policy(episode.packed()[None], state.copy())
        action = task.to_action(sample_actions(task.layout, distributions, rng)[0])
        yield action, (step := episode.step(action))
        if step.ended:
            return


def play_steps(
    problem: Problem, context: RewardContext, policy: Policy, seed: int, most_steps: int, draw: bool
) -> Iterator[PlayedStep]:
    """Play one episode, on the level that `seed` gives in Gymnasium."""
    task, step_reward = problem.task, StepReward(problem.reward, context)
    episode = task.episode(np.random.default_rng(seed), seed)
    rng, total = np.random.default_rng([seed, 1]), 0.0
    yield PlayedStep(0, 0.0, 0.0, None, episode.picture() if draw else None)
    for step, (_, taken) in enumerate(
        islice(sampled_steps(task, policy, episode, rng), most_steps), 1
    ):
        with at("reward"):
            paid, _ = step_reward.pay(taken)
        total += paid
        ending = "timeout" if taken.timeout else None
        if taken.terminated:
            named = (name for name in ("success", "failure") if taken.facts.get(name))
            ending = next(named, "terminated")
        yield PlayedStep(step, paid, total, ending, episode.picture() if draw else None)
