"""Turns a study into its runs. Everything that can be checked without training is checked here."""

import hashlib
import json
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from rewardlab.core.data_files import DataFiles, data_files_of
from rewardlab.core.errors import InputError, at, unknown
from rewardlab.core.file_watch import watching_files
from rewardlab.core.fingerprints import code_files, fingerprint
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.rewards.formula import parse_formula, parse_intent
from rewardlab.rewards.monitor import automata_to_see
from rewardlab.rewards.monitored import endings_in
from rewardlab.study.spec.curricula import plan_curriculum
from rewardlab.study.spec.definitions import (
    facts_spec,
    first_values,
    formula_spec,
    measures_of,
    sweeps_in,
    with_facts,
)
from rewardlab.study.spec.runs import FactsSpec, FormulaSpec, Run, TaskSpec, design_label
from rewardlab.study.spec.study_file import (
    MAX_RUNS,
    Layer,
    Study,
    TaskEntry,
    TaskFile,
    check_not_misplaced,
    noticing_a_misplaced_baseline,
)
from rewardlab.study.spec.trials import trial_batch, try_out
from rewardlab.study.storage.tables import COLUMNS
from rewardlab.tasks.loading import MAP, file_kind, load_task, read_task_file
from rewardlab.tasks.task import Task

_MOST_STATES = 50_000  # each has weights of its own, which every update visits


@dataclass(frozen=True)
class Plan:
    path: Path
    description: str
    runs: list[Run]
    tables: dict[str, str]  # the text of each CSV task, by its SHA-256
    tasks: dict[str, Task]
    projects: dict[str, str] = field(default_factory=dict)  # for W&B, by run folder
    default_intents: Collection[str] = ()  # the tasks whose intent the study does not state
    text: str | None = None  # of the study's file, as it was written
    policies: Mapping[str, Any] = field(default_factory=dict)  # the user's own, by name
    baseline: str | None = None  # the label of the design with which the others are compared
    # What the user's code read as each task was loaded, by its name. Under "" is all that it read.
    data_files: Mapping[str, DataFiles] = field(default_factory=dict)
    edited_files: Sequence[str] = ()  # data files, since the results folder was last run

    @property
    def name(self) -> str:
        return self.path.stem


def plan_study(study: Study, seeds: Sequence[int]) -> Plan:
    with noticing_a_misplaced_baseline(study), watching_files() as watch:
        plan = _plan(study, seeds)
    plan = replace(plan, data_files={**plan.data_files, "": data_files_of(watch)})
    if plan.baseline is not None:
        with at("baseline"):
            _check_baseline(plan.baseline, study, plan.runs)
    return plan


def _check_baseline(baseline: str, study: Study, runs: Sequence[Run]) -> None:
    """Check that the baseline is one row of each task's table, and that there are other rows."""
    for task in study.tasks:
        designs = {
            design_label(run.design, run.swept): run.design for run in runs if run.task.name == task
        }
        if baseline not in designs:
            points = [label for label, design in designs.items() if design == baseline]
            if not points:
                raise unknown(f"design{_on_task(study, task)}", baseline, designs)
            raise InputError(
                f"{baseline!r} is swept{_on_task(study, task)}; "
                f"name one point of its sweep, such as {points[0]!r}"
            )
        if len(designs) == 1:
            raise InputError(f"{baseline!r} is the only design; add another to compare with it")


def _plan(study: Study, seeds: Sequence[int]) -> Plan:
    layers: dict[str, Layer] = {"": study.file}
    layers |= {f"task {name!r}: ": entry for name, entry in study.tasks.items()}
    layers |= {f"designs.{name}: ": design for name, design in study.designs.items()}
    for place, layer in layers.items():
        with at(f"{place}parameters"):
            _check_parameters(layer.parameters)
        with at(f"{place}learner"):
            _check_learner(layer.learner_settings())

    runs: list[Run] = []
    tables: dict[str, str] = {}
    tasks: dict[str, Task] = {}
    specs: dict[str, TaskSpec] = {}
    intents: dict[str, FormulaSpec] = {}
    data_files: dict[str, DataFiles] = {}
    for name, entry in study.tasks.items():
        with at(f"task {name!r}" if entry.model_extra else "task"), watching_files() as watch:
            specs[name], tasks[name] = _load(study, name, entry, tables)
            tasks[name] = with_facts(study, entry, tasks[name])
            tasks[name].unwrapped.check_separate_processes()
            tasks[name].close()
        data_files[name] = data_files_of(watch, code_files(entry.id))
        with at(f"intent{_on_task(study, name)}"):
            intents[name] = _intent(study, entry, tasks[name])
    count = len(seeds) * sum(
        math.prod(map(len, sweeps_in(parameters | settings).values()))
        for name, task in tasks.items()
        for _, parameters, settings in _designs(study, name, task)
    )
    if count > MAX_RUNS:
        raise InputError(f"the study is over the limit of {MAX_RUNS:,} runs: it has {count:,}")
    for name, entry in study.tasks.items():
        for run in _conditions(study, entry, specs[name], tasks[name], intents[name], tables):
            runs += [run.model_copy(update={"seed": seed}) for seed in seeds]
    _check_all_read(study, runs)
    defaults = {
        name
        for name, entry in study.tasks.items()
        if entry.intent is None and study.file.intent is None
    }
    about = defaults, study.text, study.file.policies, study.file.baseline
    return Plan(study.path, study.file.description, runs, tables, tasks, {}, *about, data_files)


