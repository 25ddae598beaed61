"""The original study's experiment files: a CSV with one configuration in each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rewardlab.core.errors import InputError, at, read_text
from rewardlab.dissertation.flags import Flags
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.study.spec.plan import Plan, plan_study
from rewardlab.study.spec.runs import Run
from rewardlab.study.spec.study_file import MAX_RUNS, checked_study
from rewardlab.tasks.table.sheet import NOTE_COLUMNS, read_sheet
from rewardlab.tasks.task import Task

DEFAULT_SEEDS = (1, 2, 3, 4, 5)
_MAX_MEGABYTES = 1
_MAX_ROWS = 1000
_TEXT_COLUMNS = ("env_id", "wandb_project", "preset", "network", "time_limit")


def _rows(path: Path) -> dict[int, dict[str, Any]]:
    """Read each row's settings, by line. An empty cell leaves its setting at the default."""
    sheet = read_sheet(read_text(path, _MAX_MEGABYTES, "save it as CSV"), ["env_id"], _MAX_ROWS)
    rows: dict[int, dict[str, Any]] = {line: {} for line in sheet.lines}
    for name, cells in sheet.columns.items():
        if name in NOTE_COLUMNS:
            continue
        if name not in (*Flags.model_fields, *PPOConfig.model_fields, *_TEXT_COLUMNS):
            raise Flags.unknown_key(name)
        values: Sequence[Any] = cells
        if name not in _TEXT_COLUMNS:
            sheet.columns[name] = cells = ["" if cell.lower() == "none" else cell for cell in cells]
            values = sheet.numbers(name, 0)
        for line, cell, value in zip(sheet.lines, cells, values, strict=True):
            if cell:
                rows[line][name] = value
            elif name == "env_id":
                raise InputError(f"line {line}: env_id is empty")
    return rows


def plan_experiments(file: Path, seeds: Sequence[int], as_if_at: Path | None = None) -> Plan:
    """`as_if_at` gives the study its name, and the folder from which its paths start."""
    groups: dict[str, dict[str, dict[str, tuple[Run, str | None]]]] = {}
    tasks: dict[str, Task] = {}
    entries: dict[str, dict[str, Any]] = {}
    rows, path = _rows(file), as_if_at or file
    if len({repr(row) for row in rows.values()}) * len(seeds) > MAX_RUNS:
        raise InputError(f"the study is over the limit of {MAX_RUNS:,} runs")
    for line, row in rows.items():
        project = row.pop("wandb_project", None)
        learner = {key: row.pop(key) for key in list(row) if key in PPOConfig.model_fields}
        with at(f"line {line}"):
            flags = Flags.checked(row)
            entry = flags.task()
            with at("task"):
                name, design = flags.design_for(entry)
            content = {
                "task": entry | {"name": _task_name(entry, entries)},
                "designs": {name: design},
                "learner": {"preset": "dissertation"} | learner,
            }
            plan = plan_study(checked_study(path, content), [0])
        (run,) = plan.runs
        tasks |= plan.tasks
        groups.setdefault(run.task.name, {}).setdefault(name, {})[run.folder] = run, project

    runs: list[Run] = []
    projects: dict[str, str] = {}
    for group in (group for designs in groups.values() for group in designs.values()):
        settings = [run.reward.parameters | run.learner.model_dump() for run, _ in group.values()]
        keys = dict.fromkeys(key for each in settings for key in each)
        varying = [key for key in keys if len({each.get(key) for each in settings}) > 1]
        for (run, project), own in zip(group.values(), settings, strict=True):
            swept = {key: own.get(key, 0) for key in varying}
            copies = [run.model_copy(update={"seed": seed, "swept": swept}) for seed in seeds]
            runs += copies
            projects |= {copy.folder: project for copy in copies if project}
    return Plan(path, "", runs, {}, tasks, projects, tasks.keys(), file.read_bytes().decode())


def _task_name(entry: dict[str, Any], entries: dict[str, dict[str, Any]]) -> str:
    """Name a task by its id, and add its options if another task has that name already."""
    options = ", ".join(f"{key} = {value}" for key, value in entry.items() if key != "id")
    is_first = entries.setdefault(entry["id"], entry) == entry
    return entry["id"] if is_first else f"{entry['id']} ({options or 'plain'})"
