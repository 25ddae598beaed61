"""The study file: finding it, reading it and checking its shape."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import gymnasium
from pydantic import ConfigDict, Field, field_validator

from rewardlab.core.errors import InputError, at, read_text, unknown
from rewardlab.core.settings import Settings, Whole, respelt
from rewardlab.learn.ppo.config import EvaluationConfig, PPOConfig
from rewardlab.rewards.definitions import checked_definitions
from rewardlab.tasks.loading import MAP, known_spelling, task_names
from rewardlab.tasks.table.gallery import GALLERY

MAX_RUNS = 10_000
_MAX_MEGABYTES = 1
_LARGEST_SEED = 2**32 - 1
_MOST_STAGES = 20
_GALLERY_STEPS = 200_000
_BUNDLED = Path(__file__).parent / "bundled"
_SLIPS = {
    "[\N{LEFT DOUBLE QUOTATION MARK}-\N{DOUBLE LOW-9 QUOTATION MARK}]": 'use straight quotes: "',
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    r"=\s*-?\d+,\d": "write decimals with a point, and thousands with _",
    r"=\s*(True|TRUE|False|FALSE)\b": "write true and false in lower case",
    r"^[^=\[]*$": "a line that is neither key = value nor a [table] needs a # in front",
    r"=\s*[^\s\"'\[{\d]": "text and formulas need quotes",
    r"\\": "write a path with / or in single quotes",
}


class Layer(Settings):
    """What a study, a task and a design may each set. A list is a sweep."""

    parameters: dict[str, Any] = Field(default_factory=dict)
    learner: dict[str, Any] = Field(default_factory=dict)

    @field_validator("learner")
    @classmethod
    def _respelt(cls, learner: dict[str, Any]) -> dict[str, Any]:
        settings = respelt(learner, PPOConfig.model_fields)
        return {
            key: each.lower() if isinstance(each, str) else each for key, each in settings.items()
        }

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        if key in PPOConfig.model_fields:
            return InputError(f"unknown key {key!r} here; it belongs under learner")
        if key == "baseline":
            return _misplaced(key)
        return super().unknown_key(key)

    def learner_settings(self) -> dict[str, Any]:
        return self.learner


class _TaskDefaults(Layer):
    steps: Whole | None = Field(None, ge=1, le=10**12)
    max_steps: Any = None
    intent: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    constraints: list[str] = Field(default_factory=list)
    metrics: dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]] = Field(
        default_factory=dict
    )
    machines: dict[str, Any] = Field(default_factory=dict)

    @field_validator("constraints", mode="before")
    @classmethod
    def _listed(cls, constraints: Any) -> Any:
        return [constraints] if isinstance(constraints, str) else constraints

    def learner_settings(self) -> dict[str, Any]:
        if self.steps is None:
            return self.learner
        if "total_timesteps" in self.learner:
            raise InputError("total_timesteps and steps are the same setting; keep one")
        return self.learner | {"total_timesteps": self.steps}


class TaskEntry(_TaskDefaults):
    """A task's table in a study. Any further key is an option of the task."""

    model_config = ConfigDict(extra="allow")
    id: str
    name: str | None = Field(None, min_length=1)


class Design(Layer):
    reward: str
    curriculum: list[Any] | None = Field(None, min_length=1, max_length=_MOST_STAGES)
    # The keys of a curriculum's pace, which checks them.
    advance_success: Any = None
    advance_steps: Any = None
    replay: Any = None


class StudyFile(_TaskDefaults):
    task: Any
    designs: dict[str, Any] = Field(default_factory=dict, min_length=1)
    description: str = ""
    # It names one of the designs, so a copy of the study with other designs must not inherit it.
    baseline: str | None = Field(None, exclude=True)
    seeds: Any = 5
    evaluations: dict[str, Any] = Field(default_factory=dict)
    facts: Any = Field(default_factory=dict)
    policies: dict[str, Any] = Field(default_factory=dict)


class TaskFile(NamedTuple):
    kind: str | None  # "table", "map" or "machine", and None for a task that is no file
    text: str


@dataclass(frozen=True)
class Study:
    path: Path
    file: StudyFile
    tasks: dict[str, TaskEntry]
    designs: dict[str, Design]
    seeds: list[int]
    evaluations: EvaluationConfig
    text: str | None = None  # of its file, as it was written
    task_files: Mapping[str, TaskFile] = field(default_factory=dict)  # for those that are gone


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.toml"))}


def is_built_in(name: object) -> bool:
    return name in GALLERY or name in bundled_studies()


def names_a_study(name: str) -> bool:
    """Tell a study from a task, where either may stand. The gallery's names are tasks."""
    return name.lower().endswith(".toml") or (name in bundled_studies() and name not in GALLERY)


def open_study(name: str, needs_designs: bool = True) -> Study:
    """Open a file, or else the bundled study or the gallery's task of that name."""
    path, bundled = Path(name), bundled_studies()
    if name in GALLERY and not path.is_file():
        return _gallery_study(name)
    if name in bundled and not path.is_file():
        path = bundled[name]
    if name.partition(":")[0].lower().endswith((".py", ".map")) or _is_a_task(name):
        raise InputError(
            f"{name} is not a study; write a TOML file with `task` and `[designs]`, or give the "
            "task to `rewardlab audit` or `rewardlab design`"
        )
    if not path.exists():
        beside = [str(other) for other in path.parent.glob("*.toml")]
        raise unknown("study", name, [*bundled, *GALLERY, *beside])
    with at(name):
        return read_study(path, needs_designs)


