"""Says in one line how two versions of a study differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Listed = Mapping[str, Any]  # a run, as `study.json` lists it
_Group = tuple[str, str]  # a task's name and a design's
_MOST_CHANGES, _LONGEST_VALUE = 5, 60
_NOT_SETTINGS = ("folder", "swept", "design", "task.name", "data_version")
_NAMES = {"reward.formula": "the reward", "intent.formula": "the intent", "seed": "the seeds"}
# Their values mean nothing to a reader.
_OPAQUE = {
    "reward.code_sha256": "the reward's code",
    "intent.code_sha256": "the intent's code",
    "task.code_sha256": "the task's code",
    "task.table_sha256": "the table",
    "task.options.map": "the map",
    "task.simulator": "how this release simulates the task",
    "redraws_chance": "how this release draws the chance in a step",
    "curriculum.stages": "the curriculum",
    "constraints": "the constraints",
}


def changes_in_words(
    old: Sequence[Listed], new: Sequence[Listed], edited_files: Sequence[str]
) -> str:
    before, after = _settings(old), _settings(new)
    changes = [f"the data in {name} changed" for name in edited_files]
    for at, kind in enumerate(("task", "design")):
        had, has = (dict.fromkeys(group[at] for group in each) for each in (before, after))
        changes += [f"the {kind} {name!r} is new" for name in has if name not in had]
        changes += [f"the {kind} {name!r} is gone" for name in had if name not in has]
    shared, affected = [group for group in after if group in before], defaultdict(list)
    for group in shared:
        for key in dict.fromkeys([*before[group], *after[group]]):
            was, now = (each[group].get(key, {"none": None}) for each in (before, after))
            if was.keys() != now.keys():
                affected[_wording(key, list(was), list(now))].append(group)
    changes += [f"{what}{_where(groups, shared)} {how}" for (what, how), groups in affected.items()]
    if (more := len(changes) - _MOST_CHANGES) > 0:
        changes[_MOST_CHANGES:] = [f"and {more} more"]
    return "; ".join(changes) or "it has other combinations of the same settings"


def _settings(runs: Sequence[Listed]) -> dict[_Group, dict[str, dict[str, None]]]:
    """Return the values that each setting takes in each design, over its sweeps and seeds."""
    found: dict[_Group, Any] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        group = found[run.get("task", {}).get("name", ""), run.get("design", "")]
        for key, value in _flattened(run):
            group[key][repr(value)] = None
    return found


def _flattened(settings: Listed, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Leave out what is off or unset, as a release that lacked the setting did."""
    for name, value in settings.items():
        if (key := prefix + name) in _NOT_SETTINGS or value is False or value in (None, []):
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{key}.")
        elif key in _OPAQUE and isinstance(value, list):
            yield key, [dict(_flattened(each)) for each in value]
        else:
            yield key, value


def _wording(key: str, was: list[str], now: list[str]) -> tuple[str, str]:
    name = _OPAQUE.get(key) or _NAMES.get(key) or key.rpartition(".")[2]
    if key.startswith("metrics."):
        return f"the metric {key.split('.')[1]}", "changed"
    old, new = (_values(each, "False" if "True" in was + now else "none") for each in (was, now))
    if key in _OPAQUE or max(len(old), len(new)) > _LONGEST_VALUE:
        return name, "changed"
    return name, f"went from {old} to {new}"


def _values(texts: list[str], unset: str) -> str:
    if len(texts) > 2 and texts[0].isdecimal():
        first = int(texts[0])
        if texts == [str(first + at) for at in range(len(texts))]:
            return f"{texts[0]}-{texts[-1]}"
    listed = ", ".join(unset if each == "none" else each for each in texts)
    return f"[{listed}]" if len(texts) > 1 else listed


def _where(groups: Sequence[_Group], every: Sequence[_Group]) -> str:
    """Name the designs and tasks that a change affects, unless it affects all."""
    words = ""
    for at, link in ((1, "of"), (0, "on")):
        names, others = (dict.fromkeys(group[at] for group in each) for each in (groups, every))
        if len(names) < len(others):
            words += f" {link} {', '.join(map(repr, names))}"
    return words
