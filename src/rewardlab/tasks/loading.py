"""From the name that a user gives to a task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import Field

from rewardlab.errors import InputError, at, read_text, unknown
from rewardlab.tasks.grid.energy_boxes import VARIANTS, energy_boxes
from rewardlab.tasks.grid.minigrid_levels import covered_ids, minigrid_task
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import MAX_MEGABYTES, parse_transitions
from rewardlab.tasks.task import MAX_STEPS_LIMIT, Task
from rewardlab.validation import Settings, Whole


class _Limit(Settings):
    max_steps: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)


def task_names() -> list[str]:
    return [*VARIANTS, *covered_ids()]


def is_table(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def read_table(path: Path) -> str:
    with at(str(path)):
        return read_text(path, MAX_MEGABYTES)


def load_task(name: str, options: Mapping[str, Any], table_text: str | None = None) -> Task:
    """`options` are `max_steps` and the task's own. A table is read unless its text is given."""
    own = {key: value for key, value in options.items() if key != "max_steps"}
    max_steps = _Limit.checked({"max_steps": options.get("max_steps")}).max_steps
    if is_table(name):
        _Limit.checked(own)
        text = read_table(Path(name)) if table_text is None else table_text
        with at(name):
            table = parse_transitions(text)
            if max_steps is None:
                raise InputError("a table has no time limit of its own, so it needs max_steps")
        return TableTask(table, max_steps)
    if name in VARIANTS:
        return energy_boxes(name, max_steps, own)
    if name in covered_ids():
        return minigrid_task(name, max_steps, own)
    if name in gymnasium.registry:
        raise InputError(
            f"the simulator does not cover the task {name!r}; `rewardlab list` shows those it does"
        )
    raise unknown("task", name, task_names())
