"""The policies that a search tries, from cheap to dear."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rewardlab.analysis.repair.mends import charges, excess_of, excesses_of
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.learn.episodes import Problem
from rewardlab.learn.policy import Greedy
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import Formula, parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.rewards.tree import Expression, Number, apply, facts_in
from rewardlab.search.blame import Round
from rewardlab.search.evidence import Pair, Pool
from rewardlab.search.records import Candidate
from rewardlab.search.returns import intents
from rewardlab.tasks.policy import Decisions, Policy
from rewardlab.tasks.task import Task

_MOST_CONSTANTS = 12
_CHARGES = (1, 10, 0.1, 100)  # on what the constraints bound, by round
_HINTS_FROM = 2  # the round
_HINTS = (
    "success + 0.2 * once(picked_up) + 0.02 * (prev(to_finish) - to_finish)"
    " + linear(0.02, 0, 0.8) * (episode_counts(x, y, carrying) == 1)"
)
_ANCHOR = 20  # times the weight at which both policies of a pair are paid alike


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
    """Yield the random policy, and then constant ones."""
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


def trained_round(
    pool: Pool, spec: RewardSpec, steps: int, number: int, pair: Pair | None, only_rivals: bool
) -> Round:
    """Train a few agents of these steps each.

    Some learn the intent first, so they find how well good behaviour can be paid. If a `pair` shows
    an exploit, one of those is paid the intent too, so that it does not drift to the exploit.
    """
    intent, formula = pool.intent, spec.formula
    rule = spec.objective.context.time_limit
    # They all see the stages of both formulas, so that one can carry on from another.
    task = observing(pool.task, replace(intent, terms=[*formula.terms, *intent.terms]), spec.gamma)
    trainer, agents = partial(_trainer, task, intent, steps, number), list[Candidate]()

    def add(name: str, run: Trainer, start: Trainer | None = None) -> list[Candidate]:
        if start:
            run.take_policy_of(start)
        train(run)
        name, greedy = f"PPO on {name}, {steps:,} steps", Greedy(task.layout, run.network)
        agents.extend(
            [Candidate(name, run.network, task), Candidate(f"{name}, greedy", greedy, task)]
        )
        return agents[-2:]

    paid, on_the_reward = partial(trainer, gamma=spec.gamma, time_limit=rule), []
    lesson = _with_hints(intent, task) if number >= _HINTS_FROM else intent
    if excess := _excess(pool, pair, number):
        charge = _CHARGES[number % len(_CHARGES)]
        lesson = lesson.with_summands(*charges(lesson.summands, excess, [charge]))
    add("the intent", taught := trainer(lesson))
    if not only_rivals:
        on_the_reward = add("the reward", paid(formula))
    add("the intent, then the reward", paid(formula), taught)
    terms = [term for term in formula.terms if facts_in(term.expression) - intent.facts]
    if pair and (anchor := _anchor(pool, pair)):
        add("both", paid(formula.with_summands([*formula.summands, anchor])), taught)
    elif terms and len(formula.terms) > 1 and not only_rivals:
        # A term that can be farmed is easier to find without the others' pull.
        term = terms[number % len(terms)]
        add(f"{term.name} alone", paid(formula.with_summands([term.expression])))
    return Round(steps, agents, on_the_reward)


def _excess(pool: Pool, pair: Pair | None, number: int) -> Expression | None:
    """Return what the constraints hold down. Of a range, that is the side that is broken."""
    broken = pair.exploit.broken if pair else {}
    priced = [bound for bound in pool.constraints if not bound.formula.is_python]
    pressed = {bound.formula.text for bound in priced if bound.text in broken}
    sides = [bound for bound in priced if bound.text in broken or bound.formula.text not in pressed]
    choices = list(excesses_of(sides)) if sides else [None]
    return choices[number % len(choices)]


def _anchor(pool: Pool, pair: Pair) -> Expression | None:
    """Return a term under which the rival is paid far more than the exploit."""
    broken = [bound for bound in pool.constraints if bound.text in pair.exploit.broken]
    if any(bound.formula.is_python for bound in broken):
        return None
    wanted = apply("negate", excess_of(broken)) if broken else pool.intent.expression
    formula = pool.intent.with_summands([wanted])
    exploit, rival = (intents(score.episodes, formula).mean() for score in pair)
    if rival <= exploit:
        return None
    return apply("*", Number(float(_ANCHOR * pair.extra_pay / (rival - exploit))), wanted)