def _is_a_task(name: str) -> bool:
    is_known = name in gymnasium.registry or name in task_names()
    return is_known and not (is_built_in(name) or Path(name).exists())


def _gallery_study(name: str) -> Study:
    gallery_task = GALLERY[name]
    designs = {
        label: {"reward": design.reward, "learner": {"gamma": design.gamma}}
        for label, design in gallery_task.designs.items()
    }
    content = {"description": gallery_task.story, "task": name, "steps": _GALLERY_STEPS}
    return checked_study(Path(name), content | {"designs": designs})


def read_study(path: Path, needs_designs: bool = True) -> Study:
    text = read_text(path, _MAX_MEGABYTES, "write a study in TOML, or save experiments as CSV")
    try:
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}{_advice(text, str(error))}") from None
    return replace(checked_study(path, content, needs_designs), text=path.read_bytes().decode())


def _advice(text: str, message: str) -> str:
    """Guess the slip on the line at which the TOML parser stopped."""
    number = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1 if number else -1].strip(" \t")
    hints = (hint for pattern, hint in _SLIPS.items() if re.search(pattern, line))
    return "; ".join([f": {line!r:.80}", *islice(hints, 1)]) if line else ""


def checked_study(path: Path, content: Mapping[str, Any], needs_designs: bool = True) -> Study:
    file = StudyFile.checked(content)
    if needs_designs and not file.designs:
        raise InputError("the key 'designs' is required")
    designs = {}
    for name, design in file.designs.items():
        with at(f"designs.{name}"):
            if not isinstance(design, str | dict) or name == "constraints":
                check_not_misplaced(name)
            designs[name] = Design.checked(_table(design, "reward"))
    with at("task"):
        tasks = _tasks(file.task if isinstance(file.task, list) else [file.task])
    with at("seeds"):
        seeds = parse_seeds(file.seeds)
    with at("evaluations"):
        evaluations = EvaluationConfig.checked(file.evaluations)
    tables = {"facts": checked_definitions(file.facts), "policies": file.policies}
    for kind, table in (tables | {"metrics": file.metrics, "machines": file.machines}).items():
        for name in table:
            with at(kind):
                check_not_misplaced(name)
    return Study(path, file, tasks, designs, seeds, evaluations)


def check_not_misplaced(key: str) -> None:
    """Refuse a key of the study that stands inside a table.

    TOML gives a key to the last table above it, where `seeds = 10` would pass unnoticed.
    """
    # `baseline` is also a natural name for a design, a parameter or a policy.
    if key in StudyFile.model_fields and key != "baseline":
        raise _misplaced(key)


@contextmanager
def noticing_a_misplaced_baseline(study: Study) -> Iterator[None]:
    """Explain an error that comes from `baseline = "DESIGN"` standing inside a table."""
    try:
        yield
    except InputError as error:
        file = study.file
        tables = [file.designs, file.parameters, file.learner, file.facts, file.metrics]
        tables += [file.machines, *(entry.model_extra or {} for entry in study.tasks.values())]
        names = list(study.designs)
        if "baseline" in str(error) and any(table.get("baseline") in names for table in tables):
            raise _misplaced("baseline") from None
        raise


def _misplaced(key: str) -> InputError:
    return InputError(f"{key!r} is a key of the study; move it above the first [table]")


def _table(value: Any, main_key: str) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {main_key: value}


def task_table(value: Any) -> dict[str, Any]:
    """Normalise a task, which may be written as an id, a table, or a table with a map and no id."""
    table = respelt(_table(value, "id"), ["id", MAP])
    if isinstance(table.get("id"), str):
        table["id"] = known_spelling(table["id"])
    return {"id": MAP, **table} if MAP in table else table


def _tasks(entries: list[Any]) -> dict[str, TaskEntry]:
    if not entries:
        raise InputError("the list is empty")
    tasks = {}
    for value in entries:
        entry = TaskEntry.checked(task_table(value))
        name = entry.name or entry.id
        if name in tasks:
            raise InputError(f"{name!r} stands twice; give each its own name")
        tasks[name] = entry
    return tasks


def parse_seeds(value: Any) -> list[int]:
    """Read seeds. N is the seeds 1 to N, A-B is an inclusive range, and a list names each."""
    if isinstance(value, list) and all(type(seed) is int for seed in value):
        seeds = value
    elif match := re.fullmatch(r"\s*(?:(\d{1,12})\s*-\s*)?(\d{1,12})\s*", str(value)):
        first = int(match[1] or 1)
        seeds = list(range(first, min(int(match[2]), first + MAX_RUNS) + 1))
    else:
        raise InputError(f"{value!r:.40} is neither a count such as 10 nor a range such as 1-5")
    if not 1 <= len(seeds) <= MAX_RUNS:
        raise InputError(f"{value!r:.40} must give from 1 to {MAX_RUNS:,} seeds")
    if len(set(seeds)) < len(seeds) or not 0 <= min(seeds) <= max(seeds) <= _LARGEST_SEED:
        raise InputError(f"seeds must differ, and lie from 0 to {_LARGEST_SEED}")
    return seeds
