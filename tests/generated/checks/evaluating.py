"""`evaluate` must give the means of the episodes that it really played."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import rewardlab
from generated.cases import Case
from generated.checks.comparing import assert_same_numbers
from generated.checks.recording import Played, recorded
from generated.episodes import Rules

_EPISODES = 12


def own_policy(case: Case, folder: Path) -> None:
    rng, chosen = Random(case.seed), []

    def policy(observation: Any) -> int:
        if not chosen:
            recording.episodes.clear()
        chosen.append(rng.choice([0, *case.world.actions]))
        return chosen[-1]

    with recorded(case, folder) as recording:
        scores = _evaluate(case, recording.module.make_env, policy=policy)
    taken = [action for played in recording.episodes for action in played.actions]
    assert taken == chosen, "the policy's actions were not those taken"
    _assert_means(case, scores, recording.episodes)


def random_policy(case: Case, folder: Path, builder: str) -> None:
    with recorded(case, folder) as recording:
        scores = _evaluate(case, getattr(recording.module, builder), random=True)
    # Trial episodes come first, and a vector's copies play on after their own.
    seeded = [played for played in recording.episodes if played.is_seeded]
    _assert_means(case, scores, seeded[-_EPISODES:])


def _evaluate(case: Case, task: Any, **player: Any) -> dict[str, Any]:
    question = {"reward": case.reward, "intent": case.intent, "parameters": case.problem.parameters}
    options = question | player | case.task_options()
    return rewardlab.evaluate(task, num_episodes=_EPISODES, **options)


def _assert_means(case: Case, scores: dict[str, Any], played: Iterable[Played]) -> None:
    # `evaluate` takes the default learner's discount and rule at the time limit.
    problem = replace(case.problem, gamma=0.99, time_limit=None)
    rules = Rules(case.world, problem, case.style.reset_has_info)
    episodes = [episode.steps(rules) for episode in played]
    assert len(episodes) == _EPISODES, f"{len(episodes)} episodes were played"
    assert all(steps[-1].is_last for steps in episodes), "an episode was cut short"
    known = {
        "length": fmean(map(len, episodes)),
        "return": fmean(sum(step.reward for step in steps) for steps in episodes),
        "intent": fmean(sum(step.intent for step in steps) for steps in episodes),
        "success": fmean(any(step.facts["success"] for step in steps) for steps in episodes),
    }
    assert_same_numbers(scores, known)
