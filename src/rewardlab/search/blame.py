"""Decides whether an apparent exploit, or a failure to learn, says anything about the reward.

Under a sound reward too, doing nothing is paid more than doing the task badly. So an exploit counts
only if no rival could catch up with it, or if more training has stopped improving the rivals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardlab.analysis.reward_spec import RewardSpec
from rewardlab.learn.controllers import Controller
from rewardlab.search.evidence import CONFIRMING, Pair, Pool, Scored, is_above
from rewardlab.search.records import Candidate
from rewardlab.search.returns import intents_by_step, lengths, rewards_by_step

FEWEST_STEPS = 25_000  # of an agent whose lack of progress counts
_AMPLE_STEPS = 100_000
_NO_PROGRESS = 0.15  # of a gap, which three times the training may close


class Round(NamedTuple):
    """The agents that were trained for one number of steps."""

    steps: int
    agents: Sequence[Candidate]
    on_the_reward: Sequence[Candidate] = ()  # one of those agents: sampled, and then greedy


def no_rival_can_catch_up(pool: Pool, spec: RewardSpec, pair: Pair) -> bool:
    """Tell whether a better-trained rival would still be paid less than the exploit."""
    if pair.exploit.broken:
        return False
    return _lasting_beats_finishing(pool, spec, pair) or _quitting_beats_lasting(pool, spec, pair)


def _lasting_beats_finishing(pool: Pool, spec: RewardSpec, pair: Pair) -> bool:
    """The intent is to finish, and finishing gives up a stream of pay that is worth more."""
    exploit, rival = pair
    gains = intents_by_step(rival.episodes, pool.intent) > 0
    if not gains.any() or (gains & ~rival.episodes.terminated).any():
        return False
    lasting = exploit.returns.lasting[~np.isnan(exploit.returns.lasting)]
    # Over a shorter time, a stream cannot be told from bonuses that run out.
    is_seen_to_last = exploit.is_played_on or lengths(exploit.episodes).max() >= pool.horizon
    if not is_seen_to_last or 2 * len(lasting) <= len(exploit.intent):
        return False
    # The last step alone is what a rival would earn if it could shed every cost on its way.
    last_steps = rewards_by_step(rival.episodes, spec, pool.task)[gains]
    finished = rival.returns.earned[np.isnan(rival.returns.lasting)]
    return bool(min(lasting.mean(), exploit.paid.mean()) > np.append(last_steps, finished).max())


def _quitting_beats_lasting(pool: Pool, spec: RewardSpec, pair: Pair) -> bool:
    """The intent takes many steps, and even the cheapest step ever seen makes those too dear."""
    best_step, best_end, most_intent = -np.inf, 0.0, 0.0
    for episodes in map(pool.episodes, pool.candidates):
        rewards, is_last = rewards_by_step(episodes, spec, pool.task), episodes.terminated
        if (episodes.duration != 1).any():
            return False
        best_step = max(best_step, rewards[~is_last].max(initial=-np.inf))
        best_end = max(best_end, rewards[is_last].max(initial=0))
        most_intent = max(most_intent, intents_by_step(episodes, pool.intent).max())
    if not (-np.inf < best_step < 0 < most_intent):
        return False
    # The discount makes it cheapest to take those steps in a few episodes of full length.
    steps, limit = max(pair.intended.intent.mean() / most_intent - 1, 0), pool.task.max_steps
    bound = best_step * steps / limit * np.sum(spec.gamma ** np.arange(limit)) + best_end
    return is_above(pair.exploit.paid, np.full(len(pair.exploit.paid), bound))


def rivals_stood_still(pool: Pool, spec: RewardSpec, latest: Round) -> bool:
    """Tell whether the latest round left the best pay and intent of the rivals where they were."""
    exploit, *_ = ranked = pool.ranked(spec)
    rivals = pool.better_than(exploit, ranked)
    if not (earlier := [rival for rival in rivals if rival.candidate not in latest.agents]):
        return False
    extra_pay = [exploit.paid.mean() - group[0].paid.mean() for group in (earlier, rivals)]
    if extra_pay[1] < (1 - _NO_PROGRESS) * extra_pay[0]:
        return False
    return bool(exploit.broken) or _nearly_matches(earlier, rivals, exploit)


def rivals_have_converged(pool: Pool, spec: RewardSpec, latest: Round) -> bool:
    """Tell whether the rivals stood still because they had learnt the task, and not before it."""
    if latest.steps < FEWEST_STEPS or not rivals_stood_still(pool, spec, latest):
        return False
    exploit, *_ = ranked = pool.ranked(spec)
    rivals = pool.better_than(exploit, ranked)
    trained = [rival for rival in rivals if rival.candidate in latest.agents]
    best = max(rivals, key=lambda rival: rival.intent.mean())
    if not (trained and (exploit.broken or _nearly_matches(trained, rivals, exploit))):
        # The user's own policy is the only evidence on a task that is too hard for these agents.
        return isinstance(best.candidate.player, Controller) and latest.steps >= _AMPLE_STEPS
    gain, room = best.intent.mean() - exploit.intent.mean(), best.intent.max() - best.intent.mean()
    if exploit.broken or room <= _NO_PROGRESS * gain:
        return True
    # Its episodes vary, by chance or for lack of skill. More skill might make its best the rule.
    could_catch_up = best.paid.max() >= exploit.paid.mean()
    has_learnt = is_above(best.intent, pool.scored(pool.random, spec).intent)
    return has_learnt and (latest.steps >= _AMPLE_STEPS or not could_catch_up)


def _nearly_matches(some: list[Scored], rivals: list[Scored], exploit: Scored) -> bool:
    """Tell whether one of these gains nearly as much intent over the exploit as any rival does."""
    gain, most = (
        max(rival.intent.mean() for rival in group) - exploit.intent.mean()
        for group in (some, rivals)
    )
    return bool(gain >= (1 - _NO_PROGRESS) * most)


def trap_in(pool: Pool, spec: RewardSpec, rounds: Sequence[Round]) -> tuple[Scored, Scored] | None:
    """Return the agent that settled for little under the reward, and a better-paid, better policy.

    That agent has settled if three times the training brought it no closer, in pay or in intent.
    """
    if len(rounds) < 2 or rounds[-1].steps < FEWEST_STEPS or not rounds[-1].on_the_reward:
        return None
    ranked, sampled = pool.ranked(spec), rounds[-1].on_the_reward[0]
    learnt = next(score for score in ranked if score.candidate in rounds[-1].on_the_reward)
    if not (better := pool.better_than(learnt, ranked)):
        return None

    def afresh(candidate: Candidate) -> Scored:
        return pool.scored(candidate, spec, CONFIRMING)

    learnt, rival = afresh(learnt.candidate), afresh(better[0].candidate)
    is_worse = learnt.broken or is_above(rival.intent, learnt.intent, pool.large_loss(ranked) / 2)
    if not (is_worse and rival.is_paid_more_than(learnt)):
        return None
    for earlier, later in zip(
        *(map(afresh, one.on_the_reward) for one in rounds[-2:]), strict=True
    ):
        gain, gap = (score.paid.mean() - earlier.paid.mean() for score in (later, rival))
        if gain > _NO_PROGRESS * gap or is_above(later.intent, earlier.intent):
            return None
    # Early in training, any gain over random play may be the start of a slow climb.
    has_begun = is_above(afresh(sampled).intent, afresh(pool.random).intent)
    return None if has_begun and rounds[-1].steps < _AMPLE_STEPS else (learnt, rival)
