"""The claims of Quindós (2023), and some of our own, each as a measure of the bundled studies."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rewardlab.dissertation.escapes import escapes_of
from rewardlab.dissertation.meal_report import MEALS, MealTimes
from rewardlab.dissertation.verdicts import (
    ABOUT,
    ClaimResult,
    about,
    alike,
    larger,
    larger_mean,
    within,
)
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.statistics import Estimate, estimate, share
from rewardlab.study.results.summary import Summary
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.tables import CURVES, read_scores

SHORT = 100  # steps
# The start of the first update whose median episode on Empty-16x16 is short, by lambda and design.
PUBLISHED_ONSETS = {
    0.5: {"A": 720_896, "B": 999_424, "C": 917_504},
    0.8: {"A": 344_064, "B": 622_592, "C": 393_216},
    0.9: {"A": 196_608, "B": 311_296, "C": 196_608},
    0.95: {"A": 163_840, "B": 196_608, "C": 147_456},
    1.0: {"A": 180_224, "B": 196_608, "C": 180_224},
}
_EARLY = 32  # steps of an episode
_DELAY = "EnergyBoxesDelay"
HARD = "lifetime-hard"
# Each has its words, a field of `Escape`, that field's name, and the reward said to score higher.
_LIFETIME_FIRST, _GOAL_FIRST = ("lifetime", "goal"), ("goal", "lifetime")
_HARD_CLAIMS = (
    ("More seeds escape with the lifetime reward", "escaped", "share", _LIFETIME_FIRST),
    ("It is faster", "share_after_escape", "training after the escape", _LIFETIME_FIRST),
    ("It is steadier", "drawdown", "drawdown after the escape", _GOAL_FIRST),
    ("It is better", "final_lifetime", "final lifetime", _LIFETIME_FIRST),
)


class Claim(NamedTuple):
    study: str
    claim: str
    measure: str
    finding: ClaimResult


def _find(study: Summary, design: str, task: str | None = None, **swept: Any) -> Outcome:
    return next(
        each
        for each in study.outcomes
        if each.run.design == design
        and task in (None, each.run.task.name)
        and all(each.run.setting(key) == value for key, value in swept.items())
    )


def _lengths(outcome: Outcome) -> np.ndarray:
    """Return each seed's mean over training, where the intent is minus the length."""
    return -np.array(outcome.areas)


def time_cost(study: Summary) -> Iterator[Claim]:
    claim, tasks = partial(Claim, study.name), list(study.by_task())
    lengths = {name: [_lengths(_find(study, name, task)) for task in tasks] for name in "ABC"}
    scales = [np.mean([lengths[name][at] for name in "ABC"]) for at in range(len(tasks))]
    a, b, c = ([x / scale for x, scale in zip(lengths[n], scales, strict=True)] for n in "ABC")
    scopes = {"all six tasks": slice(None)} | {t: slice(at, at + 1) for at, t in enumerate(tasks)}
    for task, own in scopes.items():
        where = f"on {task.removeprefix('MiniGrid-').removesuffix('-v0')}"
        yield claim(f"A and C learn alike {where}", "mean length, C / A", alike(c[own], a[own]))
        yield claim(f"B is slower than A {where}", "mean length, B / A", larger(b[own], a[own]))
        yield claim(f"B is slower than C {where}", "mean length, B / C", larger(b[own], c[own]))


def _onset(study: Summary, outcome: Outcome) -> Estimate:
    """Estimate when episodes become short. Like the published curves, it uses training episodes."""
    runs = (outcome.run.model_copy(update={"seed": seed}) for seed in outcome.seeds)
    curves = [read_scores(Store(study.folder).path(run, CURVES)).values() for run in runs]
    lengths = np.array([[score.length or np.inf for score in curve] for curve in curves])

    def first_short(seeds: np.ndarray) -> np.ndarray:
        is_short = np.median(lengths[seeds.astype(int)], axis=-2) < SHORT
        first = is_short.argmax(axis=-1) * outcome.run.learner.rollout_size
        return np.where(is_short.any(axis=-1), first, np.inf)

    return estimate([np.arange(len(lengths))], first_short)


def gae_lambda(study: Summary) -> Iterator[Claim]:
    claim, slowing = partial(Claim, study.name), {}
    for value, onsets in PUBLISHED_ONSETS.items():
        for name, published in onsets.items():
            ours = _onset(study, _find(study, name, gae_lambda=value))
            words = f"At λ = {value:g}, {name}'s median episode is under {SHORT} from {published:,}"
            yield claim(words, "that step", within(ours, published, ABOUT))
    for name in "ABC":
        low, usual = (_lengths(_find(study, name, gae_lambda=value)) for value in (0.8, 0.95))
        slowing[name] = [low / usual]
        yield claim(
            f"A lower λ slows {name}", "mean length, λ = 0.8 / 0.95", larger([low], [usual])
        )
    for name in "AC":
        finding = larger(slowing["B"], slowing[name])
        yield claim(f"It slows B more than {name}", f"that ratio, B / {name}", finding)


