"""Gathers a report's evidence: each design's audit, the random policy, and the agents at play."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError
from rewardlab.learn.evaluation import Episodes, evaluate, whole_episodes
from rewardlab.report.animation import save_agent_animation
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.study.results import behaviour
from rewardlab.study.results.audits import audit_key
from rewardlab.study.results.landmarks import extent_of, landmarks_of
from rewardlab.study.results.networks import stored_network
from rewardlab.study.results.outcomes import Outcome, with_evidence
from rewardlab.study.results.trained_design import TrainedDesign
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.evidence import (
    Behaviour,
    Evidence,
    References,
    Visits,
    evidence_path,
    read_evidence,
    save_evidence,
)
from rewardlab.study.storage.store import Store
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS, LevelSeeds
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Task

_MOST_WATCHED = 24  # designs; each has a GIF in the page
_MOST_EPISODES = 100
_GIF_STEPS = 60


def gather_evidence(
    trained: Sequence[TrainedDesign],
    known: Mapping[str, Evidence],
    audits: Mapping[Hashable, Audit],
    tasks: Mapping[str, Task],
    store: Store,
    plugins: Sequence[BehaviourPlugin],
    references: Mapping[str, References],
) -> list[Outcome]:
    """Give each trained design its evidence, and store what is new.

    `known` and `references` are by condition. Each design that `known` lacks needs its audit and
    its task. One that `references` lacks keeps those that are stored.
    """
    watched, found = _worth_watching(trained), []
    random_intents: dict[str, float | None] = {}
    for each in trained:
        run = each.run
        if not (evidence := known.get(run.condition)):
            task, audit = tasks[run.task.name], audits[audit_key(run)]
            if run.task.name not in random_intents:
                random_intents[run.task.name] = _random_intent(run, task, audit)
            evidence = Evidence(
                seeds=each.seeds, audit=audit, random_intent=random_intents[run.task.name]
            )
            if outdated := read_evidence(store, run):
                evidence.references = outdated.references
            if run.condition in watched:
                # Users' code can fail on an episode that no run met. The report must not.
                with suppress(InputError):
                    evidence.behaviour = _behaviour(each, task, audit, store, plugins)
            save_evidence(store, run, evidence)
            task.close()
        if references.get(run.condition, evidence.references) != evidence.references:
            evidence.references = references[run.condition]
            save_evidence(store, run, evidence)
        found.append(evidence)
    return with_evidence(trained, found)


def _worth_watching(trained: Sequence[TrainedDesign]) -> set[str]:
    """Choose the designs whose agents are shown. In a large study, each sweep's best point is."""
    if len(trained) > _MOST_WATCHED:
        rising = sorted(trained, key=lambda each: each.median("intent") or 0)
        best = {(each.run.task.name, each.run.design): each.run.condition for each in rising}
        trained = [each for each in trained if each.run.condition in best.values()]
    return {each.run.condition for each in trained[:_MOST_WATCHED]}


def _random_intent(run: Run, task: Task, audit: Audit) -> float | None:
    """Return the random policy's intent. It is exact if the audit covers the whole task."""
    if audit.learnability and audit.coverage and not audit.coverage.levels:
        return audit.learnability.random_intent
    count = min(run.evaluations.episodes * (4 if task.compiled else 1), 4096)
    with suppress(InputError):
        return evaluate(run.problem([task]), task.random_policy, run.final_context, 0, count).intent
    return None


def _behaviour(
    trained: TrainedDesign,
    task: Task,
    audit: Audit,
    store: Store,
    plugins: Sequence[BehaviourPlugin],
) -> Behaviour:
    run, median = trained.run, trained.median_seed
    problem, count = run.problem([task]), min(run.evaluations.episodes, _MOST_EPISODES)

    watched = problem.task.for_reading({"x", "y"})

    def policy(seed: int) -> Policy:
        return stored_network(store, run, seed, problem.task)

    def play(seed: int, levels: LevelSeeds = EVALUATION_LEVELS) -> Episodes:
        return whole_episodes(watched, policy(seed), np.random.default_rng(seed), count, levels)

    audited = audit.coverage and audit.coverage.levels
    level = audited.worst if audited else 0  # the witness's own
    found: dict[str, Any] = {"median_seed": median}
    picture = (
        problem.task.episode(np.random.default_rng(0), 0).picture() if task.draws_safely else None
    )
    if picture is not None:
        course = behaviour.play_steps(
            problem, run.final_context, policy(median), level, _GIF_STEPS, True
        )
        title, path = f"Median agent, seed {median}", evidence_path(store, run, ".gif")
        save_agent_animation(title, list(course), audit, _GIF_STEPS, path)
    if behaviour.is_spatial(task):
        found["visits"] = visits_of(task, level, partial(play, median))
    return Behaviour.model_validate(
        found | {each.key: each.measure(task, trained.seeds, play) for each in plugins}
    )


def visits_of(task: Task, level: int, play: Callable[[LevelSeeds], Episodes]) -> Visits | None:
    """Count where an agent goes. If walls move between levels, every episode is on one level."""
    landmarks = landmarks_of(task, level)
    is_on_one = bool(landmarks) and task.varies_by_level
    episodes = play(LevelSeeds(level, 1) if is_on_one else EVALUATION_LEVELS)
    if not (heat := behaviour.heat_map(behaviour.places_visited(episodes), extent_of(landmarks))):
        return None
    return Visits(
        shares=heat[0].round(6).tolist(),
        edges=heat[1],
        is_grid=task.layout.num_cells > 0,
        landmarks=landmarks,
        level=level if is_on_one else None,
    )
