"""Training, in order: collect a rollout, price it, estimate advantages, update."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rewardlab.core.random_streams import new_streams
from rewardlab.learn.curriculum import stage_environments
from rewardlab.learn.episodes import EpisodeStats, Problem, Score, TrainingResult, play_episodes
from rewardlab.learn.ppo.advantages import advantages
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.update import Updater
from rewardlab.learn.ppo.experience import Coefficients, Experience
from rewardlab.learn.ppo.networks import initial_weights
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.operators import Reads
from rewardlab.tasks.task import EVALUATION_LEVELS, Task

_MOST_CHECKS = 100  # of whether a threshold has been passed, in one run


class Trainer:
    """One seed. Whoever takes its experiences updates its network, on either device."""

    def __init__(
        self,
        problem: Problem,
        settings: PPOConfig,
        evaluations: EvaluationConfig,
        seed: int,
    ) -> None:
        self.problem, self.settings = problem, settings
        self._schedule = evaluations
        self._time_limit = problem.reward.time_limit(settings.time_limit, settings.gamma)
        seeds = np.random.SeedSequence(seed).generate_state(5, np.uint64)
        weights_rng, self._world_rng, self._shuffle_rng = map(np.random.default_rng, seeds[:3])
        self._evaluation_seed, layout = seeds[3], problem.task.layout
        weights = initial_weights(layout, settings.network, weights_rng)
        self.network = Network(layout, settings.network, weights)
        self._stats = EpisodeStats(problem, settings.num_envs, np.random.default_rng(seeds[4]))
        self._tasks = [problem.lean(task) for task in (*problem.stages, problem.task)]
        self._thresholds = problem.reward.turning_points(Reads.SUCCESS_RATE)
        self._success, self._next_check = 0.0, 0
        self.curve: dict[int, Score] = {}
        self._stage_starts: list[int] = []
        self._term_returns: dict[int, dict[str, float]] = {}
        self._begin_stage()
        self.evaluations = {0: self.evaluate()}

    @property
    def context(self) -> RewardContext:
        progress = len(self.curve) / self.settings.num_updates
        return RewardContext(self.settings.gamma, self._time_limit, progress, self._success)

    @property
    def steps(self) -> int:
        return len(self.curve) * self.settings.rollout_size

    def experiences(self, between: Callable[[], None] = lambda: None) -> Iterator[Experience]:
        """`between` is called after each update, which is when `state` is whole."""
        while self.steps < self.settings.steps:
            yield self._collect()
            self._conclude()
            between()

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.network.parameters.values,
            "scores": (self.curve, self.evaluations, self._term_returns),
            "stage_starts": self._stage_starts,
            "thresholds": (self._success, self._next_check),
            "world_rng": self._world_rng.bit_generator.state,
            "shuffle_rng": self._shuffle_rng.bit_generator.state,
            "environments": self._environments.state(),
            "stats": self._stats.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on, from a new trainer of the same run."""
        for _ in state["stage_starts"][1:]:
            self._begin_stage()
        self.network.parameters.values[...] = state["weights"]
        self.curve, self.evaluations, self._term_returns = state["scores"]
        self._stage_starts = state["stage_starts"]
        self._success, self._next_check = state["thresholds"]
        self._world_rng.bit_generator.state = state["world_rng"]
        self._shuffle_rng.bit_generator.state = state["shuffle_rng"]
        self._environments.restore(state["environments"])
        self._stats.restore(state["stats"])

    def evaluate(self, task: Task | None = None) -> Score:
        """Score sampled actions, each time on the same levels outside the training pool."""
        problem = replace(self.problem, task=task or self._tasks[-1])
        rng, count = np.random.default_rng(self._evaluation_seed), self._schedule.episodes
        policy = self.network
        return self._stats.score(
            play_episodes(problem, policy, self.context, rng, count, EVALUATION_LEVELS)
        )

    def result(self) -> TrainingResult:
        weights = self.network.weights()
        return TrainingResult(
            self.curve, self.evaluations, self._term_returns, self._stage_starts, weights
        )

    @property
    def _is_on_own_task(self) -> bool:
        return len(self._stage_starts) == len(self._tasks)

    def _begin_stage(self) -> None:
        self._stage_starts.append(self.steps)
        self._environments, self._num_current = stage_environments(
            self._tasks[: len(self._stage_starts)],
            self.problem.pace,
            self.settings,
            self._world_rng,
        )
        self._stats.abandon_episodes()

    def _collect(self) -> Experience:
        settings, context = self.settings, self.context
        if settings.reset_each_rollout:
            self._environments.abandon_episodes()
            self._stats.abandon_episodes()
        rollout = self._environments.rollout(self.network)
        batch = rollout.with_observations(self.network.layout)
        rewards, totals = self._stats.add(batch, context)
        # Replayed episodes of easier stages would flatter every figure.
        totals = totals[:, : batch.ended[: self._num_current].sum()]
        if self._is_on_own_task:
            self._stats.record_terms(totals)
        self._last_score, self.last_batch = self._stats.score(totals), batch
        values = rollout.values
        estimates = advantages(
            rewards,
            values.take(rollout.seen),
            next_values=values.take(rollout.reached),
            discounts=context.discount(batch),
            ended=batch.ended,
            gae_lambda=settings.gae_lambda,
        )
        coefficients = Coefficients(*(getattr(settings, name) for name in Coefficients._fields))
        if settings.anneal_lr:
            rate = settings.learning_rate * (1 - context.progress)
            coefficients = coefficients._replace(learning_rate=rate)
        return Experience(
            rollout.observations,
            rollout.distributions,
            rollout.values,
            rollout.seen.ravel(),
            rollout.actions.reshape(-1, *rollout.actions.shape[2:]),
            estimates.astype(np.float32).ravel(),
            coefficients,
            new_streams(self._shuffle_rng, 1),
        )

    def _conclude(self) -> None:
        update = len(self.curve) + 1
        if not np.isfinite(self.network.parameters.values).all():
            raise FloatingPointError(f"training diverged in update {update}")
        step, score = update * self.settings.rollout_size, self._last_score
        self.curve[step] = score if self._is_on_own_task else Score(0)
        # Evenly spread, and always after the last update.
        if update * self._schedule.count // self.settings.num_updates >= len(self.evaluations):
            self.evaluations[step] = self.evaluate()
            self._term_returns[step] = self._stats.take_term_returns()
        if update < self.settings.num_updates:
            self._move_on(step, score.success or 0.0)

    def _move_on(self, step: int, recent_success: float) -> None:
        """Training episodes are biased to short ones, so they only prompt an evaluation."""
        pace, stage = self.problem.pace, len(self._stage_starts) - 1
        is_due = len(self.curve) >= self._next_check

        def checked_success(task: Task) -> float:
            self._next_check = len(self.curve) + self.settings.num_updates // _MOST_CHECKS
            return self.evaluate(task).success or 0.0

        waiting = [each for each in self._thresholds if each > self._success]
        if is_due and waiting and recent_success >= waiting[0]:
            self._success = max(self._success, checked_success(self._tasks[-1]))
        if self._is_on_own_task:
            return
        if pace.advance_steps:
            has_ended = step >= pace.advance_steps[stage]
        else:
            is_promising = is_due and recent_success >= pace.advance_success
            has_ended = is_promising and checked_success(self._tasks[stage]) >= pace.advance_success
        if has_ended:
            self._begin_stage()


def train(trainer: Trainer) -> TrainingResult:
    """Train one seed to its end, on the CPU."""
    update = Updater(trainer.network, trainer.settings)
    for experience in trainer.experiences():
        update(experience)
    return trainer.result()
