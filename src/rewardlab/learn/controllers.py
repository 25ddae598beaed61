"""A user's own policy: any function from an observation to an action.

It may remember, as a PID controller does, so its episodes are played one after another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardlab.core.errors import InputError
from rewardlab.core.random_streams import keeping_global_generators
from rewardlab.core.usercode import (
    FAULTS,
    UserCodeError,
    blame,
    blaming,
    is_reference,
    resolve,
)
from rewardlab.tasks.facts import Batch, Step, batch_of
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.task import Episode, Task

_STEPS_AT_A_TIME = 10_000


@dataclass(frozen=True)
class Controller:
    reference: str
    code: Any

    def steps(self, episode: Episode, space: Any) -> Iterator[tuple[Any, Step]]:
        """Play an episode to its end. Yield each action with its step."""
        with blaming(self.reference):
            act = self._for_an_episode()
        while True:
            try:
                answer = act(episode.observation())
            except FAULTS as error:
                raise blame(self.reference, error) from error
            action = self._member(answer, space)
            yield action, (step := episode.step(action))
            if step.ended:
                return

    def _for_an_episode(self) -> Callable[[Any], Any]:
        code = self.code() if isinstance(self.code, type) else self.code
        if callable(reset := getattr(getattr(code, "__self__", code), "reset", None)):
            reset()
        if hasattr(code, "predict"):  # as the models of Stable-Baselines3 have
            return lambda observation: code.predict(observation, deterministic=True)
        return code

    def _member(self, answer: Any, space: Any) -> Any:
        """Take an action as controllers write it. A continuous one is clipped to its bounds."""
        if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:
            answer = answer[0]  # `predict` also returns a recurrent state
        values = np.asarray(answer)
        if values.dtype.kind in "biuf" and values.size == np.prod(space.shape):
            values = values.reshape(space.shape)
            if isinstance(space, spaces.Box):
                if not np.isnan(values).any():
                    return values.clip(space.low, space.high).astype(space.dtype)
            elif (values == np.round(values)).all() and values.astype(space.dtype) in space:
                return int(values) if values.ndim == 0 else values.astype(space.dtype)
        raise UserCodeError(f"{self.reference} returned {answer!r:.60}, which is not in {space}")


def load_controller(reference: Any) -> Controller:
    if not (isinstance(reference, str) and is_reference(reference)):
        raise InputError(f"{reference!r:.60}: name a policy as file.py:function")
    return Controller(reference, resolve(reference))


def controlled_episodes(
    task: Task, controller: Controller, rng: np.random.Generator, count: int, levels: LevelSeeds
) -> Iterator[Batch]:
    """Yield batches of one environment, each of which holds some whole episodes."""
    steps: list[Step] = []
    with keeping_global_generators():
        for number, episode in enumerate(task.episodes(rng, count, levels), 1):
            steps += (step for _, step in controller.steps(episode, task.action_space()))
            if len(steps) >= _STEPS_AT_A_TIME or number == count:
                yield batch_of(steps[0].facts, steps)
                steps = []
