"""A task with the user's endings, or with the states of automata in its observations."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from rewardlab.rewards.endings import Endings
from rewardlab.rewards.formula import Formula
from rewardlab.rewards.monitor import EpisodeMonitor, FormulaMonitor, automata_to_see
from rewardlab.rewards.tree import Apply, facts_of
from rewardlab.tasks.facts import Step
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.model import Model, ModelRequest, Scene
from rewardlab.tasks.monitor import Monitor
from rewardlab.tasks.policy import Policy
from rewardlab.tasks.task import Caution, Environments, Episode, Task


def endings_in(task: Task) -> Endings:
    return task.monitor.endings if isinstance(task, MonitoredTask) else Endings()


def monitored(
    task: Task, endings: Endings, shown: Sequence[Apply] = (), gamma: float = 1.0
) -> Task:
    """Return the task with just these endings, and these automata in its observations."""
    own = task.unwrapped
    if not (endings.trees or shown):
        return own
    inner = own.without_goal_square() if "success" in endings.outcomes else own
    return MonitoredTask(own, inner, FormulaMonitor(own, endings, shown, gamma))


def observing(task: Task, reward: Formula, gamma: float) -> Task:
    """Return the task on which the agent sees the automata of its endings and of this reward."""
    endings = endings_in(task)
    return monitored(task, endings, automata_to_see(endings, reward), gamma)


class MonitoredTask(Task):
    def __init__(self, original: Task, task: Task, monitor: FormulaMonitor) -> None:
        """`task` is what is simulated: the `original`, but for its goal square."""
        for name in {*Task.__annotations__, *vars(Task)}:
            if not (name.startswith("_") or hasattr(vars(Task).get(name), "__get__")):
                setattr(self, name, getattr(task, name, ()))
        self._original, self._task, self.monitor = original, task, monitor
        self.layout, outcomes = monitor.layout(task.layout), monitor.endings.outcomes
        self.has_goal = task.has_goal or "success" in outcomes
        timed = monitor.endings.timed(task)
        self.clock_facts = [*task.clock_facts, *timed]
        endings = dict.fromkeys([*task.ending_facts, *outcomes])
        self.ending_facts = [name for name in endings if name not in timed]
        if "failure" in outcomes:
            self.failing = "fails"

    def _around(self, task: Task) -> "MonitoredTask":
        return MonitoredTask(self._original, task, self.monitor)

    @property
    def unwrapped(self) -> Task:
        return self._original

    @property
    def facts(self) -> Collection[str]:
        return dict.fromkeys([*self._task.facts, *self.monitor.outcomes]).keys()

    @property
    def state_facts(self) -> Collection[str]:
        return [name for name in self._task.state_facts if name not in self.monitor.outcomes]

    @property
    def prev_facts(self) -> Collection[str]:
        return [name for name in self._task.prev_facts if name not in self.monitor.outcomes]

    @property
    def random_policy(self) -> Policy:
        return self._task.random_policy

    def observation_space(self) -> gymnasium.Space:
        return self._task.observation_space()

    def action_space(self) -> gymnasium.Space:
        return self._task.action_space()

    def to_action(self, chosen: np.ndarray) -> Any:
        return self._task.to_action(chosen)

    def level_key(self, seed: int) -> Hashable:
        return self._task.level_key(seed)

    def caution(self) -> Caution | None:
        return self._task.caution()

    def is_lost(self, seed: int) -> bool:
        return "success" not in self.monitor.outcomes and self._task.is_lost(seed)

    def without_goal_square(self) -> Task:
        return self._around(self._task.without_goal_square())

    def for_audit(self, max_states: int) -> Task:
        return self._around(self._task.for_audit(max_states))

    def with_limit(self, max_steps: int) -> Task:
        if self.monitor.endings.timed(self._task):  # a later limit would change these endings
            return self
        return self._around(self._task.with_limit(max_steps))

    def for_reading(self, facts: Collection[str]) -> Task:
        return self._around(self._task.for_reading(self._underlying(facts)))

    def _underlying(self, facts: Collection[str]) -> frozenset[str]:
        return self.monitor.facts.union(facts).intersection(self._task.facts)

    def episode(
        self, rng: np.random.Generator, seed: int | None, options: dict[str, Any] | None = None
    ) -> Episode:
        return _MonitoredEpisode(self._task.episode(rng, seed, options), self.monitor)

    def episodes(
        self, rng: np.random.Generator, count: int, levels: LevelSeeds
    ) -> Iterator[Episode]:
        inner = self._task.episodes(rng, count, levels)
        return (_MonitoredEpisode(each, self.monitor) for each in inner)

    def environments(
        self,
        rng: np.random.Generator,
        num_envs: int,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool = False,
        monitor: Monitor | None = None,
    ) -> Environments:
        if monitor is not None:
            raise ValueError("this task has a monitor already; give the new one to task.unwrapped")
        return self._task.environments(rng, num_envs, num_steps, levels, one_episode, self.monitor)

    def model(self, request: ModelRequest) -> Model:
        """Return the model without the user's endings, but with all that they read."""
        decisive = request.decisive_facts | facts_of(self.monitor.endings.trees)
        return self._task.model(
            replace(
                request,
                facts=self._underlying(request.facts),
                decisive_facts=decisive.intersection(self._task.facts),
            )
        )


class _MonitoredEpisode(Episode):
    def __init__(self, episode: Episode, monitor: FormulaMonitor) -> None:
        self._episode, self._monitor = episode, EpisodeMonitor(monitor)

    def observation(self) -> Any:
        return self._episode.observation()

    def stages(self) -> np.ndarray:
        return self._monitor.stages()

    def packed(self) -> np.ndarray:
        stages = self.stages()
        return np.concatenate(
            [self._episode.packed(), stages, np.zeros(-len(stages) % 8, np.uint8)]
        )

    def is_truncated(self) -> bool:
        return self._episode.is_truncated()

    def picture(self) -> Scene | np.ndarray | None:
        return self._episode.picture()

    def info(self) -> dict[str, Any]:
        return self._episode.info()

    def step(self, action: Any) -> Step:
        return self._monitor(self._episode.step(action))
