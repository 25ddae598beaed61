"""Decides when training moves on: to a curriculum's next stage, or past a rate of success."""

from collections.abc import Callable

from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.rewards.operators import Reads
from rewardlab.tasks.task import Task

_MOST_CHECKS = 100  # of whether a threshold has been passed, in one run


class Progression:
    """Training episodes are biased to short ones, so they only prompt an evaluation."""

    def __init__(
        self, problem: Problem, config: PPOConfig, success_on: Callable[[Task], float]
    ) -> None:
        self.tasks = [problem.lean(task) for task in (*problem.stages, problem.task)]
        self.stage = 0
        self.success = 0.0  # the highest rate that an evaluation on the study's own task has shown
        self._pace, self._config, self._success_on = problem.pace, config, success_on
        self._thresholds = problem.reward.turning_points(Reads.SUCCESS_RATE)
        self._next_check = 0

    @property
    def is_on_own_task(self) -> bool:
        return self.stage == len(self.tasks) - 1

    def state(self) -> tuple[int, float, int]:
        return self.stage, self.success, self._next_check

    def restore(self, state: tuple[int, float, int]) -> None:
        self.stage, self.success, self._next_check = state

    def advance(self, updates: int, recent_success: float) -> bool:
        """Move on as far as these updates have earned. Return whether a new stage begins."""
        pace, is_due = self._pace, updates >= self._next_check

        def checked_success(task: Task) -> float:
            self._next_check = updates + self._config.num_updates // _MOST_CHECKS
            return self._success_on(task)

        waiting = [each for each in self._thresholds if each > self.success]
        if is_due and waiting and recent_success >= waiting[0]:
            self.success = max(self.success, checked_success(self.tasks[-1]))
        if self.is_on_own_task:
            return False
        if pace.advance_steps:
            has_ended = updates * self._config.rollout_size >= pace.advance_steps[self.stage]
        else:
            is_promising = is_due and recent_success >= pace.advance_success
            has_ended = (
                is_promising and checked_success(self.tasks[self.stage]) >= pace.advance_success
            )
        self.stage += has_ended
        return has_ended
