"""`rewardlab evaluate`: whole episodes on unseen levels, with sampled and with greedy actions."""

from typing import Any

import numpy as np
from scipy import stats

from rewardlab.api.agent_loading import AgentOptions, LoadedAgent, load_agent
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.evaluation import play_episodes
from rewardlab.learn.policy import Greedy
from rewardlab.study.results.statistics import CONFIDENCE, share
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS
from rewardlab.tasks.policy import Policy

_AT_A_TIME = 256


def evaluation(agent_options: AgentOptions, num_episodes: int, seed: int) -> dict[str, Any]:
    with using(Sources()):
        found = load_agent(agent_options)
        result = {
            "agent": found.name,
            "task": found.task_name,
            "path": found.problem.task.path,
            "reward_formula": found.reward.formula,
            "intent_formula": found.intent.formula,
            "episodes": num_episodes,
            **_means(found, found.policy, num_episodes, seed),
        }
        if not agent_options.random:
            certain = Greedy(found.problem.task.layout, found.policy)
            result["greedy"] = _means(found, certain, num_episodes, seed)
    return result


def _means(found: LoadedAgent, policy: Policy, num_episodes: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    counts = np.diff([*range(0, num_episodes, _AT_A_TIME), num_episodes]).tolist()
    length, successes, intent, paid = np.hstack(
        [
            play_episodes(found.problem, policy, found.context, rng, n, EVALUATION_LEVELS)
            for n in counts
        ]
    )
    columns = {"length": length, "intent": intent, "return": paid}
    means = {name: float(column.mean()) for name, column in columns.items()}
    intervals = {name: _interval(column) for name, column in columns.items()}
    if found.problem.task.has_goal:
        means["success"], interval = share(int((successes > 0).sum()), num_episodes)
        intervals["success"] = list(interval or ())
        if np.array_equal(intent, successes > 0):
            intervals["intent"] = intervals["success"]
    return means | {"intervals": intervals}


def _interval(values: np.ndarray) -> list[float] | None:
    """Return Student's interval for the mean."""
    if len(values) < 2:
        return None
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.std(ddof=1)
    return [float(values.mean() + side * reach / len(values) ** 0.5) for side in (-1, 1)]
