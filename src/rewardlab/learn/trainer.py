"""The training loop, in order: collect a rollout, pay it, update the network, evaluate."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rewardlab.learn.curriculum import stage_environments
from rewardlab.learn.episodes import EpisodeStats, Problem, Score
from rewardlab.learn.evaluation import evaluate
from rewardlab.learn.history import History
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.learn.ppo.cpu.recurrent import new_network, new_updater
from rewardlab.learn.ppo.experience import Experience, experience_of
from rewardlab.learn.ppo.networks import initial_weights
from rewardlab.learn.ppo.normalisation import ValueScale, input_scale
from rewardlab.learn.progression import Progression
from rewardlab.rewards.context import RewardContext
from rewardlab.tasks.task import Task


class Trainer:
    """Collects one seed's experiences. Whoever takes them updates its network, on either device."""

    def __init__(
        self, problem: Problem, config: PPOConfig, evaluations: EvaluationConfig, seed: int
    ) -> None:
        self.problem, self.config, self._evaluations = problem, config, evaluations
        seeds = np.random.SeedSequence(seed).generate_state(5, np.uint64)
        weights_rng, self._world_rng, self._shuffle_rng = map(np.random.default_rng, seeds[:3])
        self._evaluation_seed, layout = seeds[3], problem.task.layout
        weights = initial_weights(layout, config.network, weights_rng, config.memory)
        self._input_scale = input_scale(problem.task.scaling, config.norm_obs)
        self.network = new_network(layout, config.network, weights, self._input_scale)
        self._value_scale = ValueScale(*self.network.value_layer()) if config.norm_reward else None
        self.history = History({}, {}, {}, [0])
        self._stats = EpisodeStats(problem, config.num_envs, np.random.default_rng(seeds[4]))
        self._progression = Progression(
            problem, config, lambda task: self.evaluate(task).success or 0.0
        )
        self._begin_stage(0)
        self.history.evaluations[0] = self.evaluate(count=self._episodes_for(0))

    @property
    def steps(self) -> int:
        return len(self.history.curve) * self.config.rollout_size

    def experiences(self, after_update: Callable[[], None] = lambda: None) -> Iterator[Experience]:
        """Yield each rollout. `after_update` is called when `state` is whole again."""
        while self.steps < self.config.steps:
            experience, score = self._collect()
            yield experience
            self._conclude(score)
            after_update()

    def take_policy_of(self, other: "Trainer") -> None:
        """Start from another trainer's network. The critic's first update sets its scale anew."""
        self.network.parameters.values[...] = other.network.parameters.values
        if self._input_scale and other._input_scale:
            self._input_scale.restore(other._input_scale.state())

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.network.parameters.values,
            "scales": [each.state() for each in self._scales],
            "history": self.history,
            "progression": self._progression.state(),
            "generators": [
                each.bit_generator.state for each in (self._world_rng, self._shuffle_rng)
            ],
            "environments": self._environments.state(),
            "stats": self._stats.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on, from a new trainer of the same run."""
        self.network.parameters.values[...], self.history = state["weights"], state["history"]
        for scale, own in zip(self._scales, state["scales"], strict=True):
            scale.restore(own)
        self._progression.restore(state["progression"])
        # Each stage spawns its generators from the world's, so none may be left out.
        for stage in range(1, self._progression.stage + 1):
            self._begin_stage(stage)
        self._world_rng.bit_generator.state, self._shuffle_rng.bit_generator.state = state[
            "generators"
        ]
        self._environments.restore(state["environments"])
        self._stats.restore(state["stats"])

    @property
    def _scales(self) -> list[Any]:
        return [each for each in (self._input_scale, self._value_scale) if each]

    @property
    def _context(self) -> RewardContext:
        config = self.config
        time_limit = self.problem.reward.time_limit(config.time_limit, config.gamma)
        progress = len(self.history.curve) / config.num_updates
        return RewardContext(config.gamma, time_limit, progress, self._progression.success)

    def evaluate(self, task: Task | None = None, count: int | None = None) -> Score:
        """Score the network on a stage's task, or else on the study's own."""
        task = task or self._progression.tasks[-1]
        problem, count = replace(self.problem, task=task), count or self._evaluations.episodes
        return evaluate(problem, self.network, self._context, self._evaluation_seed, count)

    def _episodes_for(self, step: int) -> int:
        """Size an evaluation by the length of earlier episodes, which cannot bias its own."""
        task, scores = self.problem.task, (self.history.curve, self.history.evaluations)
        lengths = [next(reversed(each.values())).length or 0 for each in scores if each]
        is_last, length = step == self.config.steps, max(lengths, default=task.max_steps)
        return self._evaluations.episodes_in(self.config.steps, is_last, length, task.fixed_copies)

    def _begin_stage(self, stage: int) -> None:
        tasks = self._progression.tasks[: stage + 1]
        self._environments, self._num_current = stage_environments(
            tasks, self.problem.pace, self.config, self._world_rng
        )
        self._stats.abandon_episodes()

    def _collect(self) -> tuple[Experience, Score]:
        if self.config.reset_each_rollout:
            self._environments.abandon_episodes()
            self._stats.abandon_episodes()
        rollout, context = self._environments.rollout(self.network), self._context
        if self._input_scale and self._input_scale.is_learnt:
            self._input_scale.update(rollout.observations, rollout.seen.ravel())
            # The update must start from the critic's values on the inputs that it will be given.
            _, values, _ = self.network(rollout.observations, rollout.states)
            rollout = replace(rollout, values=np.asarray(values))
        inputs = self.network.inputs(rollout.observations)
        batch = self.last_batch = rollout.with_observations(self.network.layout, inputs)
        rewards, totals = self._stats.add(batch, context)
        # Replayed episodes of easier stages would flatter every figure.
        is_counted = ~batch.is_idle
        is_counted[self._num_current :] = False
        totals = totals[:, is_counted[batch.ended]]
        if self._progression.is_on_own_task:
            self._stats.record_terms(totals)
        scaled = replace(rollout, observations=inputs)
        experience = experience_of(
            scaled, rewards, context, self.config, self._shuffle_rng, self._value_scale
        )
        return experience, Score.of(totals, self.problem)

    def _conclude(self, score: Score) -> None:
        history, progression, num_updates = self.history, self._progression, self.config.num_updates
        update = len(history.curve) + 1
        if not np.isfinite(self.network.parameters.values).all():
            raise FloatingPointError(
                f"training diverged in update {update}: the network's weights are no longer "
                "finite; try a lower learning_rate or a smaller reward"
            )
        step = update * self.config.rollout_size
        history.curve[step] = score if progression.is_on_own_task else Score(0)
        # Evaluations are evenly spread, and one always follows the last update.
        if update * self._evaluations.count // num_updates >= len(history.evaluations):
            history.evaluations[step] = self.evaluate(count=self._episodes_for(step))
            history.term_returns[step] = self._stats.take_term_returns()
        if update < num_updates and progression.advance(update, score.success or 0.0):
            history.stage_starts.append(step)
            self._begin_stage(progression.stage)


def train(
    trainer: Trainer,
    adam_state: Any = None,
    after_update: Callable[[Callable[[], Any]], None] = lambda adam_state: None,
) -> History:
    """Train one seed to its end, on the CPU.

    `after_update` is given a function that returns Adam's state, from which a later call resumes.
    """
    update = new_updater(trainer.network, trainer.config)
    if adam_state:
        update.adam.restore(adam_state)
    for experience in trainer.experiences(lambda: after_update(update.adam.state)):
        update(experience)
    return trainer.history
