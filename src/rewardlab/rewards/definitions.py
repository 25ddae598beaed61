"""The facts that a user defines by formulas.

A formula that reads one gets its tree. `success` and `failure` become facts of the task instead,
because they end its episodes, and scores and findings read them too.
"""

import keyword
from collections.abc import Collection, Mapping
from copy import copy
from pathlib import Path
from types import MappingProxyType
from typing import Any

from rewardlab.core.errors import InputError, at
from rewardlab.core.usercode import is_reference
from rewardlab.rewards.endings import OUTCOMES, parse_endings
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.machine_file import read_machines
from rewardlab.rewards.monitored import monitored
from rewardlab.rewards.parsing import machine_facts
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.task import Task


def checked_definitions(given: Any) -> dict[str, str]:
    """Check the names and the kinds of the formulas. Names ignore case."""
    if not isinstance(given, Mapping):
        raise InputError('facts: write each as name = "formula"')
    definitions: dict[str, str] = {}
    for key, formula in given.items():
        name = _checked_name("facts", key, definitions)
        if type(formula) not in (str, int, float) or is_reference(str(formula)):
            raise InputError(f"facts.{name}: input should be a formula")
        definitions[name] = str(formula)
    return definitions


def checked_machines(files: Any, folder: Path = Path()) -> dict[str, str]:
    """Read each machine's file, and return the texts by name."""
    texts: dict[str, str] = {}
    for key, text in read_machines(files, folder).items():
        texts[_checked_name("machines", key, texts)] = text
    return texts


def _checked_name(table: str, key: Any, taken: Collection[str]) -> str:
    name = str(key).strip().lower()
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{table}: {key!r} cannot be used as a name in a formula; rename it")
    if name in taken:
        raise InputError(f"{table}: {name!r} is defined twice")
    return name


def plain_definitions(
    definitions: Mapping[str, str], machines: Mapping[str, str], facts: Collection[str]
) -> dict[str, str]:
    """Return the definitions other than the outcomes. No name may have two meanings."""
    plain = {name: text for name, text in definitions.items() if name not in OUTCOMES}
    if taken := plain.keys() & facts:
        raise InputError(f"facts.{min(taken)}: the task has a fact of that name; rename it")
    for name, machine in machine_facts(machines).items():
        if name in (*facts, *definitions, *OUTCOMES) or (name != machine and name in machines):
            raise InputError(f"machines.{machine}: there is another fact {name}; rename one")
    return plain


def split_facts(given: Any) -> tuple[list[str], dict[str, str]]:
    """Read `facts`, which lists names that `info` holds rarely, or else names formulas."""
    if isinstance(given, Mapping):
        return [], checked_definitions(given)
    if isinstance(given, str):
        raise InputError(f"facts: give a list of names, as in [{given!r}], or a table of formulas")
    return [str(name).lower() for name in given or ()], {}


def with_definitions(
    task: Task,
    definitions: Mapping[str, str],
    parameters: Mapping[str, float],
    machines: Mapping[str, str] = MappingProxyType({}),
) -> Task:
    """Return the task with these facts and machines. Its endings keep these `parameters`."""
    if not (definitions or machines):
        return task
    named = copy(task.unwrapped)
    named.definitions = plain_definitions(definitions, machines, named.facts)
    named.machines = dict(machines)
    return monitored(named, parse_endings(named, definitions, parameters))


def load_with_facts(name: str, options: Mapping[str, Any], parameters: Mapping[str, float]) -> Task:
    """Load a task, among whose options `facts` may name formulas, and `machines` files."""
    own = dict(options)
    given = own.pop("facts") if isinstance(own.get("facts"), Mapping) else {}
    machines = checked_machines(own.pop("machines", {}))
    task = with_definitions(load_task(name, own), checked_definitions(given), parameters, machines)
    check_definitions(task, parameters)
    return task


def check_definitions(task: Task, parameters: Mapping[str, float]) -> None:
    """Parse each named formula, whether or not anything reads it."""
    for name in task.definitions:
        with at(f"facts.{name}"):
            parse_formula(name, task, parameters)
