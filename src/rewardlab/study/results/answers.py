"""Words a ranking of designs as an answer."""

import math
from collections.abc import Sequence

from rewardlab.study.results.rankings import PairwiseTest, Ranking
from rewardlab.study.results.statistics import CONFIDENCE, Estimate

_MOST_NAMED = 6


def number(value: float) -> str:
    if value == math.inf:
        return "∞"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value + 0.0:.3g}"


def with_interval(score: Estimate, brief: bool = False) -> str:
    if score.interval is None or {*map(number, score.interval)} == {number(score.value)}:
        return number(score.value)
    named = "" if brief else f"{CONFIDENCE:.0%} interval "
    return f"{number(score.value)} ({named}{' to '.join(map(number, score.interval))})"


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{listed(names[:1])} and {len(names) - 1} others"
    shown = [f"“{name}”" for name in names]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _sureness(comparison: PairwiseTest) -> str:
    chance = with_interval(comparison.improvement, brief=True)
    return (
        f"A seed of {listed([comparison.first])} beats one of {listed([comparison.second])} with "
        f"probability {chance}; corrected p = {comparison.corrected_p:.2g}."
    )


def answer(ranking: Ranking, what: str) -> str:
    """Say which group did best on `what`, such as "the intent", and how sure that is."""
    if not ranking.scores:
        return "No design is best, as each breaks a constraint."
    leader, scores = ranking.leader, ranking.scores
    if len(scores) == 1:
        return f"On {what}, {listed([leader])} scores {with_interval(scores[leader])}."
    if best := ranking.best:
        closest = max((c for c in ranking.comparisons if c.first == best), key=lambda c: c.p)
        return (
            f"{listed([best])} did best on {what}, with {with_interval(scores[best])}. "
            + _sureness(closest)
        )
    highest = f"The highest score on {what} is {with_interval(scores[leader])}"
    equals = [name for name, score in scores.items() if score.value == scores[leader].value]
    highest += f", for {listed(equals)}."
    if shown := ranking.differences:
        worse = list(dict.fromkeys(each.second for each in shown))
        unbeaten, wins = ranking.unbeaten, {(each.first, each.second) for each in shown}
        if wins >= {(first, second) for first in unbeaten for second in worse}:
            return (
                f"{listed(unbeaten)} did best on {what}, and the data do not decide between them. "
                f"Each beat {listed(worse)}. {highest} "
                + _sureness(max(shown, key=lambda each: (each.first in unbeaten, each.p)))
            )
        return (
            f"On {what}, the data do not decide which is best. {listed(worse)} did worse than "
            f"another, which leaves {listed(unbeaten)}. {highest} "
            + _sureness(min(shown, key=lambda each: each.p))
        )
    if ranking.has_too_few_seeds:
        reason = (
            f"there are too few seeds. This many comparisons need at least "
            f"{ranking.seeds_needed}, not {ranking.seeds}"
        )
    else:
        reason = "none is larger than chance could give"
    return f"{highest} No difference is confirmed, as {reason}."


def answers(main: tuple[Ranking, str], further: tuple[Ranking, str]) -> list[str]:
    """Word the main ranking, and the further one if it shows another difference."""
    known, new = (
        {(each.first, each.second) for each in ranking.differences}
        for ranking, _ in (main, further)
    )
    return [answer(*main), answer(*further)] if new - known else [answer(*main)]
