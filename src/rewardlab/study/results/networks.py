"""Loads a stored run's agent as a policy. Importing this module loads the learner."""

from rewardlab.learn.ppo.cpu.network import Network
from rewardlab.learn.ppo.cpu.recurrent import new_network
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.agents import read_agent
from rewardlab.study.storage.store import AGENT, Store
from rewardlab.tasks.task import Task


def stored_network(store: Store, run: Run, seed: int, task: Task) -> Network:
    """`task` is the run's, as its agent sees it."""
    agent = read_agent(store.path(run.model_copy(update={"seed": seed}), AGENT))
    return new_network(task.layout, agent.network, agent.weights, agent.input_scale(task))
