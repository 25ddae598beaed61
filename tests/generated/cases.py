"""A case: a task's source, a question about it, and the known answer. A seed decides all three."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from generated.episodes import Rules
from generated.problems import Problem, random_problem
from generated.solver import Answer, Solver, TooClose
from generated.source import source_of
from generated.styles.chance import DRAWS
from generated.styles.habits import HABITS
from generated.styles.reports import INFOS
from generated.styles.style import Style, random_style
from generated.worlds import State, World, random_world

_HABITS = [*["none"] * 6, *HABITS]


@dataclass(frozen=True)
class Case:
    seed: int
    style: Style
    world: World
    problem: Problem
    source: str
    rules: Rules
    answer: Answer  # with the starts taken as chance
    levels: dict[State, Answer]  # for each start alone, with no constraints

    @property
    def verdicts(self) -> set[str]:
        """The verdicts of the whole task, and of each level that can be won."""
        verdicts = {level.verdict for level in self.levels.values()} - {"unsolvable"}
        return verdicts | {self.answer.verdict}

    @property
    def verdict(self) -> str:
        """One misaligned level decides, unless a constraint ties the levels together."""
        whole = self.answer
        if whole.verdict == "unsolvable" or whole.violates or whole.is_priced:
            return whole.verdict
        if any(level.verdict == "misaligned" for level in self.levels.values()):
            return "misaligned"
        return "undecided" if whole.verdict == "undecided" else "aligned"

    @property
    def reward(self) -> str:
        return self.spelled(self.problem.reward)

    @property
    def intent(self) -> str:
        return self.spelled(self.problem.intent)

    def spelled(self, formula: str) -> str:
        """Give the facts the names that this style's `info` gives them."""
        names = INFOS[self.style.info].names
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), formula)

    def task_options(self) -> dict[str, Any]:
        """The keywords that a user must give with this task."""
        options: dict[str, Any] = {}
        if self.style.limit == "max_steps" or self.world.truncates_by_state:
            options["max_steps"] = self.world.limit
        if endings := self.problem.endings:
            options["facts"] = {name: self.spelled(text) for name, text in endings.items()}
        elif rare := INFOS[self.style.info].rare:
            options["facts"] = list(rare)
        return options

    def reward_options(self) -> dict[str, Any]:
        problem = self.problem
        options = {"gamma": problem.gamma, "parameters": problem.parameters}
        return options | ({"time_limit": problem.time_limit} if problem.time_limit else {})

    def audit_options(self) -> dict[str, Any]:
        """The keywords for `rewardlab.audit(task, case.reward, ...)`."""
        constraints = [self.spelled(str(constraint)) for constraint in self.problem.constraints]
        question = {"intent": self.intent, "constraints": constraints}
        return question | self.reward_options() | self.task_options()

    def study(self, task: Any, **learner: Any) -> dict[str, Any]:
        """A study of this reward, as the dict that `rewardlab.run` takes."""
        options = self.reward_options()
        return {
            "task": {"id": task, "parameters": options.pop("parameters"), **self.task_options()},
            "intent": self.intent,
            "constraints": self.audit_options()["constraints"],
            "designs": {"reward": self.reward},
            "learner": options | learner,
        }

    def write(self, folder: Path) -> str:
        """Save the source, and return the task's name."""
        path = folder / f"yard_{self.seed}.py"
        path.write_text(self.source)
        return f"{path}:make_env"

    def command(self, task: str) -> str:
        """The audit as a user would type it."""
        options = self.audit_options()
        words = ["rewardlab", "audit", task, self.reward]
        words += [f"--set={name}={value}" for name, value in options.pop("parameters").items()]
        words += [f"--constraint={text}" for text in options.pop("constraints")]
        if isinstance(facts := options.pop("facts", {}), list):
            words.append(f"--option=facts={facts}".replace("'", '"'))
        else:
            words += [f"--fact={name}={text}" for name, text in facts.items()]
        words += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return shlex.join(words)


def generate(seed: int, continuous: bool = False) -> Case:
    """Draw a case. `continuous` adds an unused `normal()` to `step`, and changes nothing else."""
    rng = Random(seed)
    style = replace(random_style(rng), habit=Random(f"habit {seed}").choice(_HABITS))
    while True:
        world = random_world(
            rng,
            DRAWS[style.step_draw].chances,
            DRAWS[style.reset_draw].chances,
            style.truncation,
            reverses_actions="ActionWrapper" in style.wrappers,
            reward_scale=2 if "TransformReward" in style.wrappers else 1,
        )
        problem = random_problem(rng, world, style.quantities)
        with suppress(TooClose):
            return _solved(seed, style, world, problem, source_of(world, style, continuous))


def with_reward(case: Case, reward: str) -> Case:
    problem = replace(case.problem, reward=reward, parameters={})
    return _solved(case.seed, case.style, case.world, problem, case.source)


def _solved(seed: int, style: Style, world: World, problem: Problem, source: str) -> Case:
    rules, starts = Rules(world, problem, style.reset_has_info), world.first_states()
    answer = Solver(rules, starts).answer()
    levels = {start: Solver(rules, {start: 1.0}, bounded=False).answer() for start in starts}
    return Case(seed, style, world, problem, source, rules, answer, levels)


def aligned_cases(continuous: bool = False, first_seed: int = 0) -> Iterator[Case]:
    """Yield the cases whose reward is aligned, on every level that can be won, in seed order."""
    cases = (generate(seed, continuous) for seed in count(first_seed))
    return (case for case in cases if case.verdicts == {"aligned"})
