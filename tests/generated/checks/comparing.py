"""Compares what an interface reports with what is known."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from generated.episodes import Step

_PRECISION = 1e-6  # float32 observations and rewards have about seven digits


def is_close(reported: float | None, known: float | None) -> bool:
    if reported is None or known is None:
        return reported is known
    return math.isclose(reported, known, rel_tol=_PRECISION, abs_tol=_PRECISION)


def assert_same_numbers(reported: Mapping[str, float], known: Mapping[str, float]) -> None:
    for name in known:
        assert is_close(reported[name], known[name]), f"{name} {reported[name]}, not {known[name]}"


class Paid(NamedTuple):
    """A step, as a trainer sees it."""

    action: int
    reward: float
    ending: str  # "terminated", "truncated" or ""

    @classmethod
    def of(cls, action: float, reward: float, terminated: bool, truncated: bool) -> "Paid":
        ending = "terminated" if terminated else "truncated" if truncated else ""
        return cls(int(action), float(reward), ending)

    def agrees(self, other: "Paid") -> bool:
        is_same_step = (self.action, self.ending) == (other.action, other.ending)
        return is_same_step and is_close(self.reward, other.reward)


def as_paid(steps: Iterable[Step], timeout_terminates: bool = False) -> list[Paid]:
    return [
        Paid.of(
            step.facts["action"],
            step.reward,
            step.terminated or (step.timeout and timeout_terminates),
            step.timeout,
        )
        for step in steps
    ]


def assert_same_episodes(copies: Iterable[list[Paid]], known: list[list[Paid]]) -> None:
    """Each episode in each copy's steps must be one that was really played, and paid alike."""
    episodes: list[list[Paid]] = []
    for steps in copies:
        episodes.append([])
        for step in steps:
            episodes[-1].append(step)
            if step.ending:
                episodes.append([])
    episodes = sorted(filter(None, episodes), key=lambda steps: (not steps[-1].ending, -len(steps)))
    assert episodes, "no step was reported"
    for episode in episodes:
        actions = [step.action for step in episode]
        alike = [steps for steps in known if [s.action for s in steps[: len(actions)]] == actions]
        same = [steps for steps in alike if all(map(Paid.agrees, episode, steps))]
        assert same, f"reported {_shown(episode)}, not any of {[*map(_shown, alike[:2])]}"
        known.remove(min(same, key=len))


def _shown(episode: list[Paid]) -> list[tuple[int, float, str]]:
    return [(action, round(reward, 6), ending) for action, reward, ending in episode]
