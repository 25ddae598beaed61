"""Audits a reward by a search for policies that exploit it. It proves nothing of the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardlab.analysis.audit import AuditRequest, coverage_of
from rewardlab.analysis.levels import DEFAULT_LEVELS
from rewardlab.analysis.result_parts import Repair
from rewardlab.analysis.results import Audit
from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.core.generators import keeping_global_generators
from rewardlab.rewards.tree import Fact
from rewardlab.search import answers, blame
from rewardlab.search.candidates import plain_candidates, trained_round
from rewardlab.search.evidence import Pair, Pool
from rewardlab.search.mends import mends
from rewardlab.search.records import Candidate
from rewardlab.search.returns import horizon_of
from rewardlab.search.splicing import Spliced, late_finisher

# The steps of each agent in a round. A compiled task gets more, as its steps cost less.
_ROUNDS, _COMPILED = (15_000, 45_000, 120_000, 270_000), 2
_ROUNDS_FOR_A_MEND = 2
_ALWAYS_RECORDED = (  # for the mends, and to tell a time limit from another truncation
    *("t", "terminated", "success", "failure", "carrying", "distance", "energy"),
    "max_steps",
)


class _Result(NamedTuple):
    pair: Pair | None  # an apparent exploit
    is_conclusive: bool  # whether it counts against the reward
    rounds: list[blame.Round]


@dataclass(frozen=True)
class Hunt:
    """Audits a reward by searching for exploits. It is used where a task has no model."""

    given: Sequence[Candidate] = ()  # the user's own policies, and a study's agents
    # A study's search trains only to test an apparent exploit, and no agent for longer than this.
    study_steps: int | None = None
    plain: Sequence[Candidate] = ()  # the task's `plain_candidates`, if several searches share them

    def __call__(self, request: AuditRequest, reason: str) -> Audit:
        task, spec = request.task, request.spec
        notes = [f"The audit is a search and is not exact, because {reason}."] if reason else []
        about: dict[str, Any] = {"coverage": coverage_of(request, task, "search"), "notes": notes}
        if request.options.scan or request.other_reward:
            about["unfinished"] = [
                "The scan or comparison was left out, as it needs an exact audit."
            ]
        if unsolvable := _check_levels(request, notes):
            return Audit(verdict="unsolvable", message=unsolvable, **about)
        if spec.objective.is_endless:
            message = (
                "a search needs a discount or a deadline; give a gamma below 1, or `--time-limit "
                "deadline`"
            )
            return Audit(verdict="undecided", message=message, **about)
        facts = {*_ALWAYS_RECORDED}.intersection(task.facts) | spec.formula.facts
        facts = facts.union(request.intent.facts, *(c.formula.facts for c in request.constraints))
        horizon = horizon_of(spec.objective, task)
        plain = self.plain or list(plain_candidates(task))
        pool = Pool(task, request.intent, facts, horizon, request.constraints, plain)
        pool.add(self.given)
        with keeping_global_generators():
            pair, is_conclusive, rounds = self._search(pool, spec, self._schedule(request))
            ranked, is_in_study = pool.ranked(spec), self.study_steps is not None
            about["candidates"] = [answers.policy_score(score) for score in ranked]
            notes += answers.notes_on_returns(pool, ranked)
            if pair is None:
                trap = blame.trap_in(pool, spec, rounds)
                answer = answers.nothing_found(pool, spec, trap, reason, is_in_study)
            elif not is_conclusive:
                answer = answers.too_little_training(pool, spec, pair, is_in_study)
            else:
                answer = answers.suspect(request, pair)
                if request.options.repair:
                    answer["repairs"] = self._repairs(request, pool, pair, notes)
        return Audit(**answer, **about)

    def _schedule(self, request: AuditRequest) -> list[int]:
        """Return the steps of each agent, by round."""
        if self.study_steps is None:
            factor = request.options.effort * (_COMPILED if request.task.compiled else 1)
            return [int(factor * steps) for steps in _ROUNDS]
        most = min(self.study_steps, _ROUNDS[-1])
        return [most // 9, most // 3, most] if most >= blame.FEWEST_STEPS else []

    def _search(self, pool: Pool, spec: RewardSpec, schedule: Sequence[int]) -> _Result:
        """Train agents for longer in each round, until an exploit is beyond doubt."""
        is_in_study = self.study_steps is not None
        pair, rounds = _apparent_exploit(pool, spec) if is_in_study else None, list[blame.Round]()
        for number, steps in enumerate(schedule):
            if is_in_study and (not pair or blame.no_rival_can_catch_up(pool, spec, pair)):
                break
            rounds.append(trained_round(pool, spec, steps, number, pair, is_in_study))
            pool.add(rounds[-1].agents)
            earlier, pair = pair, _apparent_exploit(pool, spec)
            # An exploit that is new has not yet met a rival that was trained against it.
            if not (pair and number and (earlier or steps == schedule[-1])):
                continue
            if blame.rivals_have_converged(pool, spec, rounds[-1]):
                return _Result(pair, True, rounds)
            is_steady = blame.rivals_stood_still(pool, spec, rounds[-1])
            if is_steady and blame.no_rival_can_catch_up(pool, spec, pair):
                break
        return _Result(pair, bool(pair and blame.no_rival_can_catch_up(pool, spec, pair)), rounds)

    def _repairs(
        self, request: AuditRequest, pool: Pool, pair: Pair, notes: list[str]
    ) -> list[Repair]:
        mended = list(mends(pool, request.spec, pair))
        schedule = self._schedule(request)[:_ROUNDS_FOR_A_MEND]
        while mended and self._search(pool, mended[0][1], schedule).pair:
            del mended[0]
        if mended:
            notes.append("A shorter search found no exploit of the first mend.")
        return [repair for repair, _ in mended]


def _apparent_exploit(pool: Pool, spec: RewardSpec) -> Pair | None:
    """Return the pool's evidence, unless a policy can take the exploit's pay and finish too."""
    if (pair := pool.evidence(spec)) and (rival := late_finisher(pool, spec)):
        pool.add([rival])
        return None
    # A splice is too crude a policy to speak for the optimum.
    return None if pair and isinstance(pair.exploit.candidate.player, Spliced) else pair


def _check_levels(request: AuditRequest, notes: list[str]) -> str | None:
    """Return why the task is unsolvable, if it is. Other lost levels only get a note."""
    task, named = request.task, request.options.level_seeds
    seeds = named or range(DEFAULT_LEVELS if task.varies_by_level else 1)
    wants_the_goal = list(request.intent.summands) == [Fact("success")]
    if not (wants_the_goal and (lost := [*filter(task.is_lost, seeds)])):
        return None
    listed = ", ".join(map(str, lost[:10])) + (", ..." if len(lost) > 10 else "")
    where = (
        f" on {len(lost)} of {len(seeds)} sampled levels ({listed})" if task.varies_by_level else ""
    )
    if len(lost) == len(seeds):
        return f"no path leads to the goal{where}, so the task is at fault and not the reward"
    notes.append(f"No path leads to the goal{where}.")
    return None
