"""Builds the rival that follows an exploit, and then finishes just before the deadline.

Under a deadline that is often the optimum. No trained agent finds it, as none sees the clock.
"""

from dataclasses import dataclass

import numpy as np

from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.search.evidence import Pool, Scored
from rewardlab.search.records import Candidate
from rewardlab.tasks.policy import Decisions, Policy


@dataclass(frozen=True)
class Spliced(Policy):
    """Follows one policy for some steps, and then another. Its state counts the steps."""

    parts: tuple[tuple[Policy, int], ...]  # each with the bytes of an observation that it reads
    switch: int
    state_size = 1

    def __call__(self, observations: np.ndarray, states: np.ndarray) -> Decisions:
        first, second = (
            policy(np.ascontiguousarray(observations[:, :size]), states[:, :0]).distributions.copy()
            for policy, size in self.parts
        )
        return Decisions(np.where(states < self.switch, first, second), states=states + 1)


def late_finisher(pool: Pool, spec: RewardSpec) -> Candidate | None:
    """Return a splice that does clearly better than the exploit and is paid as much, if any is."""
    if spec.objective.rule != "deadline":
        return None
    exploit, *_ = ranked = pool.ranked(spec)
    if exploit.broken or not exploit.episodes.timeout.any():
        return None
    rivals = pool.better_than(exploit, ranked)
    finishers = [rival for rival in rivals if _can_follow(pool, exploit, rival)]
    if not finishers:
        return None
    rival = max(finishers, key=lambda finisher: finisher.intent.mean())
    nearly_all = exploit.intent.mean() + 0.9 * (rival.intent.mean() - exploit.intent.mean())
    # Bisect for the latest switch that leaves the rival time to finish.
    early, late, splices = 0, pool.task.max_steps, []
    while late - early > 1:
        switch = (early + late) // 2
        splices.append(pool.scored(_spliced(pool, exploit, rival, switch), spec))
        early, late = (switch, late) if splices[-1].intent.mean() >= nearly_all else (early, switch)
    enough = exploit.intent.mean() + pool.large_loss(ranked)
    better = [splice for splice in splices if splice.keeps_all and splice.intent.mean() > enough]
    best = max(better, key=lambda splice: splice.paid.mean(), default=None)
    return best.candidate if best and not exploit.is_paid_more_than(best) else None


def _can_follow(pool: Pool, exploit: Scored, rival: Scored) -> bool:
    """Tell whether the rival ends episodes, and both policies can act on one observation."""
    candidates = exploit.candidate, rival.candidate
    has_no_memory = all(
        isinstance(c.player, Policy) and not c.player.state_size for c in candidates
    )
    # A task's stages follow its own observation, so a policy that sees none can read the start.
    own = pool.task.layout.num_bytes
    with_stages = {c.task.layout.num_bytes for c in candidates if c.task} - {own}
    return has_no_memory and len(with_stages) < 2 and bool(rival.episodes.terminated.any())


def _spliced(pool: Pool, exploit: Scored, rival: Scored, switch: int) -> Candidate:
    first, second = exploit.candidate, rival.candidate
    tasks = [candidate.task or pool.task for candidate in (first, second)]
    parts = tuple(
        (candidate.player, task.layout.num_bytes)
        for candidate, task in zip((first, second), tasks, strict=True)
        if isinstance(candidate.player, Policy)
    )
    name = f"({first.name}) until step {switch:,}, and then ({second.name})"
    return Candidate(name, Spliced(parts, switch), max(tasks, key=lambda t: t.layout.num_bytes))
