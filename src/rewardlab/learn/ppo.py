"""Training, in order: collect a rollout, price it, estimate advantages, update."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from rewardlab.learn.advantages import advantages
from rewardlab.learn.blocks import cut_into_blocks
from rewardlab.learn.episodes import Ledger, Problem, Score, play_episodes
from rewardlab.learn.network import initial_weights
from rewardlab.learn.policy import network_policy
from rewardlab.learn.settings import Evaluations, Learner
from rewardlab.learn.update import (
    Coefficients,
    Samples,
    initial_moments,
    normal_log_density,
    train_epoch,
)
from rewardlab.rewards.terms import Context
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.task import EVALUATION_LEVELS, Rollout


@dataclass(frozen=True)
class Training:
    """Scores are by the number of steps trained."""

    curve: dict[int, Score]
    evaluations: dict[int, Score]
    weights: dict[str, np.ndarray]


class Trainer:
    def __init__(self, problem: Problem, settings: Learner, seed: int) -> None:
        self.problem = problem
        self.settings = settings
        self.time_limit = problem.reward.time_limit(settings.time_limit, settings.gamma)
        self.updates_done = 0
        *seeds, self._evaluation_seed = np.random.SeedSequence(seed).generate_state(4, np.uint64)
        weights_rng, world_rng, self._shuffle_rng = map(np.random.default_rng, seeds)
        task = problem.task
        self.weights = jax.device_put(initial_weights(task.layout, weights_rng))
        self._moments = initial_moments(self.weights)
        self._policy = network_policy(task.layout, self.weights)
        self._environments = task.environments(
            world_rng, settings.num_envs, settings.num_steps, settings.levels
        )
        self._ledger = Ledger(problem, settings.num_envs)
        # Room for the most that a rollout can see, so that the update's shapes never change.
        self._observations = np.zeros((2 * settings.rollout_size, task.layout.num_bytes), np.uint8)

    @property
    def context(self) -> Context:
        progress = self.updates_done / self.settings.num_updates
        return Context(self.settings.gamma, self.time_limit, progress)

    def update(self) -> Score:
        """Learn from one rollout. Returns the score of the episodes that ended in it."""
        if self.settings.reset_each_rollout:
            self._environments.abandon_episodes()
            self._ledger = Ledger(self.problem, self.settings.num_envs)
        rollout = self._environments.rollout(self._policy)
        self.last_batch = rollout.batch
        rewards, totals = self._ledger.enter(rollout.batch, self.context)
        self._optimise(rollout, self._samples(rollout, rewards))
        self.updates_done += 1
        return self._ledger.score(totals)

    def evaluate(self, num_episodes: int) -> Score:
        """Sampled actions, on levels outside the training pool and the same ones each time."""
        rng = np.random.default_rng(self._evaluation_seed)
        totals = play_episodes(
            self.problem, self._policy, self.context, rng, num_episodes, EVALUATION_LEVELS
        )
        return self._ledger.score(totals)

    def _samples(self, rollout: Rollout, rewards: np.ndarray) -> Samples:
        values = rollout.outputs[rollout.seen, -1]
        estimates = advantages(
            rewards,
            values,
            next_values=rollout.outputs[rollout.reached, -1],
            discounts=self.context.discount(rollout.batch),
            ended=rollout.batch.ended,
            gae_lambda=self.settings.gae_lambda,
        )
        if self.problem.task.layout.continuous:
            logs = normal_log_density(rollout.outputs[rollout.seen, :-1], rollout.actions, np)
        else:
            logs = np.log(rollout.outputs[rollout.seen, rollout.actions])
        return Samples(
            actions=rollout.actions.reshape(-1, *rollout.actions.shape[2:]).copy(),
            log_probabilities=logs.ravel(),
            values=values.ravel(),
            advantages=estimates.astype(np.float32).ravel(),
        )

    def _optimise(self, rollout: Rollout, samples: Samples) -> None:
        settings, layout = self.settings, self.problem.task.layout
        coefficients = Coefficients(*(getattr(settings, name) for name in Coefficients._fields))
        if settings.anneal_lr:
            rate = settings.learning_rate * (1 - self.context.progress)
            coefficients = coefficients._replace(learning_rate=rate)
        self._observations[: len(rollout.observations)] = rollout.observations
        data = jax.device_put((self._observations, samples))

        for _ in range(settings.update_epochs):
            order = self._shuffle_rng.permutation(settings.rollout_size)
            blocks = cut_into_blocks(rollout.seen.ravel(), order, settings.num_minibatches)
            self.weights, self._moments, kl = train_epoch(
                layout, self.weights, self._moments, *data, blocks, coefficients
            )
            if settings.target_kl is not None and float(kl) > settings.target_kl:
                break
        if not all(np.isfinite(np.asarray(array)).all() for array in self.weights.values()):
            raise FloatingPointError(f"training diverged in update {self.updates_done + 1}")
        self._policy = network_policy(layout, self.weights)


def train(
    problem: Problem,
    settings: Learner,
    evaluations: Evaluations,
    seed: int,
    on_update: Callable[[int, Score, Batch], None] = lambda *news: None,
) -> Training:
    trainer = Trainer(problem, settings, seed)
    curve, scores = {}, {0: trainer.evaluate(evaluations.episodes)}
    for update in range(1, settings.num_updates + 1):
        step = update * settings.rollout_size
        curve[step] = trainer.update()
        # Evenly spread, and always after the last update.
        if update * evaluations.count // settings.num_updates >= len(scores):
            scores[step] = trainer.evaluate(evaluations.episodes)
        on_update(step, curve[step], trainer.last_batch)
    return Training(curve, scores, jax.device_get(trainer.weights))
