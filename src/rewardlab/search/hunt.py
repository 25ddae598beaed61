"""Audits a reward by a search for policies that exploit it. It proves nothing of the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rewardlab.analysis.audit import AuditRequest, coverage_of
from rewardlab.analysis.explain.findings import Contrast, findings_of
from rewardlab.analysis.explain.wording import figure
from rewardlab.analysis.levels import DEFAULT_LEVELS
from rewardlab.analysis.result_parts import Finding, PolicyScore, Repair
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.random_streams import keeping_global_generators
from rewardlab.search import behaviour
from rewardlab.search.candidates import ON_THE_REWARD, plain_candidates, trained_candidates
from rewardlab.search.evidence import Pair, Pool, Scored
from rewardlab.search.mends import mends
from rewardlab.search.records import Candidate
from rewardlab.study.results.means import mean_interval

# The steps of each agent in a round. A compiled task gets more, as its steps cost less.
_ROUNDS, _COMPILED = (15_000, 45_000, 120_000, 270_000), 2
_FOR_MENDS = ("t", "terminated", "success", "failure", "carrying", "distance", "energy")
_INTENT_FACTOR = 20  # times the intent's weight at which both policies of a pair are paid alike
_SETTLED = 0.85  # the ratio between two rounds' gaps that counts as no change


@dataclass(frozen=True)
class Hunt:
    """Audits a reward by searching for exploits. It is used where a task has no model."""

    given: Sequence[Candidate] = ()  # the user's own policies, and a study's agents
    trains: bool = True

    def __call__(self, request: AuditRequest, reason: str) -> Audit:
        task, spec = request.task, request.spec
        about: dict[str, Any] = {"coverage": coverage_of(request, task, "search"), "notes": []}
        about["notes"] += (
            [f"The audit is a search and is not exact, because {reason}."] if reason else []
        )
        if request.options.scan or request.other_reward:
            about["unfinished"] = [
                "The scan or comparison was left out, as it needs an exact audit."
            ]
        if lost := _lost_levels(request):
            return Audit(verdict="unsolvable", message=lost, **about)
        if spec.objective.is_endless:
            message = (
                "a search needs a discount or a deadline; give a gamma below 1, or `--time-limit "
                "deadline`"
            )
            return Audit(verdict="undecided", message=message, **about)
        facts = spec.formula.facts | request.intent.facts | {*_FOR_MENDS}.intersection(task.facts)
        facts = facts.union(*(each.formula.facts for each in request.constraints))
        pool = Pool(task, request.intent, facts, request.constraints)
        pool.add([*plain_candidates(task), *self.given])
        with keeping_global_generators():
            pair = self._search(request, pool, spec, len(_ROUNDS))
            about["candidates"] = [_score(each) for each in pool.ranked(spec)]
            if pair is None:
                return Audit(
                    verdict="undecided", **self._nothing_found(pool, spec, reason), **about
                )
            found = _explained(request, pair)
            if request.options.repair:
                found["repairs"] = self._repairs(request, pool, pair, about["notes"])
        return Audit(verdict="suspect", **found, **about)

    def _search(
        self, request: AuditRequest, pool: Pool, spec: RewardSpec, rounds: int
    ) -> Pair | None:
        """Train agents for longer in each round, and return the evidence of an exploit, if any.

        Short training can mislead, so the rounds go on until more training no longer closes the
        gap.
        """
        factor = request.options.effort * (_COMPILED if pool.task.compiled else 1)
        pair = None if self.trains else pool.evidence(spec)
        for number, length in enumerate(_ROUNDS[:rounds] if self.trains else ()):
            intent_weight = 0.0
            if pair and not pair.exploit.broken:
                intent_weight = _INTENT_FACTOR * pair.extra_pay / pair.lost_intent
            steps = int(factor * length)
            pool.add(
                trained_candidates(
                    pool.task, spec, pool.intent, steps, number, intent_weight, pool.constraints
                )
            )
            earlier, pair = pair, pool.evidence(spec)
            if (
                earlier
                and pair
                and pair.extra_pay > _SETTLED * earlier.extra_pay
                and (pair.exploit.broken or earlier.lost_intent > _SETTLED * pair.lost_intent)
            ):
                break
        return pair

    def _repairs(
        self, request: AuditRequest, pool: Pool, pair: Pair, notes: list[str]
    ) -> list[Repair]:
        found = list(mends(pool, request.spec, pair))
        while found and self._search(request, pool, found[0][1], rounds=2):
            del found[0]
        if found:
            notes.append("A shorter search found no exploit of the first mend.")
        return [repair for repair, _ in found]

    def _nothing_found(self, pool: Pool, spec: RewardSpec, reason: str) -> dict[str, Any]:
        ranked = pool.ranked(spec)
        best = figure(ranked[0].intent.mean())
        tried = "PPO on the reward and on the intent" if self.trains else "the trained agents"
        message = (
            f"a search of {len(ranked)} policies (constant, random and {tried}) found no exploit, "
            "which does not prove the reward aligned. The best-paid policy gets an intent of "
            f"{best}"
        )
        learnt = next(
            (each for each in ranked if each.candidate.name.startswith(ON_THE_REWARD)), None
        )
        findings = []
        if (
            learnt
            and (better := pool.better_than(learnt, ranked))
            and better.paid.mean() > learnt.paid.mean()
        ):
            trap = (
                "PPO trained on the reward settled for an intent of "
                f"{figure(learnt.intent.mean())}, although a policy with an intent of "
                f"{figure(better.intent.mean())} is paid more"
            )
            message, findings = (
                f"{message}. There is a trap: {trap}",
                [Finding(kind="trap", message=trap)],
            )
        if not pool.large_loss(ranked):
            message += ", as does every other policy"
            episode = behaviour.typical_episode(pool.task, ranked[0], pool.intent, draw=False)
            alone = Contrast(episode, episode, spec, pool.intent, behaviour.WHO)
            if not pool.task.layout.continuous and (loop := findings_of(alone).get("loop")):
                message, findings = f"{message}. But {loop}", [Finding(kind="loop", message=loop)]
        more = "Raise --effort" if self.trains else "Run `rewardlab audit` on this reward"
        why = f". The audit is not exact, because {reason}" if reason else ""
        return {
            "message": f"{message}{why}. {more}, or add a policy of your own with --policy",
            "findings": findings,
        }


def _lost_levels(request: AuditRequest) -> str | None:
    task, seeds = request.task, request.options.level_seeds
    seeds = seeds or range(DEFAULT_LEVELS if task.varies_by_level else 1)
    if request.intent.text.strip().lower() != "success" or not (
        lost := [*filter(task.is_lost, seeds)]
    ):
        return None
    named = ", ".join(map(str, lost[:10])) + (", ..." if len(lost) > 10 else "")
    where = (
        f" on {len(lost)} of {len(seeds)} sampled levels ({named})" if task.varies_by_level else ""
    )
    return f"no path leads to the goal{where}, so the task is at fault and not the reward"


def _score(scored: Scored) -> PolicyScore:
    return PolicyScore(
        name=scored.candidate.name,
        paid=float(scored.paid.mean()),
        paid_interval=mean_interval(scored.paid),
        intent=float(scored.intent.mean()),
        intent_interval=mean_interval(scored.intent),
    )


def _explained(request: AuditRequest, pair: Pair) -> dict[str, Any]:
    task, spec, intent = request.task, request.spec, request.intent
    episodes = [
        behaviour.typical_episode(task, each, intent, bool(request.options.gif)) for each in pair
    ]
    witness, intended = (behaviour.shown(each, spec, intent) for each in episodes)
    contrast = Contrast(
        episodes[0], episodes[1], spec, intent, behaviour.WHO, True, episodes[1].succeeds
    )
    found = [
        (
            "violates",
            f"{behaviour.WHO} violates {name}, with a mean of {figure(mean)} in an episode",
        )
        for name, mean in pair.exploit.broken.items()
    ]
    findings = [
        Finding(kind=kind, message=message, witness=witness, intended=intended)
        for kind, message in found or behaviour.findings(contrast, witness).items()
    ]
    bad, good = map(_score, pair)
    message = (
        f"{findings[0].message} (intent {figure(bad.intent)} and return {figure(bad.paid)}; "
        f"another policy gets intent {figure(good.intent)} and return {figure(good.paid)})"
    )
    shown = {"witness": witness, "intended": intended, "evidence": [bad, good]}
    return {"message": message, "findings": findings, **shown}
