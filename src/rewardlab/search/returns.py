"""Scores recorded episodes under a formula. Every result is by episode, unless it says by step."""

import math
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.mdp.product import split_potentials
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE, Objective
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.term import Term
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import Task

_LAST_DISCOUNT = 0.1
_LONGEST_HORIZON = 1000


class Returns(NamedTuple):
    """Discounted returns, without the potentials, which no policy can gain from."""

    earned: np.ndarray
    # Under `bootstrap`, this adds the pay of a truncated episode's second half for ever after.
    projected: np.ndarray
    # The value of going on as the episode ends, from pay that recurs. It is NaN if it terminated.
    lasting: np.ndarray

    @property
    def paid(self) -> np.ndarray:
        """The return that is shown and ranked. It counts costs that go on, but only earned pay."""
        return np.minimum(self.earned, self.projected)


def horizon_of(objective: Objective, task: Task) -> int:
    """Return the time by which an episode has earned most of its return."""
    if objective.rule == "deadline" or not 0 < objective.gamma < 1:
        return task.max_steps
    needed = math.ceil(math.log(_LAST_DISCOUNT, objective.gamma))
    return max(task.max_steps, min(needed, _LONGEST_HORIZON))


def totals(episodes: Batch, values: np.ndarray) -> np.ndarray:
    return episodes.episode_totals(values, np.zeros(1))[0][episodes.ended]


def lengths(episodes: Batch) -> np.ndarray:
    return totals(episodes, episodes.duration)


def is_cut_short(episodes: Batch) -> np.ndarray:
    """Tell where the environment itself reported `truncated`, before the time limit."""
    is_truncated = (episodes.timeout & (episodes.duration > 0))[episodes.ended]
    return is_truncated & (lengths(episodes) < episodes.facts["max_steps"][episodes.ended])


def intents_by_step(episodes: Batch, intent: Formula) -> np.ndarray:
    return intent(episodes, OVER_AN_EPISODE.context, intent.initial_state(1))[0]


def intents(episodes: Batch, intent: Formula) -> np.ndarray:
    return totals(episodes, intents_by_step(episodes, intent))


def rewards_by_step(episodes: Batch, spec: RewardSpec, task: Task) -> np.ndarray:
    objective, rewards = spec.objective, np.zeros(episodes.duration.shape)
    for part, weight in split_potentials(spec.formula, objective, task)[0].items():
        term = Term("", part, task)
        rewards += float(weight) * term(episodes, objective.context, term.initial_state(1))[0]
    return rewards


def returns(episodes: Batch, spec: RewardSpec, task: Task) -> Returns:
    rewards, ended, gamma = rewards_by_step(episodes, spec, task), episodes.ended, spec.gamma
    time, _ = episodes.episode_totals(episodes.duration, np.zeros(1))
    earned = totals(episodes, rewards * gamma ** (time - episodes.duration))
    if spec.objective.rule == "deadline" or gamma == 1:
        return Returns(earned, earned, np.full(len(earned), np.nan))
    length, goes_on = time[ended], episodes.timeout[ended]
    elapsed = time / np.maximum(length, 1)[np.cumsum(ended) - ended]

    def value_of_going_on(start: float, end: float) -> np.ndarray:
        """Return the value of being paid for ever as in this part of each episode."""
        is_within = (elapsed > start) & (elapsed <= end)
        duration = np.maximum(totals(episodes, episodes.duration * is_within), 1)
        return totals(episodes, rewards * is_within) / duration / (1 - gamma)

    projected = earned + goes_on * gamma**length * value_of_going_on(0.5, 1)
    lasting = np.minimum(value_of_going_on(0.5, 0.75), value_of_going_on(0.75, 1))
    return Returns(earned, projected, np.where(goes_on, lasting, np.nan))
