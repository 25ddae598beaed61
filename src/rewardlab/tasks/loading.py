"""From the name that a user gives to a task."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import Field

from rewardlab.errors import InputError, at, read_text, unknown
from rewardlab.tasks.gallery import GALLERY
from rewardlab.tasks.grid.energy_boxes import VARIANTS, EnergyOptions, energy_boxes
from rewardlab.tasks.grid.minigrid_levels import covered_ids, minigrid_options, minigrid_task
from rewardlab.tasks.table.published import published_task
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import MAX_MEGABYTES, parse_transitions
from rewardlab.tasks.task import MAX_STEPS_LIMIT, Task
from rewardlab.validation import Settings, Whole


class _Limit(Settings):
    max_steps: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)


def task_names() -> list[str]:
    return [*GALLERY, *VARIANTS, *covered_ids()]


def is_table(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def read_table(path: Path) -> str:
    with at(str(path)):
        return read_text(path, MAX_MEGABYTES)


def load_task(
    name: str,
    options: Mapping[str, Any],
    table_text: str | None = None,
    other_keys: Iterable[str] = (),
) -> Task:
    """`options` are `max_steps` and the task's own. A table is read unless its text is given.

    `other_keys` are the caller's own keys, of which an unknown option may be a misspelling.
    """
    accepted = _own_options(name)
    max_steps, own = _split(options)
    for key in own:
        if key not in accepted:
            raise unknown("key", key, [*accepted, "max_steps", *other_keys])
    if name in GALLERY:
        return GALLERY[name].task(max_steps)
    if name in VARIANTS:
        return energy_boxes(name, max_steps, own)
    if not is_table(name):
        return minigrid_task(name, max_steps, own)
    text = read_table(Path(name)) if table_text is None else table_text
    with at(name):
        table = parse_transitions(text)
        if max_steps is None:
            raise InputError("a table has no time limit of its own, so it needs max_steps")
    return TableTask(table, max_steps)


def load_for_audit(name: str, options: Mapping[str, Any]) -> Task:
    """As `load_task`, and also any Gymnasium id. Raises Undecided for one with no model."""
    if is_table(name) or name in task_names():
        return load_task(name, options)
    if ":" not in name and name not in gymnasium.registry:
        raise unknown("task", name, [*task_names(), *gymnasium.registry])
    return published_task(name, *_split(options))


def _split(options: Mapping[str, Any]) -> tuple[int | None, dict[str, Any]]:
    own = dict(options)
    return _Limit.checked({"max_steps": own.pop("max_steps", None)}).max_steps, own


def _own_options(name: str) -> list[str]:
    if is_table(name) or name in GALLERY:
        return []
    if name in VARIANTS:
        return list(EnergyOptions.model_fields)
    if name in covered_ids():
        return minigrid_options(name)
    if name in gymnasium.registry:
        raise InputError(
            f"the simulator does not cover the task {name!r}; `rewardlab list` shows those it does"
        )
    raise unknown("task", name, task_names())
