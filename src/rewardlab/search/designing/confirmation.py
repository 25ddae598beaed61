"""Confirms the best finalist on fresh seeds, and decides between it and the baseline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rewardlab.core.usercode import Sources, using
from rewardlab.search.designing.designer import REJECTED, Designer
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.result import Confirmation, Design, Scores, Tried, unseen_facts
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import rank_groups
from rewardlab.study.results.summary import Summary

FRESH_SEEDS = 10
_MOST_CONFIRMED = 2  # rewards; the second only if the confirmation finds a fault in the first
DESIGNED, BASELINE = "designed", "baseline"


def conclusion(
    designer: Designer,
    finalists: list[Recipe],
    confirm: Callable[[Recipe], tuple[Summary, Path | None]],
    sources: Sources,
) -> Design:
    baseline, notes, results, file = designer.baseline, [], None, None
    for recipe in list(dict.fromkeys(finalists))[:_MOST_CONFIRMED]:
        with using(sources):
            if not designer.passes_in_full(recipe):
                notes.append(f"The full audit rejected {recipe}.")
                continue
        results, file = confirm(recipe)
        if (audit := results.outcomes[0].audit).verdict not in REJECTED:
            break
        notes.append(f"{recipe} is {audit.verdict}: {audit.message}.")
    else:
        recipe = baseline
        if designer.baseline_audit.verdict not in REJECTED:
            results, file = confirm(baseline)
        else:
            results = None
    assert designer.trials
    about: dict[str, Any] = {
        "baseline": str(baseline),
        "notes": notes,
        "steps_searched": designer.trials.spent,
    }
    about["candidates"] = [
        Tried(reward=text, intent=each.intent, seeds=each.seeds, steps=each.steps)
        for text, each in designer.trials.results.items()
    ]
    if results is None or results.outcomes[0].audit.verdict in REJECTED:
        message = "No candidate passed the audit, and neither did the intent itself as a reward. "
        message += f"`rewardlab audit` on {baseline} shows why, and tries other mends."
        return Design(reward=None, verdict="misaligned", message=message, **about)
    challenger, plain = results.outcomes[0], results.outcomes[-1]
    wins, message = _comparison(challenger, plain)
    chosen, recipe = (challenger, recipe) if wins else (plain, baseline)
    if wins and designer.untested:
        notes.append(
            "The budget ran out before the reward was tried without "
            f"{' or '.join(designer.untested)}."
        )
    notes += [
        f"The trained agents still break {name}, with a mean of {mean:.3g}."
        for name, mean in chosen.broken.items()
    ]
    if chosen.seeds_solved is not None and 2 * chosen.seeds_solved < FRESH_SEEDS:
        notes.append("Most seeds did not solve the task; try more --steps, or a larger --budget.")
    lasting = "same-optimum" if recipe.lasting == str(baseline) else "search"
    scores = Scores.of(chosen).model_dump()
    return Design(
        reward=str(recipe),
        verdict=chosen.audit.verdict,
        message=message,
        beats_baseline=wins,
        assurance="exact" if chosen.audit.verdict == "aligned" else lasting,
        audit=chosen.audit.message,
        unseen=unseen_facts(
            designer.parsed(str(recipe)), designer.parsed(str(baseline)), designer.task
        ),
        confirmation=Confirmation(
            seeds=FRESH_SEEDS, steps=chosen.run.steps, baseline=Scores.of(plain), **scores
        ),
        study=file,
        report=results.report,
        **about,
    )


def _comparison(challenger: Outcome, plain: Outcome) -> tuple[bool, str]:
    """Say whether the confirmation shows the challenger to be better, by the report's own tests."""
    kept = "so use the intent itself as the reward."
    if challenger is plain:
        return False, f"The search found nothing better than the baseline, {kept}"
    if plain.audit.verdict in REJECTED:
        return (
            True,
            (
                f"The intent itself would be {plain.audit.verdict} as a reward, and this reward is "
                "not."
            ),
        )
    if challenger.broken and not plain.broken:
        return False, f"The best candidate's agents break a constraint, {kept}"
    if plain.broken and not challenger.broken:
        return True, (
            "Agents trained on this reward keep the constraints, and those trained on the "
            "baseline do not."
        )
    both = (challenger, plain)
    measures = [{each.label: [np.array(each.final("intent"))] for each in both}]
    measures.append({each.label: [np.array(each.areas)] for each in both})
    final, area = (each.best for each in rank_groups(measures))
    if final == DESIGNED:
        return True, "This reward reaches more of the intent than the baseline does."
    if area == DESIGNED and final != BASELINE:
        return True, (
            "Agents learn faster on this reward than on the baseline. The data do not decide "
            "which ends higher."
        )
    return (
        False,
        f"On fresh seeds {challenger.run.reward.formula} did not beat the baseline, {kept}",
    )
