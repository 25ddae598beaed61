"""Tries a run's formulas on random steps, where most faults show before anything is trained."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from rewardlab.core.errors import InputError, at
from rewardlab.learn.episodes import EpisodeStats
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.operators import Reads
from rewardlab.study.spec.curricula import check_pace
from rewardlab.study.spec.runs import Run
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.level_seeds import FRESH_LEVELS
from rewardlab.tasks.task import Task

_ENVS, _STEPS = 8, 1024
_MOST_INTEREST = 1e6


def trial_batch(task: Task) -> Batch:
    steps = _STEPS if task.compiled else _STEPS // 8
    environments = task.environments(np.random.default_rng(0), _ENVS, steps, FRESH_LEVELS)
    batch = environments.rollout(task.random_policy).with_observations(task.layout)
    task.close()
    return batch


def try_out(run: Run, trials: Sequence[tuple[Task, Batch]], with_curiosity: bool) -> None:
    """Evaluate a run's formulas on `trials`, which are random steps of its tasks, in order."""
    learner = run.learner
    assert learner.time_limit
    if run.curriculum:
        check_pace(run.curriculum.pace, learner)
    for number, (task, batch) in enumerate(trials, 1):
        with at(f"curriculum, stage {number}") if number < len(trials) else nullcontext():
            problem = run.problem([task])
            reads = problem.reward.reads
            if Reads.SUCCESS_RATE in reads and not task.has_goal:
                raise InputError("on_success() needs a task with a goal")
            if problem.reward.refunds:
                _check_refund(learner, task)
            for moment in (0.0, 1.0) if reads & (Reads.PROGRESS | Reads.SUCCESS_RATE) else (0.0,):
                context = RewardContext(learner.gamma, learner.time_limit, moment, moment)
                # In an evaluation curiosity pays 0.
                EpisodeStats(problem, _ENVS).add(replace(batch, observed=None), context)
                if with_curiosity and reads & Reads.TRAINING:
                    EpisodeStats(problem, _ENVS).add(batch, context)


def _check_refund(learner: PPOConfig, task: Task) -> None:
    if learner.reset_each_rollout or learner.time_limit != "deadline":
        raise InputError(
            "refund() settles at an episode's end, so it needs the time limit as a deadline "
            "and reset_each_rollout = false"
        )
    if learner.gamma**task.max_steps < 1 / _MOST_INTEREST:
        least = math.ceil(1e5 * _MOST_INTEREST ** (-1 / task.max_steps)) / 1e5
        raise InputError(
            f"refund() would take back over {_MOST_INTEREST:,.0f} times what it paid; "
            f"raise gamma to {least:g} or lower max_steps"
        )
