"""Records the episodes that a case's real environments play, whoever steps them."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from generated.cases import Case
from generated.episodes import Rules, Step
from generated.styles.reports import OBSERVATIONS
from generated.worlds import State


class Played(NamedTuple):
    is_seeded: bool
    states: list[State]
    actions: list[int]

    def steps(self, rules: Rules) -> list[Step]:
        return list(rules.replay(self.states, self.actions))


class Recording:
    def __init__(self, case: Case, module: ModuleType) -> None:
        self.module, self._case = module, case
        self.episodes: list[Played] = []  # in the order of their first steps
        self._running: dict[int, Played] = {}

    def begin(self, env: Any, seed: int | None, observation: Any) -> None:
        self._running[id(env)] = Played(seed is not None, [self._state(observation)], [])

    def add(self, env: Any, action: Any, observation: Any) -> None:
        episode = self._running[id(env)]
        if not episode.actions:
            self.episodes.append(episode)
        episode.states.append(self._state(observation))
        episode.actions.append(self._case.world.inner_action(int(action)))

    def _state(self, observation: Any) -> State:
        return State(*map(int, OBSERVATIONS[self._case.style.observation].decode(observation)))


# In a closure or a plain global, rewardlab would take it for state that the copies share.
_current = ContextVar[Recording]("recording")


def _tap(yard: type) -> None:
    reset, step = yard.reset, yard.step

    def recording_reset(env: Any, *, seed: int | None = None, options: Any = None) -> Any:
        result = reset(env, seed=seed, options=options)
        _current.get().begin(env, seed, result[0])
        return result

    def recording_step(env: Any, action: Any) -> Any:
        result = step(env, action)
        _current.get().add(env, action, result[0])
        return result

    yard.reset, yard.step = recording_reset, recording_step


@contextmanager
def recorded(case: Case, folder: Path) -> Iterator[Recording]:
    """Import the case's source, as a user's script would."""
    path = case.write(folder).rpartition(":")[0]
    spec = importlib.util.spec_from_file_location(f"recorded_{Path(path).stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    token = _current.set(Recording(case, module))
    try:
        spec.loader.exec_module(module)
        _tap(module.Yard)
        yield _current.get()
    finally:
        _current.reset(token)
        del sys.modules[spec.name]
