"""Records the episodes that a case's real environments play, whoever steps them."""

import importlib.util
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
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


class Recording(NamedTuple):
    module: ModuleType
    episodes: deque[Played]  # in the order of their first steps


def _record(case: Case, yard: type) -> deque[Played]:
    # A study hashes all that these closures hold, so they hold little.
    episodes, running = deque[Played](), dict[int, Played]()
    reset, step, outer_action = yard.reset, yard.step, case.world.inner_action
    decode = OBSERVATIONS[case.style.observation].decode

    def recording_reset(env: Any, *, seed: int | None = None, options: Any = None) -> Any:
        result = reset(env, seed=seed, options=options)
        running[id(env)] = Played(seed is not None, [State(*map(int, decode(result[0])))], [])
        return result

    def recording_step(env: Any, action: Any) -> Any:
        result, episode = step(env, action), running[id(env)]
        if not episode.actions:
            episodes.append(episode)
        episode.states.append(State(*map(int, decode(result[0]))))
        episode.actions.append(outer_action(int(action)))
        return result

    yard.reset, yard.step = recording_reset, recording_step
    return episodes


@contextmanager
def recorded(case: Case, folder: Path) -> Iterator[Recording]:
    """Import the case's source, as a user's script would."""
    path = case.write(folder).rpartition(":")[0]
    spec = importlib.util.spec_from_file_location(f"recorded_{Path(path).stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        yield Recording(module, _record(case, module.Yard))
    finally:
        del sys.modules[spec.name]
