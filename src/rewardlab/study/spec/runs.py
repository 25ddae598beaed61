"""A run: the complete, saveable description of training one seed."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rewardlab.core.fingerprints import code_files, has_changed
from rewardlab.core.settings import AbsentMeans, Settings, identity
from rewardlab.core.usercode import UserCodeError, is_reference
from rewardlab.learn.curriculum import Pace
from rewardlab.learn.episodes import Problem
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.rewards.constraints import Bound
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.definitions import with_definitions
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.study.storage.listing import design_label
from rewardlab.tasks.task import Task

_CodeHash = Annotated[str | None, AbsentMeans(None)]


class TaskSpec(Settings):
    name: str
    id: str
    options: dict[str, Any]
    table_sha256: str | None = Field(pattern="^[0-9a-f]{64}$")  # which names a file
    code_sha256: _CodeHash = None
    # Release 0.4 left continuous actions with wide bounds unscaled, and its runs lack this.
    scales_wide_actions: Annotated[bool, AbsentMeans(False)] = False

    # Set only in a folder that also holds runs of this task from another simulator.
    simulator: Annotated[str | None, AbsentMeans(None)] = None


class FormulaSpec(Settings):
    formula: str
    parameters: dict[str, float]
    code_sha256: _CodeHash = None


class FactsSpec(Settings):
    """The user's named formulas that a run needs."""

    formulas: dict[str, str]
    parameters: dict[str, float]  # that its endings read
    machines: Annotated[dict[str, str], AbsentMeans({})] = Field(
        default_factory=dict
    )  # their texts


class ConstraintSpec(FormulaSpec):
    """The bound is kept as a number too, so that a report can be made without the task."""

    name: str
    bound: Bound


class Curriculum(Settings):
    stages: list[TaskSpec]  # before the study's own task
    pace: Pace


class Run(Settings):
    task: TaskSpec
    design: str
    reward: FormulaSpec
    intent: FormulaSpec
    learner: PPOConfig
    evaluations: EvaluationConfig
    curriculum: Annotated[Curriculum | None, AbsentMeans(None)] = None
    facts: Annotated[FactsSpec | None, AbsentMeans(None)] = None
    metrics: Annotated[dict[str, FormulaSpec], AbsentMeans({})] = Field(default_factory=dict)
    constraints: Annotated[list[ConstraintSpec], AbsentMeans([])] = Field(default_factory=list)
    # Up to release 0.8, a pool of level seeds also repeated the chance in `step`.
    redraws_chance: Annotated[bool, AbsentMeans(False)] = False
    # Above 0 only in a folder that also holds runs of this design from before a data file's edit.
    data_version: Annotated[int, AbsentMeans(0)] = 0
    seed: int
    swept: dict[str, Any]  # the settings above that tell it from others of its task and design

    @property
    def condition(self) -> str:
        """A name that the seeds of one design share, with a hash of all that they do."""
        settings = identity(self)
        del settings["seed"], settings["swept"]
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
        return f"{slug(self.task.name)}_{slug(self.design)}_{digest}"

    @property
    def folder(self) -> str:
        return f"runs/{self.condition}/seed-{self.seed}"

    @property
    def label(self) -> str:
        return f"{design_label(self.design, self.swept)} on {self.task.name}, seed {self.seed}"

    @property
    def steps(self) -> int:
        return self.learner.steps

    @property
    def needs_code(self) -> bool:
        """Whether loading its task or formulas would run a user's Python."""
        formulas = (spec.formula for spec in self.formulas)
        return any(":" in spec.id for spec in self.tasks) or any(map(is_reference, formulas))

    @property
    def measures(self) -> dict[str, FormulaSpec]:
        """The metrics and the constraints, by the names of their columns."""
        return {**self.metrics, **{each.name: each for each in self.constraints}}

    @property
    def formulas(self) -> list[FormulaSpec]:
        return [self.reward, self.intent, *self.measures.values()]

    @property
    def tasks(self) -> list[TaskSpec]:
        """The run's tasks, in the order in which it trains on them."""
        return [*(self.curriculum.stages if self.curriculum else ()), self.task]

    @property
    def final_context(self) -> RewardContext:
        """What its reward knows of the trainer at the end of training."""
        assert self.learner.time_limit
        return RewardContext(self.learner.gamma, self.learner.time_limit, 1.0, 1.0)

    def setting(self, key: str) -> Any:
        """Return the run's value of a swept setting, or None if it has no use for that setting."""
        if key in self.swept:
            return self.swept[key]
        return self.reward.parameters.get(key, self.learner.model_dump().get(key))

    def code_files(self) -> list[Path]:
        """Return the files of the user's Python that its tasks and formulas can run."""
        texts = [*(spec.id for spec in self.tasks), *(spec.formula for spec in self.formulas)]
        return [path for text in texts for path in code_files(text)]

    def check_code(self) -> None:
        """Refuse to go on if the user's code has been edited since the run was planned."""
        texts: tuple[tuple[str, TaskSpec | FormulaSpec], ...] = (
            *((spec.id, spec) for spec in self.tasks),
            *((spec.formula, spec) for spec in self.formulas),
        )
        for text, spec in texts:
            if spec.code_sha256 and has_changed(text, spec.code_sha256):
                raise UserCodeError(f"{text} was changed while the study ran; run the study again")

    def with_facts(self, task: Task) -> Task:
        if not self.facts:
            return task
        return with_definitions(
            task, self.facts.formulas, self.facts.parameters, self.facts.machines
        )

    def problem(self, tasks: Sequence[Task]) -> Problem:
        """Return what the run learns, on its tasks as its agent sees them."""
        *stages, task = map(self.with_facts, tasks)
        reward, intent, *measures = (
            parse_formula(spec.formula, task, spec.parameters) for spec in self.formulas
        )
        if self.learner.observe:
            *stages, task = (
                observing(each, reward, self.learner.gamma) for each in (*stages, task)
            )
        pace = self.curriculum.pace if self.curriculum else Pace()
        return Problem(
            task, reward, intent, stages, pace, dict(zip(self.measures, measures, strict=True))
        )


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name)[:40]


def conditions(runs: Sequence[Run]) -> list[list[Run]]:
    """Return the seeds of each task, design and point of a sweep."""
    groups = groupby(runs, lambda run: (run.task.name, run.design, run.swept))
    return [list(seeds) for _, seeds in groups]
