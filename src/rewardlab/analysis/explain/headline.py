"""Words the first line of an audit."""

from rewardlab.analysis.explain.explanation import Explanation, intents_own_failure
from rewardlab.analysis.explain.wording import figure, share
from rewardlab.analysis.judge import Judgement
from rewardlab.analysis.result_parts import Coverage, Levels, Verdict


def headline(judgement: Judgement, explanation: Explanation | None, coverage: Coverage) -> str:
    line = _verdict(judgement, explanation, coverage)
    if levels := _sampled(coverage.levels, judgement.verdict):
        ends_in_advice = judgement.verdict in ("unsolvable", "undecided")
        line += f" ({levels})" if ends_in_advice else f" {levels}"
    success = judgement.ideal.success
    if success and success.is_given_up and judgement.verdict != "unsolvable":
        line += (
            f"; but the intent's own best policy {intents_own_failure(judgement)}, although the "
            f"task can be won (success {share(success.intended)}, possible "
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


def _sampled(levels: Levels | None, verdict: Verdict) -> str:
    """Say which levels the verdict covers, so that a sample cannot pass for the whole task."""
    if levels is None or len(levels.seeds) == 1:
        return f"on level {levels.worst}" if levels else ""
    count = len(levels.seeds)
    if verdict == "aligned":
        return f"on all {count} sampled levels"
    alike = round(getattr(levels, verdict) * count)
    return f"on level {levels.worst}; {alike} of {count} sampled levels are {verdict}"
