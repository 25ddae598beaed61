"""A user's own policy: any function from an observation to an action.

It may remember, as a PID controller does, so its episodes are played one after another.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardlab.core.errors import InputError
from rewardlab.core.generators import keeping_global_generators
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


class _Predictor:
    """Calls a `predict` like Stable-Baselines3's for one episode, and keeps its recurrent state."""

    def __init__(self, predict: Callable[..., Any], **keywords: Any) -> None:
        self._predict, self._keywords = predict, keywords
        self._parameters: Collection[str] = ()
        self._passes_on = False  # whether it takes any keyword, as a wrapper of a model may
        with suppress(ValueError):  # a compiled function may have no signature
            self._parameters = parameters = inspect.signature(predict).parameters
            self._passes_on = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self._state: Any = None
        self._is_start = True

    def __call__(self, observation: Any) -> Any:
        memory = {"state": self._state, "episode_start": np.array([self._is_start])}
        if self._state is None or not self._passes_on:
            memory = {key: memory[key] for key in memory if key in self._parameters}
        answer = self._predict(observation, **self._keywords, **memory)
        self._is_start = False
        is_pair = isinstance(answer, tuple) and len(answer) == 2
        if is_pair and (
            "state" in self._parameters or (self._passes_on and not np.isscalar(answer[1]))
        ):
            answer, self._state = answer
        return answer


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
        if hasattr(code, "predict"):
            return _Predictor(code.predict, deterministic=True)
        return _Predictor(code) if getattr(code, "__name__", "") == "predict" else code

    def _member(self, answer: Any, space: Any) -> Any:
        """Take an action as controllers write it. A continuous one is clipped to its bounds."""
        if isinstance(answer, tuple) and len(answer) == 2:
            if isinstance(answer[1], tuple) and not isinstance(answer[0], tuple):
                raise UserCodeError(
                    f"{self.reference} returned a recurrent state that it cannot be given back; "
                    "name the model itself as the policy, so that it keeps its memory"
                )
            answer = answer[0] if answer[1] is None else answer  # as `predict` returns it
        try:
            values = np.asarray(answer)
        except ValueError:  # a ragged sequence
            values = np.asarray(None)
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
