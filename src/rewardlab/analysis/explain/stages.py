"""Finds whether the best policy depends on what the reward and the endings remember."""

import numpy as np

from rewardlab.analysis.result_parts import Stages
from rewardlab.analysis.verdict import Judgement
from rewardlab.rewards.monitor import automata_to_see
from rewardlab.rewards.monitored import endings_in
from rewardlab.rewards.printing import text_of


def stages_of(judgement: Judgement) -> Stages | None:
    mdp = judgement.mdp
    if not (calls := automata_to_see(endings_in(mdp.task), judgement.spec.formula)):
        return None
    played = mdp.space.cut_to(judgement.optimum.actions.opening)
    own = played.states_in(
        mdp.space.graph, mdp.space.states_in(mdp.model.graph, mdp.model.own_states)
    )
    # A state of the task needs no stage if one action is best at every stage at which it is met.
    pairs, votes = np.unique(own[played.owner] * 256 + played.graph.action, return_counts=True)
    agreed = pairs[votes == np.bincount(own)[pairs // 256]] // 256
    are_needed = len(np.unique(agreed)) < len(np.unique(own))
    return Stages(names=[text_of(each) for each in calls], are_needed=are_needed)
