"""The means of whole episodes, each with its interval over the episodes."""

from typing import Any

import numpy as np
import scipy

from rewardlab.learn.episodes import NUM_MEASURES, Problem
from rewardlab.study.results.statistics import CONFIDENCE, share


def means_of(totals: np.ndarray, problem: Problem) -> dict[str, Any]:
    """Summarise totals [measure or term, episode] as JSON data."""
    length, successes, intent, paid = totals[:NUM_MEASURES]
    columns = {"length": length, "intent": intent, "return": paid}
    means = {name: float(column.mean()) for name, column in columns.items()}
    intervals = {name: mean_interval(column) for name, column in columns.items()}
    if problem.task.has_goal:
        means["success"], interval = share(int((successes > 0).sum()), len(length))
        intervals["success"] = list(interval or ())
        if np.array_equal(intent, successes > 0):
            intervals["intent"] = intervals["success"]
    terms: dict[str, float] = {}
    for term, row in zip(problem.reward.terms, totals[problem.term_rows], strict=True):
        terms[term.name] = terms.get(term.name, 0.0) + float(row.mean())
    rows = zip(problem.metrics, totals[problem.term_rows.stop :], strict=True)
    metrics = {
        name: {"mean": float(row.mean()), "interval": mean_interval(row)} for name, row in rows
    }
    return (
        means | {"terms": terms, "intervals": intervals} | ({"metrics": metrics} if metrics else {})
    )


def mean_interval(values: np.ndarray) -> list[float] | None:
    """Return Student's interval for the mean."""
    if len(values) < 2:
        return None
    reach = scipy.special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1)
    return [float(values.mean() + side * reach / len(values) ** 0.5) for side in (-1, 1)]
