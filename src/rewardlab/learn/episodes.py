"""Prices a task's steps and adds them up by episode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardlab.errors import at
from rewardlab.rewards.terms import Context, TermSum
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import LevelSeeds, Policy, Task

# The intent is an undiscounted sum over one episode.
_INTENT_CONTEXT = Context(gamma=1.0, time_limit="deadline")
_SAMPLES_AT_A_TIME = 32_768
_MOST_STEPS_AT_A_TIME = 512


@dataclass(frozen=True)
class Problem:
    task: Task
    reward: TermSum
    intent: TermSum


class Score(NamedTuple):
    """Means over whole episodes. `success` is None on a task with no goal."""

    episodes: int
    length: float | None = None
    success: float | None = None
    intent: float | None = None
    return_: float | None = None


class Ledger:
    """What each environment's episode has come to so far, carried from one batch to the next."""

    def __init__(self, problem: Problem, num_envs: int) -> None:
        self._problem = problem
        self._reward_state = problem.reward.initial_state(num_envs)
        self._intent_state = problem.intent.initial_state(num_envs)
        self._carried = np.zeros((4, num_envs))

    def enter(self, batch: Batch, context: Context) -> tuple[np.ndarray, np.ndarray]:
        """Each step's reward, and the totals [measure, episode] of the episodes that ended."""
        problem = self._problem
        with at("reward"):
            rewards, self._reward_state = problem.reward(batch, context, self._reward_state)
        with at("intent"):
            intents, self._intent_state = problem.intent(batch, _INTENT_CONTEXT, self._intent_state)
        successes = batch.facts["success"] != 0 if problem.task.has_goal else np.zeros_like(rewards)
        finished = []
        for index, values in enumerate((batch.duration > 0, successes, intents, rewards)):
            totals, self._carried[index] = batch.episode_totals(values, self._carried[index])
            finished.append(totals[batch.ended])
        return rewards, np.stack(finished)

    def score(self, totals: np.ndarray) -> Score:
        length, successes, intent, paid = totals
        if not len(length):
            return Score(0)
        success = float((successes > 0).mean()) if self._problem.task.has_goal else None
        return Score(
            len(length), float(length.mean()), success, float(intent.mean()), float(paid.mean())
        )


def play_episodes(
    problem: Problem,
    policy: Policy,
    context: Context,
    rng: np.random.Generator,
    num_episodes: int,
    levels: LevelSeeds,
) -> np.ndarray:
    """The totals [measure, episode] of `num_episodes` episodes played to their ends, however long.

    Taking the first episodes to end instead would favour short ones, which are the successes.
    """
    steps = min(_SAMPLES_AT_A_TIME // num_episodes, _MOST_STEPS_AT_A_TIME, problem.task.max_steps)
    environments = problem.task.environments(rng, num_episodes, steps, levels, one_episode=True)
    ledger = Ledger(problem, num_episodes)
    totals = np.zeros((4, num_episodes))
    playing = np.ones(num_episodes, bool)
    while playing.any():
        batch = environments.rollout(policy).batch
        _, finished = ledger.enter(batch, context)
        # An environment that has ended repeats its last step, so only its first ending counts.
        envs, first_ending = np.unique(np.nonzero(batch.ended)[0], return_index=True)
        new = playing[envs]
        totals[:, envs[new]] = finished[:, first_ending[new]]
        playing[envs] = False
    return totals
