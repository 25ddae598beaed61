"""Confirms the best finalist on fresh seeds, and decides between it and the baseline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rewardlab.analysis.results import Audit
from rewardlab.core.usercode import Sources, using
from rewardlab.search.designing.designer import REJECTED, Designer
from rewardlab.search.designing.recipes import Recipe
from rewardlab.search.designing.result import (
    Assurance,
    Confirmation,
    Design,
    Scores,
    Tried,
    unseen_facts,
)
from rewardlab.study.results.outcomes import Outcome
from rewardlab.study.results.rankings import rank_groups
from rewardlab.study.results.summary import Summary

FRESH_SEEDS = 10
_MOST_CONFIRMED = 2  # rewards; the second only if the confirmation finds a fault in the first
DESIGNED, BASELINE = "designed", "baseline"
_USE_THE_BASELINE = "so use the intent itself as the reward."


def conclusion(
    designer: Designer,
    finalists: list[Recipe],
    confirm: Callable[[Recipe], tuple[Summary, Path | None]],
    sources: Sources,
) -> Design:
    baseline, notes = designer.baseline, []
    results, file = None, None

    def full_audit(recipe: Recipe) -> Audit:
        with using(sources):
            return designer.full_audit(recipe)

    # The baseline is the last resort.
    for recipe in dict.fromkeys([*[*dict.fromkeys(finalists)][:_MOST_CONFIRMED], baseline]):
        if (audit := full_audit(recipe)).verdict not in REJECTED:
            results, file = confirm(recipe)
            if (audit := results.outcomes[0].audit).verdict not in REJECTED:
                break
        notes.append(f"The reward {recipe} was rejected as {audit.verdict}: {audit.message}.")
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
    if results is None:
        message = "The audit rejected the intent itself as a reward, and the search found no other "
        message += "that passes. Run `rewardlab audit` on the intent to see why, and to get mends."
        return Design(reward=None, verdict="misaligned", message=message, **about)
    challenger, plain = results.outcomes[0], results.outcomes[-1]
    faults = (audit.verdict for audit in (plain.audit, full_audit(baseline)))
    if challenger is plain:
        wins, message = False, _why_the_baseline(designer, finalists)
    elif fault := next((verdict for verdict in faults if verdict in REJECTED), None):
        wins = True
        message = f"As a reward, the intent itself is {fault}. No audit rejected this reward."
    else:
        wins, message = _comparison(challenger, plain)
    chosen, recipe = (challenger, recipe) if wins else (plain, baseline)
    if wins and recipe == finalists[0] and designer.untested:
        notes.append(
            "The budget ran out before the reward was tried without "
            f"{' or '.join(designer.untested)}."
        )
    notes += [
        f"The trained agents still break {name}, with a mean of {mean:.3g}."
        for name, mean in chosen.broken.items()
    ]
    if chosen.audit.evidence and chosen.audit.verdict == "undecided":
        notes.append(f"The search for exploits left a doubt: {chosen.audit.message}.")
    if chosen.seeds_solved is not None and 2 * chosen.seeds_solved < FRESH_SEEDS:
        budget = ", or a larger --budget" if designer.trials.results else ""
        notes.append(f"Most seeds did not solve the task; try more --steps{budget}.")
    if designer.is_tuning and not finalists:
        notes.append("`rewardlab audit --scan` finds the weights at which your formula is aligned.")
    audit, assurance = _assurance(recipe, baseline, chosen.audit, full_audit(recipe))
    scores = Scores.of(chosen).model_dump()
    return Design(
        reward=str(recipe),
        verdict=audit.verdict,
        message=message,
        beats_baseline=wins,
        assurance=assurance,
        audit=audit.message,
        unseen=unseen_facts(
            designer.parsed(recipe), designer.parsed(baseline), designer.survey.unobserved
        ),
        confirmation=Confirmation(
            seeds=FRESH_SEEDS, steps=chosen.run.steps, baseline=Scores.of(plain), **scores
        ),
        study=file,
        report=results.report,
        **about,
    )


def _assurance(
    recipe: Recipe, baseline: Recipe, confirmed: Audit, full: Audit
) -> tuple[Audit, Assurance]:
    """Return the audit that shows most, and how much that is. `full` is of the lasting terms."""
    if full.verdict == "aligned" and recipe == recipe.lasting:
        return full, "exact"
    if confirmed.verdict == "aligned":
        return confirmed, "exact"
    if full.verdict == "aligned":
        message = f"at the end of training it has the best policies of {recipe.lasting}, "
        return full.model_copy(update={"message": f"{message}for which {full.message}"}), "exact"
    if recipe.lasting == baseline:
        return confirmed, "same-optimum"
    return full, "search" if full.coverage and full.coverage.method == "search" else "none"


def _why_the_baseline(designer: Designer, finalists: list[Recipe]) -> str:
    assert designer.trials
    if not designer.trials.results:
        return f"No candidate passed the audit, {_USE_THE_BASELINE}"
    if finalists[:1] == [designer.baseline]:
        return f"The search found nothing better than the baseline, {_USE_THE_BASELINE}"
    return f"The search's best candidates did not pass the audit, {_USE_THE_BASELINE}"


def _comparison(challenger: Outcome, plain: Outcome) -> tuple[bool, str]:
    """Say whether the confirmation shows the challenger to be better, by the report's own tests."""
    if challenger.broken and not plain.broken:
        return False, f"The best candidate's agents break a constraint, {_USE_THE_BASELINE}"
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
    reward = challenger.run.reward.formula
    return False, f"The tests do not confirm that {reward} beats the baseline, {_USE_THE_BASELINE}"