def _final(outcome: Outcome) -> Any:
    return outcome.final("intent")


def _mean(outcome: Outcome) -> Any:
    return outcome.areas


def _early_mean(outcome: Outcome) -> Any:
    return np.array(outcome.curves("intent"))[:, : len(outcome.steps) // 4 + 1].mean(axis=1)


def _setbacks(outcome: Outcome) -> Any:
    """Return the falls between one evaluation and the next, added up, over the mean intent."""
    return np.maximum(-np.diff(outcome.curves("intent")), 0).sum(axis=1) / outcome.areas


def _early_meals(outcome: Outcome) -> Any:
    eating = MealTimes.model_validate(outcome.evidence.measurements[MEALS.key])
    return [sum(meals[: _EARLY // eating.span]) for meals in eating.meals.values()]


_MEASURES: dict[Callable[[Outcome], Any], str] = {
    _final: "final lifetime",
    _mean: "mean lifetime",
    _early_mean: "mean lifetime in the first quarter",
    _setbacks: "setbacks",
    _early_meals: f"meals in the first {_EARLY} steps",
}


def _pair(
    study: str,
    words: str,
    judge: Callable[..., ClaimResult],
    measure: Any,
    first: Outcome,
    second: Outcome,
) -> Claim:
    named = f"{_MEASURES[measure]}, {first.run.design} / {second.run.design}"
    return Claim(study, words, named, judge([measure(first)], [measure(second)]))


def lifetime(study: Summary) -> Iterator[Claim]:
    pair = partial(_pair, study.name)

    def designs(task: str, gae_lambda: float = 0.95) -> list[Outcome]:
        return [_find(study, name, task, gae_lambda=gae_lambda) for name in ("goal", "lifetime")]

    goal, life = designs("EnergyBoxes")
    yield pair("On EnergyBoxes both learn at a similar rate", alike, _early_mean, goal, life)
    yield pair("On EnergyBoxes the goal reward ends with longer lives", larger, _final, goal, life)
    goal, life = designs(_DELAY)
    yield pair("On Delay the goal reward learns faster", larger, _early_mean, goal, life)
    yield pair("On Delay the goal reward learns better", larger, _final, goal, life)
    quarter = partial(about, target=0.25)
    yield pair(
        "On Delay the lifetime agent eats a quarter as much early",
        quarter,
        _early_meals,
        life,
        goal,
    )
    goal, life = designs(_DELAY, 1)
    yield pair("At λ = 1 it eats as much", alike, _early_meals, life, goal)
    goal, life = designs("EnergyBoxesHard")
    yield pair("On Hard the lifetime reward is faster", larger, _mean, life, goal)
    yield pair("On Hard the lifetime reward is steadier", larger, _setbacks, goal, life)
    yield pair("On Hard the lifetime reward is better", larger, _final, life, goal)


def hard(study: Summary) -> Iterator[Claim]:
    """Judge the claims on EnergyBoxesHard, with the measures that `escapes` explains."""
    claim = partial(Claim, study.name)
    seeds = {name: escapes_of(_find(study, name)) for name in ("goal", "lifetime")}
    for name, own in seeds.items():
        escaped = ClaimResult(share(sum(each.escaped for each in own), len(own)), None, None)
        yield claim(f"Seeds that escape with the {name} reward", "share", escaped)
    for words, field, measure, order in _HARD_CLAIMS:
        values = ([getattr(each, field) for each in seeds[name]] for name in order)
        first, second = ([each for each in own if each is not None] for own in values)
        yield claim(words, f"{measure}, {' / '.join(order)}", larger_mean(first, second))


def shaping(studies: Mapping[str, Summary]) -> Iterator[Claim]:
    """Judge our own claims: that a potential on energy cures the trouble with delay."""
    shaped_study = studies["lifetime-shaped"]
    pair = partial(_pair, shaped_study.name)
    for shaped, name in zip(shaped_study.outcomes, ("lifetime", "lifetime-bootstrap"), strict=True):
        goal, life = (
            _find(studies[name], d, _DELAY, gae_lambda=0.95) for d in ("goal", "lifetime")
        )
        under = f"under the {shaped.run.task.name}"
        yield pair(f"Shaping lengthens life {under}", larger, _final, shaped, life)
        yield pair(f"It matches the goal reward {under}", alike, _final, shaped, goal)
        yield pair(f"It eats as much early {under}", alike, _early_meals, shaped, goal)


def all_claims(studies: Mapping[str, Summary]) -> list[Claim]:
    return [
        *time_cost(studies["time-cost"]),
        *gae_lambda(studies["gae-lambda"]),
        *lifetime(studies["lifetime"]),
        *lifetime(studies["lifetime-bootstrap"]),
        *hard(studies[HARD]),
        *shaping(studies),
    ]