def _check_all_read(study: Study, runs: Sequence[Run]) -> None:
    # A misspelt override would leave the study's value in force, and an idle sweep would vanish.
    with at("parameters"):
        _check_read(sweeps_in(study.file.parameters), [run.reward for run in runs])
    for name, entry in study.tasks.items():
        with at(f"task {name!r}: parameters"):
            own = [run for run in runs if run.task.name == name]
            _check_read(
                entry.parameters,
                [spec for run in own for spec in (*run.formulas, run.facts) if spec],
            )
    for name, design in study.designs.items():
        with at(f"designs.{name}: parameters"):
            _check_read(design.parameters, [run.reward for run in runs if run.design == name])


def _check_read(parameters: Mapping[str, Any], formulas: Sequence[FormulaSpec | FactsSpec]) -> None:
    read = {name for formula in formulas for name in formula.parameters}
    for name in parameters:
        if name not in read:
            others = f"; they read {', '.join(sorted(read))}" if read else ""
            raise InputError(f"{name!r} is set, but its formulas never read it{others}")


def _each_value(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        options = value if isinstance(value, list) else [value]
        if not 1 <= len(options) <= MAX_RUNS:
            raise InputError(f"the sweep {key!r} must have from 1 to {MAX_RUNS:,} values")
        seen = set()
        for option in options:
            if (same := option if isinstance(option, Hashable) else repr(option)) in seen:
                raise InputError(f"the sweep {key!r} has {option!r} twice")
            seen.add(same)
            yield key, option


def _check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, value in _each_value(parameters):
        check_not_misplaced(name)
        if name in PPOConfig.model_fields:
            raise InputError(f"{name!r} is a setting of the learner; put it under learner")
        if name in COLUMNS:
            raise InputError(f"{name!r} is the name of a column of the results; rename it")
        if type(value) not in (int, float) or not abs(value) <= 1e308:
            raise InputError(f"{name} = {value!r:.40}: input should be a finite number")


def _check_learner(settings: Mapping[str, Any]) -> None:
    """Check each value alone, so that the error names the table in which it stands."""
    for key, value in _each_value(settings):
        PPOConfig.from_preset({key: value})


def _task_file(study: Study, name: str) -> TaskFile:
    path = study.path.parent / name
    if name in study.task_files and not path.is_file():
        return study.task_files[name]
    kind = file_kind(name, study.path.parent)
    return TaskFile(kind, read_task_file(path) if kind else "")


def _load(
    study: Study, name: str, entry: TaskEntry, tables: dict[str, str]
) -> tuple[TaskSpec, Task]:
    max_steps = study.file.max_steps if entry.max_steps is None else entry.max_steps
    options = {**(entry.model_extra or {}), "max_steps": max_steps}
    if isinstance(options.get("facts"), Mapping):
        del options["facts"]
    text = digest = None
    kind, content = _task_file(study, entry.id)
    if kind == "table":
        text = content
        digest = hashlib.sha256(text.encode()).hexdigest()
        tables[digest] = text
    if kind == "map":
        options[MAP] = content
    task = load_task(entry.id, options, text, other_keys=TaskEntry.model_fields)
    if (count := task.layout.num_states) > _MOST_STATES:
        raise InputError(f"{entry.id}: {count:,} states are over the limit of {_MOST_STATES:,}")
    options["max_steps"] = None if task.limit_varies else task.max_steps
    code = None if text else fingerprint(entry.id)
    spec = TaskSpec(
        name=name,
        id=entry.id,
        options=options,
        table_sha256=digest,
        code_sha256=code,
        scales_wide_actions=task.has_wide_actions,
    )
    try:
        json.dumps(options, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("its options are stored, so they must be numbers, text or lists") from None
    return spec, task


def _formula(text: str, task: Task, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Check a formula, and return those of the parameters, swept or not, that it reads."""
    read = parse_formula(text, task, first_values(parameters)).parameters
    return {name: parameters[name] for name in read}


def _intent(study: Study, entry: TaskEntry, task: Task) -> FormulaSpec:
    choices = (entry.intent, study.file.intent, task.default_intent)
    text = next((choice for choice in choices if choice is not None), None)
    if text is None:
        raise InputError(f"the table {entry.id!r} needs an intent: a formula for what you want")
    parameters = _formula(text, task, study.file.parameters | entry.parameters)
    if swept := sweeps_in(parameters):
        raise InputError(f"it reads the swept {min(swept)!r}, so runs could not be compared on it")
    parse_intent(text, task, parameters)
    return formula_spec(text, parameters)


def _on_task(study: Study, name: str) -> str:
    return f" on {name}" if len(study.tasks) > 1 else ""


def _designs(
    study: Study, task_name: str, task: Task
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield each design's name, the parameters that it reads, and its learner's settings."""
    entry = study.tasks[task_name]
    for name, design in study.designs.items():
        with at(f"designs.{name}{_on_task(study, task_name)}"):
            parameters = study.file.parameters | entry.parameters | design.parameters
            parameters = _formula(design.reward, task, parameters)
        settings = study.file.learner_settings() | entry.learner_settings() | design.learner
        yield name, parameters, settings


def _conditions(
    study: Study,
    entry: TaskEntry,
    spec: TaskSpec,
    task: Task,
    intent: FormulaSpec,
    tables: dict[str, str],
) -> Iterator[Run]:
    """Yield one run, of seed 0, for each design and each point of its sweeps."""
    on_task = _on_task(study, spec.name)
    own_trial, (metrics, constraints) = trial_batch(task), measures_of(study, entry, task)
    yardsticks = [each.formula for each in (intent, *metrics.values(), *constraints)]

    def load_stage(name: str, stage: TaskEntry) -> tuple[TaskSpec, Task]:
        stage_spec, loaded = _load(study, name, stage, tables)
        return stage_spec, with_facts(study, entry, loaded)

    for name, parameters, settings in _designs(study, spec.name, task):
        design = study.designs[name]
        with at(f"designs.{name}{on_task}"):
            curriculum, stages = plan_curriculum(design, entry, (spec, task), load_stage)
            trials = [*((stage, trial_batch(stage)) for stage in stages), (task, own_trial)]
            sweeps, unswept = sweeps_in(parameters | settings), formula_spec(design.reward, {})
            facts = facts_spec(study, entry, task, [design.reward, *yardsticks])
            points = list(product(*sweeps.values()))
            for number, point in enumerate(points):
                swept = dict(zip(sweeps, point, strict=True))
                values = {key: swept.get(key, value) for key, value in parameters.items()}
                reward = parse_formula(design.reward, task, values)
                with at("learner"):
                    chosen = {key: swept.get(key, value) for key, value in settings.items()}
                    learner = PPOConfig.for_task(task, chosen)
                    learner.check_sizes(task.layout)
                rule = learner.time_limit or ("bootstrap" if task.continuing else None)
                time_limit = reward.time_limit(rule, learner.gamma)
                # With nothing to see the setting changes nothing, so it must not rename the run.
                matters = "observe" in swept or bool(automata_to_see(endings_in(task), reward))
                settled = {"time_limit": time_limit, "observe": learner.observe and matters}
                run = Run(
                    task=spec,
                    design=name,
                    reward=FormulaSpec.checked(unswept.model_dump() | {"parameters": values}),
                    intent=intent,
                    learner=learner.model_copy(update=settled),
                    evaluations=study.evaluations.for_task(task, learner.steps),
                    facts=facts,
                    metrics=metrics,
                    constraints=constraints,
                    curriculum=curriculum,
                    redraws_chance=bool(learner.level_pool) and task.unwrapped.has_step_chance(),
                    seed=0,
                    swept=swept,
                )
                # Curiosity is slow to try, so only a sweep's two ends try it.
                try_out(run, trials, with_curiosity=number in (0, len(points) - 1))
                yield run
