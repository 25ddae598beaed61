"""rewardlab as a contender. Its time includes building levels and evaluating."""

from typing import Any

from harness import PROMISING, Work, forget_levels

from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.cpu.update import Updater
from rewardlab.learn.trainer import Trainer, train
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.study.results.solving import SOLVED_SHARE
from rewardlab.tasks.loading import load_task


def trainer(
    task_id: str,
    settings: dict[str, Any],
    seed: int,
    reward: str = "native",
    options: dict[str, Any] | None = None,
    cached_levels: bool = False,
) -> Trainer:
    """On a task of its own, which starts with no level built unless `cached_levels`."""
    if not cached_levels:
        forget_levels()
    task = load_task(task_id, options or {})
    formulas = (parse_formula(text, task, {}) for text in (reward, task.default_intent))
    config = PPOConfig.for_task(task, settings)
    evaluations = EvaluationConfig().for_task(task, config.steps)
    paid, intent = formulas
    return Trainer(
        Problem(observing(task, paid, config.gamma), paid, intent), config, evaluations, seed
    )


def warm_up(task_id: str, settings: dict[str, Any], reward: str = "native") -> None:
    train(trainer(task_id, settings | {"total_timesteps": 1}, 0, reward))


def whole_training(
    task_id: str, settings: dict[str, Any], seed: int, reward: str = "native"
) -> Work:
    warm_up(task_id, settings, reward)

    def work() -> dict[str, Any]:
        steps, score = train(trainer(task_id, settings, seed, reward)).evaluations.popitem()
        return {"steps": steps, "length": score.length}

    return work


def with_cached_levels(task_id: str, settings: dict[str, Any], seed: int) -> Work:
    """A run that follows another seed's, as all but a study's first do."""
    train(trainer(task_id, settings, seed + 100))
    return lambda: {
        "steps": max(train(trainer(task_id, settings, seed, cached_levels=True)).evaluations)
    }


def until_solved(task_id: str, seed: int) -> Work:
    """A run with default settings. Besides its own evaluations it gets those that the peer does."""
    warm_up(task_id, {})

    def work() -> dict[str, Any]:
        run = trainer(task_id, {}, seed)
        update = Updater(run.network, run.config)
        for experience in run.experiences():
            update(experience)
            is_promising = (
                run.history.curve
                and (run.history.curve[max(run.history.curve)].success or 0) >= PROMISING
            )
            if is_promising and run.evaluate().success >= SOLVED_SHARE:
                return {
                    "steps": (len(run.history.curve) + 1) * run.config.rollout_size,
                    "solved": True,
                }
        return {"steps": run.config.steps, "solved": False}

    return work
