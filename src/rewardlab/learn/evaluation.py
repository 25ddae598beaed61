"""Plays whole episodes of a policy, on levels that training never draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rewardlab.learn.controllers import Controller, controlled_episodes
from rewardlab.learn.episodes import EpisodeStats, Problem, Score
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS, LevelSeeds
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Task

_SAMPLES_AT_A_TIME = 32_768
_MOST_STEPS_AT_A_TIME = 512
_EPISODES_AT_A_TIME = 256
# Batches of one episode in each environment, each with the steps that belong to that episode.
Episodes = Iterator[tuple[Batch, np.ndarray]]


def whole_episodes(
    task: Task, policy: Policy, rng: np.random.Generator, num_episodes: int, levels: LevelSeeds
) -> Episodes:
    """Play one episode to its end in each environment.

    Taking the first episodes to end would favour short ones, which are the successes.
    """
    steps = min(_SAMPLES_AT_A_TIME // num_episodes, _MOST_STEPS_AT_A_TIME, task.max_steps)
    environments = task.environments(rng, num_episodes, steps, levels, one_episode=True)
    playing = np.ones(num_episodes, bool)
    while playing.any():
        batch = environments.rollout(policy).batch
        # Once an environment has ended, each of its steps is an end too.
        ended = batch.ended
        is_real = playing[:, None].repeat(steps, axis=1)
        is_real[:, 1:] &= ~ended[:, :-1]
        yield batch, is_real
        playing &= ~ended[:, -1]


def play_episodes(
    problem: Problem,
    policy: Policy,
    context: RewardContext,
    rng: np.random.Generator,
    num_episodes: int,
    levels: LevelSeeds,
) -> np.ndarray:
    """Play whole episodes, and return their totals [measure or term, episode]."""
    stats, task = EpisodeStats(problem, num_episodes), problem.lean(problem.task)
    totals = np.zeros((problem.num_totals, num_episodes))
    for batch, is_real in whole_episodes(task, policy, rng, num_episodes, levels):
        _, finished = stats.add(batch, context)
        ended = batch.ended
        totals[:, (ended & is_real).any(axis=1)] = finished[:, is_real[ended]]
    return totals


def earnings(
    designs: Sequence[tuple[Problem, RewardContext]],
    player: Policy | Controller,
    seed: int,
    num_episodes: int,
) -> list[np.ndarray]:
    """Return the totals under each design, all of one task, of the same evaluation episodes."""
    counts = np.diff([*range(0, num_episodes, _EPISODES_AT_A_TIME), num_episodes]).tolist()
    totals: list[list[np.ndarray]] = [[] for _ in designs]
    if isinstance(player, Policy):
        for own, (problem, context) in zip(totals, designs, strict=True):
            rng = np.random.default_rng(seed)
            own += [
                play_episodes(problem, player, context, rng, n, EVALUATION_LEVELS) for n in counts
            ]
        return [np.hstack(own) for own in totals]
    read = frozenset().union(*(each.facts for each, _ in designs))
    task, rng = designs[0][0].task.for_reading(read), np.random.default_rng(seed)
    for count in counts:
        for batch in controlled_episodes(task, player, rng, count, EVALUATION_LEVELS):
            for own, (problem, context) in zip(totals, designs, strict=True):
                own.append(EpisodeStats(problem, 1).add(batch, context)[1])
    return [np.hstack(own) for own in totals]


def evaluate(
    problem: Problem, policy: Policy, context: RewardContext, seed: Any, num_episodes: int
) -> Score:
    """Score sampled actions. The same seed gives the same levels each time."""
    rng = np.random.default_rng(seed)
    return Score.of(
        play_episodes(problem, policy, context, rng, num_episodes, EVALUATION_LEVELS), problem
    )
