"""Training, in order: collect a rollout, price it, estimate advantages, update."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rewardlab.learn.advantages import advantages
from rewardlab.learn.cpu.network import Network
from rewardlab.learn.cpu.update import Updater
from rewardlab.learn.episodes import Ledger, Problem, Score, play_episodes
from rewardlab.learn.experience import Coefficients, Experience
from rewardlab.learn.networks import Weights, initial_weights
from rewardlab.learn.settings import Evaluations, Learner
from rewardlab.rewards.terms import Context
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.streams import new_streams
from rewardlab.tasks.task import EVALUATION_LEVELS

OnUpdate = Callable[[int, Score, Batch], None]


@dataclass(frozen=True)
class Training:
    """Scores are by the number of steps trained."""

    curve: dict[int, Score]
    evaluations: dict[int, Score]
    weights: Weights


class Trainer:
    """One seed. Whoever takes its experiences updates its network, on either device."""

    def __init__(
        self,
        problem: Problem,
        settings: Learner,
        evaluations: Evaluations,
        seed: int,
        on_update: OnUpdate = lambda *news: None,
    ) -> None:
        self.problem, self.settings = problem, settings
        self._schedule, self._on_update = evaluations, on_update
        self._time_limit = problem.reward.time_limit(settings.time_limit, settings.gamma)
        *seeds, self._evaluation_seed = np.random.SeedSequence(seed).generate_state(4, np.uint64)
        weights_rng, world_rng, self._shuffle_rng = map(np.random.default_rng, seeds)
        task = problem.task
        weights = initial_weights(task.layout, settings.network, weights_rng)
        self.network = Network(task.layout, settings.network, weights)
        self._environments = task.environments(
            world_rng, settings.num_envs, settings.num_steps, settings.levels
        )
        self._ledger = Ledger(problem, settings.num_envs)
        self.curve: dict[int, Score] = {}
        self.evaluations = {0: self.evaluate()}

    @property
    def context(self) -> Context:
        progress = len(self.curve) / self.settings.num_updates
        return Context(self.settings.gamma, self._time_limit, progress)

    def experiences(self) -> Iterator[Experience]:
        for _ in range(self.settings.num_updates):
            yield self._collect()
            self._conclude()

    def evaluate(self) -> Score:
        """Sampled actions, on levels outside the training pool and the same ones each time."""
        rng, count = np.random.default_rng(self._evaluation_seed), self._schedule.episodes
        totals = play_episodes(
            self.problem, self.network.policy, self.context, rng, count, EVALUATION_LEVELS
        )
        return self._ledger.score(totals)

    def result(self) -> Training:
        return Training(self.curve, self.evaluations, self.network.weights())

    def _collect(self) -> Experience:
        settings, context = self.settings, self.context
        if settings.reset_each_rollout:
            self._environments.abandon_episodes()
            self._ledger = Ledger(self.problem, settings.num_envs)
        rollout = self._environments.rollout(self.network.policy)
        rewards, totals = self._ledger.enter(rollout.batch, context)
        self._last = self._ledger.score(totals), rollout.batch
        values = rollout.outputs[:, -1].copy()
        estimates = advantages(
            rewards,
            values.take(rollout.seen),
            next_values=values.take(rollout.reached),
            discounts=context.discount(rollout.batch),
            ended=rollout.batch.ended,
            gae_lambda=settings.gae_lambda,
        )
        coefficients = Coefficients(*(getattr(settings, name) for name in Coefficients._fields))
        if settings.anneal_lr:
            rate = settings.learning_rate * (1 - context.progress)
            coefficients = coefficients._replace(learning_rate=rate)
        return Experience(
            rollout.observations,
            rollout.outputs,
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
        step, (score, batch) = update * self.settings.rollout_size, self._last
        self.curve[step] = score
        # Evenly spread, and always after the last update.
        if update * self._schedule.count // self.settings.num_updates >= len(self.evaluations):
            self.evaluations[step] = self.evaluate()
        self._on_update(step, score, batch)


def train(trainer: Trainer) -> Training:
    """On the CPU."""
    update = Updater(trainer.network, trainer.settings)
    for experience in trainer.experiences():
        update(experience)
    return trainer.result()
