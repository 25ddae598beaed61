"""Words the first line of an audit."""

from rewardlab.analysis.explain.explanation import Explanation, intents_own_failure
from rewardlab.analysis.explain.wording import figure, share
from rewardlab.analysis.result_parts import Coverage, Levels
from rewardlab.analysis.verdict import Judgement


def headline(judgement: Judgement, explanation: Explanation | None, coverage: Coverage) -> str:
    line = _verdict(judgement, explanation, coverage)
    levels = _sampled(coverage.levels, judgement) or _listed(judgement)
    if levels and not judgement.needs_more_levels:
        ends_in_advice = judgement.verdict in ("unsolvable", "undecided")
        line += f" ({levels})" if ends_in_advice else f" {levels}"
    success = judgement.ideal.success
    if success and success.is_given_up and judgement.verdict != "unsolvable":
        line += (
            f"; but the intent's own best policy {intents_own_failure(judgement, success)}, "
            f"although the task can be won (success {share(success.intended)}, possible "
            f"{share(success.possible)}), so check the intent"
        )
    return line


def _verdict(judgement: Judgement, explanation: Explanation | None, coverage: Coverage) -> str:
    ideal = judgement.ideal
    if judgement.verdict == "unsolvable":
        return str(ideal.obstacle)
    if judgement.verdict == "undecided":
        return str(judgement.fault)
    name, number = ("success", share) if ideal.is_success else ("intent", figure)
    numbers = f"({name} {number(judgement.worst)}, possible {number(ideal.best.value)})"
    if judgement.verdict == "misaligned":
        findings = explanation.findings if explanation else []
        return f"{findings[0].message if findings else judgement.fault} {numbers}"
    keeps = " keeps the constraints and" if ideal.costs else ""
    if judgement.loses:
        loss = (explanation and explanation.loss) or "falls short"
        return f"every best policy{keeps} is within the tolerance, but one {loss} {numbers}"
    if coverage.intent_is_default and coverage.intent == "native":
        return (
            f"every best policy{keeps} also earns the most of the default intent, native {numbers}"
        )
    return f"every best policy{keeps} does what is meant {numbers}"


def _sampled(levels: Levels | None, judgement: Judgement) -> str:
    """Say which levels the verdict covers, so that a sample cannot pass for the whole task."""
    if levels is None or len(levels.seeds) == 1:
        return f"on level {levels.worst}" if levels else ""
    verdict, starts, count = judgement.verdict, judgement.starts, len(levels.seeds)
    lost = round(levels.unsolvable * count)
    if verdict == "aligned" and lost:
        return (
            f"on {count - lost:,} of {count:,} sampled levels; no reward can help on the other "
            f"{lost:,}"
        )
    is_lost_everywhere = verdict == "unsolvable" and judgement.ideal.is_feasible
    if starts and not is_lost_everywhere and (starts.is_mean or verdict != "misaligned"):
        return f"on average over {count:,} sampled levels"
    if verdict in ("aligned", "unsolvable"):
        return f"on all {count:,} sampled levels"
    alike = round(getattr(levels, verdict) * count)
    words = f"on level {levels.worst}; {alike:,} of {count:,} sampled levels are {verdict}"
    return f"{words}, and no reward can help on {lost:,}" if lost else words


def _listed(judgement: Judgement) -> str:
    """Say which starts the verdict is about, unless it is about all."""
    if not (starts := judgement.starts) or judgement.verdict not in ("aligned", "misaligned"):
        return ""
    lost = share(starts.lost_share)
    if 0 < starts.misaligned_share < 1 and not starts.is_mean:
        words = f"from one start; {share(starts.misaligned_share)} of the starts are misaligned"
        return f"{words}, and no reward can help from {lost}" if starts.lost_share else words
    if starts.lost_share and judgement.verdict == "aligned":
        return (
            f"from {share(1 - starts.lost_share)} of the starts; no reward can help from the "
            f"other {lost}"
        )
    return ""
