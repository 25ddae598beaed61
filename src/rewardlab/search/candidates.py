"""The policies that a search tries, from cheap to dear."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rewardlab.analysis.repair.mends import charges, excess_of
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.learn.episodes import Problem
from rewardlab.learn.policy import Greedy
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.constraints import Constraint
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.rewards.tree import Number, apply, facts_in, total
from rewardlab.search.records import Candidate
from rewardlab.tasks.policy import Decisions, Policy
from rewardlab.tasks.task import Task

_MOST_CONSTANTS = 12
_CHARGES = (1, 10, 0.1, 100)  # on what the constraints bound, by round
_HINTS_FROM = 2  # the round
_HINTS = (
    "success + 0.2 * once(picked_up) + 0.02 * (prev(to_finish) - to_finish)"
    " + linear(0.02, 0, 0.8) * (episode_counts(x, y, carrying) == 1)"
)
ON_THE_REWARD = "PPO on the reward"


@dataclass(frozen=True)
class _Constant(Policy):
    """Takes one action wherever it is on offer, and otherwise acts at random."""

    task: Task
    action: int | np.ndarray

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        if isinstance(self.action, np.ndarray):
            certain = np.append(self.action, np.full(len(self.action), -np.inf))
            return Decisions(np.tile(certain, (len(observations), 1)))
        at_random = self.task.random_policy(observations, states).distributions
        own = np.arange(at_random.shape[1]) == self.action
        return Decisions(np.where(at_random[:, [self.action]] > 0, own, at_random))


def plain_candidates(task: Task) -> Iterator[Candidate]:
    yield Candidate("acting at random", task.random_policy)
    count = task.layout.num_actions
    if task.layout.continuous:
        for name, level in (("lowest", -1.0), ("middle", 0.0), ("highest", 1.0)):
            yield Candidate(f"always the {name} action", _Constant(task, np.full(count, level)))
        return
    for action in np.unique(np.linspace(0, count - 1, _MOST_CONSTANTS).astype(int)).tolist():
        yield Candidate(f"always {task.action_names[action]}", _Constant(task, action))


def _with_hints(intent: Formula, task: Task) -> Formula:
    """Lead an agent through a grid's subgoals. It is still judged by the intent alone."""
    if "to_finish" not in task.facts or intent.facts != {"success"}:
        return intent
    return parse_formula(_HINTS, task, {})


def _trainer(
    task: Task, intent: Formula, steps: int, seed: int, reward: Formula, **settings: object
) -> Trainer:
    config = PPOConfig.for_task(task, {"total_timesteps": max(steps, 1), **settings})
    return Trainer(
        Problem(task, reward, intent), config, EvaluationConfig(count=1, episodes=1), seed
    )


def taught_the_intent(task: Task, intent: Formula, steps: int) -> Candidate:
    task = observing(task, intent, task.default_gamma)
    train(run := _trainer(task, intent, steps, 0, intent))
    return Candidate(f"PPO on the intent, {run.steps:,} steps", run.network, task)


def trained_candidates(
    task: Task,
    spec: RewardSpec,
    intent: Formula,
    steps: int,
    round_number: int,
    intent_weight: float,
    constraints: Sequence[Constraint] = (),
) -> Iterator[Candidate]:
    """Train a few agents of these steps each.

    Some learn the intent first, so they find how well good behaviour can be paid. With an
    `intent_weight`, one of those is paid the intent too, so that it does not drift to the exploit.
    """
    rule = "deadline" if spec.objective.rule == "deadline" else "bootstrap"

    # They all see the stages of both formulas, so that one can carry on from another.
    task = observing(task, replace(intent, terms=[*spec.formula.terms, *intent.terms]), spec.gamma)
    trainer = partial(_trainer, task, intent, steps, round_number)
    lesson = _with_hints(intent, task) if round_number >= _HINTS_FROM else intent
    if priced := [each for each in constraints if not each.formula.is_python]:
        charge = _CHARGES[round_number % len(_CHARGES)]
        lesson = lesson.with_summands(*charges(lesson.summands, excess_of(priced), [charge]))
    taught = trainer(lesson)
    paid, retrained = (trainer(spec.formula, gamma=spec.gamma, time_limit=rule) for _ in range(2))
    train(taught)
    retrained.take_policy_of(taught)
    train(paid)
    train(retrained)
    runs = {
        "PPO on the intent": taught,
        ON_THE_REWARD: paid,
        "PPO on the intent, then the reward": retrained,
    }
    if intent_weight:
        price = apply("*", Number(intent_weight), total(intent.summands))
        both = spec.formula.with_summands([*spec.formula.summands, price])
        runs["PPO on both"] = anchored = trainer(both, gamma=spec.gamma, time_limit=rule)
        anchored.take_policy_of(taught)
        train(anchored)
    elif terms := [each for each in spec.formula.terms if facts_in(each.expression) - intent.facts]:
        # A term that can be farmed is easier to find without the others' pull.
        term = terms[round_number % len(terms)]
        if len(spec.formula.terms) > 1:
            alone = spec.formula.with_summands([term.expression])
            runs[f"PPO on {term.name} alone"] = farmer = trainer(
                alone, gamma=spec.gamma, time_limit=rule
            )
            train(farmer)
    for name, run in runs.items():
        yield Candidate(f"{name}, {steps:,} steps", run.network, task)
        yield Candidate(f"{name}, {steps:,} steps, greedy", Greedy(task.layout, run.network), task)
