"""Reads findings off two trajectories: one that the reward prefers, and one that was meant."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.explain.witness import Trajectory, in_words
from rewardlab.analysis.explain.wording import counted, figure
from rewardlab.analysis.mdp.reward_table import OVER_AN_EPISODE
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.rewards.formula import Formula


class _Cycle(NamedTuple):
    actions: np.ndarray
    pay: float  # of a lap, on average
    first_step: int
    pay_varies: bool


@dataclass(frozen=True)
class Contrast:
    """What a reward makes a policy do, beside what the intent asks for."""

    episode: Trajectory
    intended: Trajectory
    reward: RewardSpec
    intent: Formula
    who: str  # the subject of each message, such as "the best policy"
    falls_short: bool = True  # whether this episode stands for a loss of intent
    needs_goal: bool = False  # whether every policy that serves the intent reaches a goal

    @cached_property
    def cycle(self) -> _Cycle | None:
        paid = self.episode.unshaped(self.reward.formula, self.reward.objective)
        return _main_cycle(self.episode, paid)

    @property
    def is_still(self) -> bool:
        """Whether the main cycle is to wait."""
        return bool(self.cycle and (self.cycle.actions == self.episode.task.idle_action).all())

    @property
    def has_arrived(self) -> bool:
        """Whether the episode succeeds, or without that fact, ends as the intended one does."""
        episode, intended = self.episode, self.intended
        ends_alike = intended.succeeds and bool(episode.endings & intended.endings)
        is_won = episode.succeeds or (ends_alike and "success" not in episode.task.facts)
        return episode.has_ended_early and is_won


def _idles(contrast: Contrast) -> str | None:
    episode, cycle, is_still = contrast.episode, contrast.cycle, contrast.is_still
    if not (cycle and contrast.falls_short) or episode.has_terminated:
        return None
    if cycle.pay > 0 and not is_still:
        return None
    routine = in_words(cycle.actions, episode.task.action_names)
    rest = episode.actions[cycle.first_step :]
    if (rest != np.resize(cycle.actions, len(rest))).any():
        doing = "waiting" if is_still else f"repeating [{routine}]"
        return f"{contrast.who} spends much of the episode {doing}"
    waits = "does nothing" if is_still else f"does nothing but repeat [{routine}]"
    if not cycle.first_step:
        return f"{contrast.who} {waits}"
    is_on_grid, batch = is_still and episode.task.has_goal, episode.batch  # only a grid can wait
    if is_on_grid and batch.facts["distance"][0, -1] == 1 < batch.before["distance"][0, 0]:
        return f"{contrast.who} walks up to the goal and parks beside it"
    return f"{contrast.who} takes {counted(cycle.first_step, 'step')} and then {waits}"


def _loop(contrast: Contrast) -> str | None:
    if not (cycle := contrast.cycle) or cycle.pay <= 0:
        return None
    if contrast.is_still:
        where = "there" if _idles(contrast) and cycle.first_step else "in the episode"
        return f"just staying {where} pays {figure(cycle.pay)} a step"
    routine = in_words(cycle.actions, contrast.episode.task.action_names)
    pay = f"{figure(cycle.pay)} a lap{' on average in one episode' if cycle.pay_varies else ''}"
    return f"{contrast.who} farms the loop [{routine}] for {pay}"


def _quits(contrast: Contrast) -> str | None:
    episode, intended = contrast.episode, contrast.intended
    if not (contrast.falls_short and episode.has_ended_early) or contrast.has_arrived:
        return None
    if episode.is_truncated and contrast.cycle:  # as by a time limit of the environment's own
        return None
    later = intended.unshaped(contrast.intent, OVER_AN_EPISODE)[intended.times > episode.times[-1]]
    is_the_loss = contrast.needs_goal or "failure" in episode.endings or later.sum() > 0
    return f"{contrast.who} {ending_of(episode)}" if is_the_loss else None


# Each gives its message, or None if it does not apply. The first that applies is the headline.
FINDINGS: dict[str, Callable[[Contrast], str | None]] = {
    "idles": _idles,
    "loop": _loop,
    "quits": _quits,
}


def findings_of(contrast: Contrast) -> dict[str, str]:
    """Return the message of each kind of finding that applies."""
    return {kind: message for kind, find in FINDINGS.items() if (message := find(contrast))}


def ending_of(episode: Trajectory) -> str:
    """Say how and when an episode has ended, before the time limit."""
    if episode.is_truncated:
        return f"lets the environment truncate the episode on step {len(episode.actions):,}"
    how = "ends the episode"
    if "failure" in episode.endings:
        how = episode.task.failing
    elif episode.endings:
        how += f" with {' and '.join(sorted(episode.endings))}"
    return f"{how} on step {len(episode.actions):,}"


def _main_cycle(episode: Trajectory, paid: np.ndarray) -> _Cycle | None:
    """Return the cycle that takes the most time, if cycles take at least half of it."""
    duration = episode.batch.duration[0]
    # Whenever a state comes round again, the steps since then are a lap, and are struck out.
    steps: list[int] = []
    place: dict[int, int] = {}
    laps: dict[tuple[int, ...], list[list[int]]] = defaultdict(list)
    states, actions = episode.states.tolist(), episode.actions.tolist()
    for step, state in enumerate(states):
        if state in place:
            lap = steps[place[state] :]
            del steps[place[state] :]
            laps[tuple(actions[each] for each in lap)].append(lap)
            for each in lap:
                del place[states[each]]
        place[state] = len(steps)
        steps.append(step)
    if 2 * duration[steps].sum() > duration.sum() or not laps:
        return None
    routine, its_laps = max(laps.items(), key=lambda item: duration[item[1]].sum())
    pay = paid[its_laps].sum()
    is_nothing = abs(pay) <= 1e-12 * np.abs(paid[its_laps]).sum()
    mean, by_lap = 0.0 if is_nothing else pay / len(its_laps), paid[its_laps].sum(axis=1)
    return _Cycle(np.array(routine), mean, its_laps[0][0], not np.allclose(by_lap, mean, 1e-3, 0))
