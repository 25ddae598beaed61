"""Words a search's answer. Each answer is returned as fields of an `Audit`."""

from typing import Any

import numpy as np

from rewardlab.analysis.audit import AuditRequest
from rewardlab.analysis.explain.findings import Contrast, findings_of
from rewardlab.analysis.explain.wording import figure
from rewardlab.analysis.result_parts import Finding, PolicyScore
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.search import behaviour
from rewardlab.search.evidence import Pair, Pool, Scored
from rewardlab.search.returns import is_cut_short, lengths
from rewardlab.study.results.means import mean_interval
from rewardlab.study.results.statistics import share


def policy_score(score: Scored) -> PolicyScore:
    is_rate = score.intent.any() and np.isin(score.intent, (0, 1)).all()
    rate = share(int(score.intent.sum()), len(score.intent)).interval if is_rate else None
    return PolicyScore(
        name=score.candidate.name,
        paid=float(score.paid.mean()),
        paid_interval=mean_interval(score.paid),
        intent=float(score.intent.mean()),
        intent_interval=list(rate) if rate else mean_interval(score.intent),
    )


def notes_on_returns(pool: Pool, ranked: list[Scored]) -> list[str]:
    notes = []
    if any(score.is_played_on for score in ranked):
        notes.append(
            "For the policies' returns, episodes that reached the limit were played on to "
            f"{pool.task.time_unit} {pool.horizon:,}."
        )
    if any((score.paid < score.returns.earned).any() for score in ranked):
        notes.append("The policies' returns assume that costs go on after a truncated episode.")
    return notes


def suspect(request: AuditRequest, pair: Pair) -> dict[str, Any]:
    task, spec, intent = request.task, request.spec, request.intent
    draw = bool(request.options.gif)
    episodes = [behaviour.typical_episode(task, score, intent, draw) for score in pair]
    witness, intended = (behaviour.shown(episode, spec, intent) for episode in episodes)
    contrast = Contrast(
        episodes[0], episodes[1], spec, intent, behaviour.WHO, True, episodes[1].succeeds
    )
    violations = [
        (
            "violates",
            f"{behaviour.WHO} violates {name}, with a mean of {figure(mean)} in an episode",
        )
        for name, mean in pair.exploit.broken.items()
    ]
    findings = [
        Finding(kind=kind, message=message, witness=witness, intended=intended)
        for kind, message in violations or behaviour.findings(contrast, witness, pair).items()
    ]
    return {
        "verdict": "suspect",
        "message": f"{findings[0].message} ({_compared(pair)})",
        "findings": findings,
        "witness": witness,
        "intended": intended,
        "evidence": [policy_score(score) for score in pair],
    }


def _compared(pair: Pair) -> str:
    return "; ".join(
        f"“{score.candidate.name}” gets intent {figure(score.intent.mean())} and return "
        f"{figure(score.paid.mean())}"
        for score in pair
    )


def too_little_training(
    pool: Pool, spec: RewardSpec, pair: Pair, is_in_study: bool
) -> dict[str, Any]:
    fault = "breaks a constraint" if pair.exploit.broken else "does badly"
    sentences = [
        f"too little training to tell: {behaviour.WHO} {fault}, but a better-trained rival may yet "
        f"be paid more ({_compared(pair)})",
        *_on_truncation(spec, pool.ranked(spec)),
        "Train for longer, or run `rewardlab audit` on this reward"
        if is_in_study
        else "Raise --effort, or add a better policy of your own with --policy",
    ]
    evidence = [policy_score(score) for score in pair]
    return {"verdict": "undecided", "message": ". ".join(sentences), "evidence": evidence}


def nothing_found(
    pool: Pool,
    spec: RewardSpec,
    trap: tuple[Scored, Scored] | None,
    reason: str,
    is_in_study: bool,
) -> dict[str, Any]:
    best, *_ = ranked = pool.ranked(spec)
    tried = "the trained agents" if is_in_study else "PPO on the reward and on the intent"
    is_alike = not pool.large_loss(ranked)
    sentences = [
        f"a search of {len(ranked)} policies (constant, random and {tried}) found no exploit, "
        "which does not prove the reward aligned",
        f"Every one of them gets an intent of {figure(best.intent.mean())}"
        if is_alike
        else f"The best-paid is “{best.candidate.name}”, with an intent of "
        f"{figure(best.intent.mean())}",
    ]
    findings = []
    if trap:
        settled, possible = (figure(score.intent.mean()) for score in trap)
        message = (
            f"PPO trained on the reward settled for an intent of {settled}, although a policy "
            f"with an intent of {possible} is paid more"
        )
        findings.append(Finding(kind="trap", message=message))
        sentences.append(f"There is a trap: {message}")
    elif is_alike and not pool.task.layout.continuous:
        episode = behaviour.typical_episode(pool.task, best, pool.intent, draw=False)
        alone = Contrast(episode, episode, spec, pool.intent, behaviour.WHO)
        if loop := findings_of(alone).get("loop"):
            findings.append(Finding(kind="loop", message=loop))
            sentences.append(f"But {loop}")
    why_not_exact = [f"The audit is not exact, because {reason}"] if reason else []
    sentences += _on_truncation(spec, ranked) or why_not_exact  # which a note gives in any case
    more = "Run `rewardlab audit` on this reward" if is_in_study else "Raise --effort"
    sentences.append(f"{more}, or add a policy of your own with --policy")
    return {"verdict": "undecided", "message": ". ".join(sentences), "findings": findings}


def _on_truncation(spec: RewardSpec, ranked: list[Scored]) -> list[str]:
    """Say what training makes of a truncation before the limit, which is often a failure."""
    times = [time for s in ranked for time in lengths(s.episodes)[is_cut_short(s.episodes)]]
    if not times or spec.objective.rule == "deadline":
        return []
    return [
        f"The environment reports `truncated` as early as step {min(times):,.0f}, and training "
        "values such an episode as if it went on",
        "If that is a failure, report it as `terminated`, or give `--time-limit deadline`",
    ]
