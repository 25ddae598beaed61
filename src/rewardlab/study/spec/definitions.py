"""A study's named formulas, machines, metrics and constraints, on one of its tasks."""

from collections.abc import Iterable, Mapping
from typing import Any

from rewardlab.core.errors import InputError, at
from rewardlab.core.fingerprints import fingerprint
from rewardlab.rewards.constraints import parse_constraints, parse_measure
from rewardlab.rewards.definitions import (
    check_definitions,
    checked_definitions,
    checked_machines,
    split_facts,
    with_definitions,
)
from rewardlab.rewards.endings import OUTCOMES
from rewardlab.rewards.monitored import endings_in
from rewardlab.rewards.parsing import definitions_used, propositions
from rewardlab.study.spec.runs import ConstraintSpec, FactsSpec, FormulaSpec
from rewardlab.study.spec.study_file import Study, TaskEntry
from rewardlab.study.storage.tables import COLUMNS
from rewardlab.tasks.task import Task


def sweeps_in(values: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: value for key, value in values.items() if isinstance(value, list)}


def first_values(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each[0] if isinstance(each, list) else each for name, each in parameters.items()}


def formula_spec(text: str, parameters: Mapping[str, Any]) -> FormulaSpec:
    return FormulaSpec(formula=text, parameters=dict(parameters), code_sha256=fingerprint(text))


def _definitions(study: Study, entry: TaskEntry) -> dict[str, str]:
    own = (entry.model_extra or {}).get("facts")
    return checked_definitions(study.file.facts) | split_facts(own)[1]


def _machines(study: Study, entry: TaskEntry) -> dict[str, str]:
    """Read the machines. A results folder's copy stands in for a file that is gone."""
    texts, folder = {}, study.path.parent
    for name, file in (study.file.machines | entry.machines).items():
        kept = study.task_files.get(f"{entry.name or entry.id}: {name.lower()}")
        if kept and not (folder / str(file)).is_file():
            texts[name.lower()] = kept.text
        else:
            texts |= checked_machines({name: file}, folder)
    return texts


def with_facts(study: Study, entry: TaskEntry, task: Task) -> Task:
    common, definitions = study.file.parameters | entry.parameters, _definitions(study, entry)
    task = with_definitions(task, definitions, first_values(common), _machines(study, entry))
    if swept := sweeps_in(common).keys() & endings_in(task).parameters.keys():
        raise InputError(
            f"facts: success and failure cannot read the swept parameter {min(swept)!r}"
        )
    of_designs = {k: v for each in study.designs.values() for k, v in each.parameters.items()}
    check_definitions(task, first_values(of_designs | common))
    return task


def facts_spec(
    study: Study, entry: TaskEntry, task: Task, formulas: Iterable[str]
) -> FactsSpec | None:
    """Return the definitions that a run reads.

    The others are left out, so that adding a fact to a study does not retrain its runs.
    """
    definitions, roots = _definitions(study, entry), [*OUTCOMES, *propositions(task.machines)]
    used = definitions_used([*formulas, *roots], definitions) if definitions else {}
    if not (used or task.machines):
        return None
    parameters = endings_in(task).parameters
    return FactsSpec(formulas=used, parameters=parameters, machines=dict(task.machines))


def measures_of(
    study: Study, entry: TaskEntry, task: Task
) -> tuple[dict[str, FormulaSpec], list[ConstraintSpec]]:
    """Return the task's metrics and its constraints."""
    given = study.file.parameters | entry.parameters
    values, metrics, constraints = first_values(given), {}, {}
    layers = (study.file, entry, *study.designs.values())
    swept = {key for each in layers for key in sweeps_in(each.parameters | each.learner)}

    def check_fixed(read: Iterable[str]) -> None:
        if varying := sweeps_in(given).keys() & read:
            raise InputError(
                f"it reads the swept parameter {min(varying)!r}, so runs could not be compared; "
                "use a parameter with one value"
            )

    for name, text in (study.file.metrics | entry.metrics).items():
        with at(f"metrics.{name}"):
            if name.lower() in COLUMNS or name in swept or not name.isidentifier():
                raise InputError("a metric's name must be one word that no other column has")
            formula = parse_measure(text, task, values)
            check_fixed(formula.parameters)
        metrics[name] = formula_spec(text, formula.parameters)
    texts = [*study.file.constraints, *entry.constraints]
    for name, formula, bound, read in parse_constraints(texts, task, values):
        with at(f"constraint {name!r}"):
            check_fixed(read)
        spec = formula_spec(formula.text, read)
        constraints[name] = ConstraintSpec(**spec.model_dump(), name=name, bound=bound)
    return metrics, list(constraints.values())
