"""The formula that `design` prints must be the user's, with a weight from the user's range."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import rewardlab
from generated.cases import Case, with_reward
from generated.checks.refusals import Refusal
from generated.episodes import Rules
from generated.styles.reports import INFOS
from rewardlab.core.usercode import Sources, using
from rewardlab.rewards.definitions import load_with_facts
from rewardlab.rewards.formula import parse_formula
from rewardlab.search.designing.ranges import Ranges
from rewardlab.search.designing.recipes import Recipe

_STEPS = 120


def candidates(case: Case, folder: Path) -> None:
    """Check the texts from which `design` chooses. Nothing is trained."""
    template, span = _tunable(case)
    with using(Sources()):
        task = load_with_facts(case.write(folder), case.task_options(), {})
        formula = parse_formula(case.spelled(template), task, {"c": span[1]})
        baseline = str(Recipe.of(parse_formula(case.intent, task, {})))
        texts = [str(recipe) for recipe in islice(Ranges(formula, {"c": span}).recipes(), 4)]
    _assert_pays_like(case, baseline, case.problem.intent, span)
    for text in texts:
        _assert_pays_like(case, text, template, span)


def whole_search(case: Case, folder: Path) -> None:
    """Run `design` to its end. A reward that it vouches for must also be aligned."""
    template, span = _tunable(case)
    study = case.study(case.write(folder), num_envs=4, num_steps=64)
    del study["designs"], study["task"]["parameters"]
    result = rewardlab.design(
        study,
        reward=case.spelled(template),
        ranges={"c": span},
        steps=512,
        budget=10_240,
        out=folder / f"design-{case.seed}",
        workers=1,
        progress=False,
    )
    if result.reward is None:
        raise Refusal(result.message)
    is_baseline = result.reward == result.baseline
    _assert_pays_like(case, result.reward, case.problem.intent if is_baseline else template, span)
    if result.assurance == "exact":
        verdict = with_reward(case, _plain(case, result.reward)).verdict
        assert verdict == "aligned", f"{result.reward} is {verdict}"


def _tunable(case: Case) -> tuple[str, tuple[float, float]]:
    """Return a formula with the weight `c`, and a range for it."""
    if weight := case.problem.parameters.get("c"):
        return case.problem.reward, (-weight if case.seed % 2 else weight / 4, weight)
    return f"{case.problem.reward} - c * cost", (0.0, 0.1)


def _assert_pays_like(case: Case, printed: str, template: str, span: tuple[float, float]) -> None:
    """The template is linear in `c`, so least squares finds the weight that was chosen."""
    base, paid = _pay(case, template, 0.0), _pay(case, _plain(case, printed))
    slope = _pay(case, template, 1.0) - base
    weight = np.clip(slope @ (paid - base) / (slope @ slope or 1), *span)
    assert np.allclose(paid, base + weight * slope), f"{printed} is not {template}"


def _pay(case: Case, reward: str, weight: float | None = None) -> np.ndarray:
    """Pay the same random steps under any reward."""
    parameters: dict[str, Any] = {} if weight is None else {"c": weight}
    problem = replace(case.problem, reward=reward, parameters=parameters, time_limit="deadline")
    rules, rng, paid = Rules(case.world, problem, True), Random(case.seed), []
    while len(paid) < _STEPS:
        situation = rules.start(rng.choice(list(case.world.first_states())))
        for t in range(1, case.world.limit + 1):
            step = rng.choice(rules.steps(situation, rng.choice([0, *case.world.actions]), t))
            paid.append(step.reward)
            if step.is_last:
                break
            situation = step.after
    return np.array(paid)


def _plain(case: Case, formula: str) -> str:
    for name, spelling in INFOS[case.style.info].names.items():
        formula = formula.replace(spelling, name)
    return formula
