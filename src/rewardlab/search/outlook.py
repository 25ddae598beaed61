"""Says whether an aligned reward will be learnt, from a few short runs of the real learner.

Only the learner knows what a partial view and a finite number of steps do to a reward.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rewardlab.analysis.explain.wording import figure, share
from rewardlab.analysis.goalposts import Goalposts
from rewardlab.analysis.result_parts import Outlook
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.errors import InputError
from rewardlab.core.generators import keeping_global_generators, seed_global_generators
from rewardlab.learn.episodes import Problem, Score
from rewardlab.learn.evaluation import play_episodes
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.cpu.recurrent import new_updater
from rewardlab.learn.trainer import Trainer
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.monitored import observing
from rewardlab.study.results.outcomes import rises
from rewardlab.study.results.solving import SolvedRule, Target, episode_sd, pooled
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS
from rewardlab.tasks.policy import Policy

_SEEDS = (9001, 9002, 9003)  # which studies seldom use
_STEPS, _ADAPTED_STEPS = 200_000, 24_000  # of each run
_LEVELS, _EPISODES = 256, 48
_BATCH, _EVALUATION_SHARE = 100, 0.1  # episodes under chance, for up to this share of a run's steps
_SURELY_SOLVED = 0.95  # which ends a run early; it is checked often, so it is stricter
_LEAST_STEPS = 0.55  # the share of its steps before which no run counts as stuck
_FAR_OFF, _NO_CHANGE = 0.7, 0.05  # shares of the stake
_MISSED_SUCCESSES = 20  # that an untrained agent would have had, where a trained one has none
_FEW_SUCCESSES = 3  # of a random policy, in a whole run with the default steps


class _Trial(NamedTuple):
    ending: Literal["solved", "trapped", "open", "noisy"]
    steps: int
    last: Score


def outlook_of(spec: RewardSpec, posts: Goalposts) -> Outlook | None:
    if spec.average or spec.objective.is_endless:  # which the learner cannot maximise
        return None
    trials: list[_Trial] = []
    try:
        with keeping_global_generators():
            for seed in _SEEDS[: 3 if posts.task.compiled else 2]:
                trials.append(_trial(spec, posts, seed))
                endings = {each.ending for each in trials}
                if len(trials) > 1 and endings not in ({"solved"}, {"trapped"}):
                    break
    except (InputError, FloatingPointError):  # a formula may fail past the audited levels
        return None
    return _outlook(trials, posts)


def _trial(spec: RewardSpec, posts: Goalposts, seed: int) -> _Trial:
    task, rule = posts.task, spec.objective.context.time_limit
    settings: dict[str, Any] = {"gamma": spec.gamma, "time_limit": rule}
    if task.compiled:
        settings |= {"total_timesteps": _STEPS, "level_pool": _LEVELS}  # to build fewer levels
    else:  # more updates, from the few steps that there is time for
        settings |= {"total_timesteps": _ADAPTED_STEPS, "num_steps": 64}
    config = PPOConfig.for_task(task, settings)
    problem = Problem(observing(task, spec.formula, spec.gamma), spec.formula, posts.intent)
    seed_global_generators(seed)
    trainer = Trainer(problem, config, EvaluationConfig(count=1, episodes=1), seed)
    update, curve, next_check = new_updater(trainer.network, config), trainer.history.curve, 0
    for experience in trainer.experiences():
        scores = list(curve.values())
        # Short episodes end first, so training episodes only prompt an evaluation.
        if trainer.steps >= next_check and _progress(pooled(scores[-2:]), posts) >= _SURELY_SOLVED:
            last, solving = _evaluated(trainer, posts, seed)
            if solving.is_solved(last) and _progress(last, posts) >= _SURELY_SOLVED:
                return _Trial("solved", trainer.steps, last)
            next_check = trainer.steps + config.steps // 10
        if trainer.steps >= _LEAST_STEPS * config.steps and _is_trapped(scores, posts, 0.01):
            break
        update(experience)
    (last, solving), scores = _evaluated(trainer, posts, seed), list(curve.values())
    if solving.is_solved(last):
        return _Trial("solved", trainer.steps, last)
    if solving.is_near(last) and not solving.can_tell(last.episodes):
        return _Trial("noisy", trainer.steps, last)
    if _progress(last, posts) >= _FAR_OFF or not _is_trapped(scores, posts, _NO_CHANGE):
        return _Trial("open", trainer.steps, last)
    # An evaluation can miss a rare prize that the many episodes of training have met.
    late = pooled(scores[len(scores) // 2 :])
    target = Target(posts.possible, posts.stake, episode_sd(scores) if posts.has_chance else 0.0)
    is_unlucky = late.intent is not None and target.is_within_error(late.intent, late.episodes)
    return _Trial("noisy" if is_unlucky else "trapped", trainer.steps, last)


def _evaluated(trainer: Trainer, posts: Goalposts, seed: int) -> tuple[Score, SolvedRule]:
    """Evaluate the agent, and return its score with the rule by which to judge that.

    Under chance, it plays more episodes until the rule can decide or they cost too many steps.
    """
    problem, config, rng = trainer.problem, trainer.config, np.random.default_rng(seed)
    context = RewardContext(config.gamma, config.time_limit or "bootstrap", 1.0, 1.0)

    def play(policy: Policy, episodes: int) -> np.ndarray:
        return play_episodes(problem, policy, context, rng, episodes, EVALUATION_LEVELS)

    fewest = _EPISODES if posts.task.compiled else _EPISODES // 3
    totals = play(trainer.network, fewest)
    random = posts.learnability.random_intent if posts.learnability else None
    if random is None and (posts.has_chance or not posts.stake):
        random = Score.of(play(problem.task.random_policy, fewest), problem).intent
    while True:
        (lengths, _, intents, *_), score = totals, Score.of(totals, problem)
        spread = float(intents.std()) if posts.has_chance else 0.0
        target = Target(posts.possible, posts.stake, spread, posts.possible_error, random)
        rule = SolvedRule.of(target, posts.success)
        is_settled = score.episodes >= _BATCH and rule.can_tell(score.episodes)
        affordable = int((_EVALUATION_SHARE * config.steps - lengths.sum()) / lengths.mean())
        if not posts.has_chance or is_settled or not rule.is_near(score) or affordable < 1:
            return score, rule
        more = min(affordable, _BATCH - score.episodes % _BATCH)
        totals = np.hstack([totals, play(trainer.network, more)])


def _progress(score: Score, posts: Goalposts) -> float:
    """Return 1 at the possible intent, and 0 where all that is at stake is lost."""
    if score.intent is None:
        return -np.inf
    return 1 - (posts.possible - score.intent) / (posts.stake or abs(posts.possible) or 1)


def _is_trapped(scores: Sequence[Score], posts: Goalposts, no_change: float) -> bool:
    """Tell whether the agent has learnt something that pays, and the intent has stopped rising."""
    third = len(scores) // 3
    begun = next((n for n in range(len(scores)) if pooled(scores[:n]).episodes >= 16), third)
    first, middle, last = map(pooled, (scores[:begun], scores[third:-third], scores[-third:]))
    if first.return_ is None or middle.return_ is None or last.return_ is None:
        return False
    early, earlier, late = (_progress(each, posts) for each in (first, middle, last))
    has_learnt = rises(first.return_, last.return_) or late < early - 3 * _NO_CHANGE
    has_learnt |= not last.success and last.episodes * (first.success or 0) >= _MISSED_SUCCESSES
    return has_learnt and late - earlier <= no_change and late < _FAR_OFF


def _outlook(trials: Sequence[_Trial], posts: Goalposts) -> Outlook:
    solved, count = [each for each in trials if each.ending == "solved"], len(trials)
    steps = max(each.steps for each in solved or trials)
    if len(solved) == count:
        return Outlook(
            label="likely", reason=f"{count} trial runs solved the task within {steps:,} steps"
        )
    trapped = [each for each in trials if each.ending == "trapped"]
    known = posts.learnability
    # Through the adapter, runs are too short to tell a trap from a slow start without such a cause.
    has_cause = known and (known.quitting_wins or known.doing_nothing_wins)
    if len(trapped) == count and (posts.task.compiled or has_cause):
        return Outlook(label="unlikely", reason=_trap(trapped[0].last, posts))
    if solved:
        others = f"; in another, {_trap(trapped[0].last, posts)}" if trapped else ""
        return Outlook(
            label="doubtful", reason=f"{len(solved)} of {count} trial runs solved the task{others}"
        )
    if any(trial.ending == "noisy" for trial in trials):
        return Outlook(
            label="doubtful",
            reason=(
                "the intent varies too much between episodes for a short trial run to show "
                "learning; use `rewardlab run` with a large evaluations.episodes"
            ),
        )
    chance = posts.learnability.random_success if posts.learnability else None
    has_met_goal = any(each.last.success for each in trials)
    if chance is not None and not has_met_goal:
        episodes = PPOConfig().total_timesteps / posts.task.max_steps
        if chance * episodes < _FEW_SUCCESSES and not trapped:
            rare = f"a random policy succeeds in only {share(chance)} of episodes"
            return Outlook(
                label="unlikely",
                reason=(
                    f"{rare}; run `rewardlab design` to look for a reward that guides the "
                    "agent to the goal"
                ),
            )
    best = figure(max(each.last.intent or 0 for each in trials))
    return Outlook(
        label="doubtful",
        reason=(
            f"{count} trial runs of up to {steps:,} steps reached an intent of at most "
            f"{best}; train for longer with `rewardlab run` to find out"
        ),
    )


def _trap(score: Score, posts: Goalposts) -> str:
    """Say what the trapped agent does. A cause is named only if the exact audit has shown it."""
    task, known = posts.task, posts.learnability
    is_short = (score.length or 0) < task.max_steps / 2
    if is_short and known and known.quitting_wins:
        verb, _, rest = task.failing.partition(" ")
        return (
            f"{verb.removesuffix('s').removesuffix('e')}ing {rest}".strip()
            + " pays more than trying"
        )
    if not is_short and known and known.doing_nothing_wins:
        return "doing nothing pays more than trying"
    reached = f"at an intent of {figure(score.intent or 0)}"
    if score.success is not None and score.success < 0.5:
        habit = task.failing if is_short else "runs out of time"
        return f"a trial run settles {reached}, and its agent mostly {habit}"
    return f"a trial run settles {reached}, of a possible {figure(posts.possible)}"
