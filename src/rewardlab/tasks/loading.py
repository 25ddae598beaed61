"""Loads the task that a user names."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import gymnasium
from pydantic import Field

from rewardlab.core.errors import InputError, at, read_text, unknown
from rewardlab.core.settings import Settings, Whole
from rewardlab.core.usercode import referring
from rewardlab.tasks.grid.energy_boxes import VARIANTS, EnergyOptions, energy_boxes
from rewardlab.tasks.grid.maps import MapOptions, map_task
from rewardlab.tasks.grid.minigrid_levels import covered_ids
from rewardlab.tasks.grid.noisy_tv import TvOptions, noisy_tv
from rewardlab.tasks.room.task import RoomTask
from rewardlab.tasks.routing import environment_task, find_spec
from rewardlab.tasks.table.gallery import GALLERY
from rewardlab.tasks.table.office import office_world
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.table.transitions import MAX_MEGABYTES, parse_transitions
from rewardlab.tasks.task import MAX_STEPS_LIMIT, Task

MAP = "map"  # the id of a grid whose drawing is the option of that name


def _of_the_gallery(name: str, max_steps: int | None, options: Settings) -> Task:
    return GALLERY[name].task(max_steps)


# Each built-in task's options, and what builds it from its time limit and those.
_BUILT_IN: dict[str, tuple[type[Settings], Callable[[int | None, Any], Task]]] = {
    **{name: (Settings, partial(_of_the_gallery, name)) for name in GALLERY},
    **{name: (EnergyOptions, partial(energy_boxes, name)) for name in VARIANTS},
    "OfficeWorld": (Settings, lambda max_steps, options: office_world(max_steps)),
    "NoisyTV": (TvOptions, noisy_tv),
    "Room-2a": (Settings, lambda max_steps, options: RoomTask(max_steps, is_open=False)),
    "Room-2b": (Settings, lambda max_steps, options: RoomTask(max_steps, is_open=True)),
}
Options = TypeVar("Options", bound=Settings)


class _Limit(Settings):
    max_steps: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)


def task_names() -> list[str]:
    return [*_BUILT_IN, *covered_ids()]


def task_name(task: Any, objects: dict[str, Any]) -> str:
    """Return the name of a task that is given in Python. A class or a function joins `objects`."""
    check_not_built(task)
    return os.fspath(referring(task, objects))


def check_not_built(task: Any) -> None:
    if isinstance(task, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise InputError(
            "a task needs several copies of its environment, so give a class or a function "
            "that builds one, as in `lambda: MyEnv(size=5)`"
        )


def known_spelling(name: str) -> str:
    """Return a built-in task's name, in whatever letter case it was typed."""
    if name in gymnasium.registry:
        return name
    return {each.lower(): each for each in task_names()}.get(name.strip().lower(), name)


def is_csv(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def file_kind(name: str, folder: Path = Path()) -> Literal["table", "map"] | None:
    """Return what the file of this name holds, or None if the name is not a file's."""
    if is_csv(name):
        return "table"
    if name.lower().endswith(".map"):
        return "map"
    if name == MAP or name in _BUILT_IN or name in gymnasium.registry:
        return None
    if name.lower().endswith(".py"):
        raise InputError(f"{name}: name the class or function in it, as in {name}:MyEnv")
    if name.lower().endswith(".toml"):
        raise InputError(f"{name}: it is a study, and a task is needed here; name one of its tasks")
    if not (name.lower().endswith(".txt") or os.path.isfile(folder / name)):  # noqa: PTH113
        return None
    return "table" if re.search("(?i)state", read_task_file(folder / name)) else "map"


def _is_drawn(name: str) -> bool:
    """Tell whether a `map` among its options is a drawing, and not an argument of a constructor."""
    return name.lower().endswith((".map", ".txt")) or not (
        ":" in name or name in gymnasium.registry
    )


def _check_is_no_path(name: str) -> None:
    """Refuse a folder or a missing file, which must not be taken for a misspelt id."""
    if name in gymnasium.registry or ":" in name:
        return
    if os.path.isdir(name):  # noqa: PTH112
        raise InputError(f"{name}: it is a folder; name a task, a table, a map or file.py:Class")
    if re.search(r"\.[A-Za-z]\w{1,6}$", name) and name.islower():
        raise InputError(f"{name}: there is no such file")


def read_task_file(path: Path) -> str:
    with at(str(path)):
        return read_text(path, MAX_MEGABYTES, "save it as CSV")


def load_task(
    name: str,
    options: Mapping[str, Any],
    table_text: str | None = None,
    other_keys: Iterable[str] = (),
) -> Task:
    """Load a task by its name.

    `options` are `max_steps` and the task's own. A table is read unless its text is given.
    `other_keys` are the caller's own keys, of which an unknown option may be a misspelling.
    """
    name, own = known_spelling(name), dict(options)
    max_steps = _Limit.checked({"max_steps": own.pop("max_steps", None)}).max_steps

    def checked(kind: type[Options]) -> Options:
        if strange := own.keys() - kind.model_fields:
            raise unknown("key", min(strange), [*kind.model_fields, "max_steps", *other_keys])
        return kind.checked(own)

    if name in _BUILT_IN:
        settings, build = _BUILT_IN[name]
        return build(max_steps, checked(settings))
    kind: str | None = "table"
    if table_text is None:
        kind = "map" if MAP in own and _is_drawn(name) else file_kind(name)
    if name == MAP or kind == "map":
        if name != MAP and MAP not in own:
            own[MAP] = read_task_file(Path(name))
        return map_task(max_steps, checked(MapOptions))
    if kind is None:
        _check_is_no_path(name)
        spec = find_spec(name, _BUILT_IN)
        return environment_task(name, spec, max_steps, own, other_keys)
    checked(Settings)
    text = read_task_file(Path(name)) if table_text is None else table_text
    with at(name):
        table = parse_transitions(text)
        if max_steps is None:
            raise InputError("a table has no time limit of its own, so it needs max_steps")
    return TableTask(table, max_steps)
