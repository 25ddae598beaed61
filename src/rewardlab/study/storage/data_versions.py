"""Keeps apart the runs of one design that were trained on different contents of its data files.

Only training shows which files a run reads, so they cannot be part of its name in advance. Each
run stores their hashes, and a design takes another `data_version` when those no longer match.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

from rewardlab.core.data_files import OUTPUT, edited_files, merged, path_of, shown
from rewardlab.core.errors import InputError
from rewardlab.core.file_watch import stamp_of
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import Run, conditions
from rewardlab.study.storage.store import DATA_FILES, RUN, Store, read_json

_COPYING_NS = 1_000_000_000  # copying a project gives its files times about this far apart


def with_current_data(
    plan: Plan, store: Store, listed: Iterable[Run], last: Collection[str]
) -> Plan:
    """Give each design the newest data version whose files are unchanged, or else a new one.

    `listed` has a stored run of each design in any version of the study. `last` has the conditions
    of the version that the folder holds now.
    """
    newest = max((run.data_version for run in listed), default=0)
    runs, edited = [], set[str]()
    for seeds in conditions(plan.runs):
        edits: dict[int, list[str]] = {}
        for version in count():
            run = _at_version(seeds[0], version)
            if records := _records(run, store):
                edits[version] = _edits_since(records, run, plan)
                edited.update(edits[version] if run.condition in last else ())
            elif version >= newest:
                break
        current = [version for version, names in edits.items() if not names]
        chosen = max(current, default=next(version for version in count() if version not in edits))
        runs += [_at_version(run, chosen) for run in seeds]
    return replace(plan, runs=runs, edited_files=sorted(edited))


def _at_version(run: Run, version: int) -> Run:
    return run.model_copy(update={"data_version": version})


def _records(run: Run, store: Store) -> dict[Path, Mapping[str, str] | None]:
    """Return the data files of each stored seed. Runs before release 0.9 did not record them."""
    records = {}
    for path in (store.root / run.folder).parent.glob(f"seed-*[0-9]/{RUN}"):
        try:
            records[path] = read_json(path).get(DATA_FILES)
        except InputError:  # whatever reads this run will name the damage
            records[path] = {}
    return records


def _edits_since(
    records: Mapping[Path, Mapping[str, str] | None], run: Run, plan: Plan
) -> list[str]:
    recorded = merged(*filter(None, records.values()))
    edits = edited_files(recorded)
    # Planning may have read a file that these runs have no hash of. Only its date can tell then.
    unhashed = dict(plan.data_files.get(run.task.name, {}))
    if None in records.values():
        unhashed |= plan.data_files.get("", {})
    trained_ns = min(path.stat().st_mtime_ns for path in records)
    for name, digest in unhashed.items():
        stamp = stamp_of(path_of(name))
        is_newer = stamp and stamp.modified_ns > trained_ns + _COPYING_NS
        if is_newer and digest != OUTPUT and name not in recorded:
            edits.append(shown(name))
    return edits
