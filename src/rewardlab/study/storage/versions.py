"""Lets a results folder follow its study. Each earlier version keeps its runs and its report."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from rewardlab.core.errors import InputError, at
from rewardlab.core.files import PARTIAL, check_can_hold_results
from rewardlab.study.storage.changes import changes_in_words
from rewardlab.study.storage.evidence import EVIDENCE
from rewardlab.study.storage.kept_file import check_not_edited, write_version
from rewardlab.study.storage.store import (
    CHECKPOINTS,
    CLUSTER_LOGS,
    DESIGN,
    EARLIER,
    FIGURES,
    FORMAT_VERSION,
    REPORT,
    STUDY,
    SUMMARY,
    TABLES,
    Store,
    StoredRun,
    checkpoint_name,
    reading,
)
from rewardlab.study.storage.tables import CURVES, EVALUATIONS, TERMS

Version = Mapping[str, Any]  # the content of a `study.json`
# What does not make a folder somebody's: hidden files, a file manager's, and our own leftovers.
_IGNORED_FILES = (".*", "Thumbs.db", "desktop.ini", f"{STUDY}*{PARTIAL}", CLUSTER_LOGS)
_PLACES_OF_WRITES = (".", EVIDENCE, FIGURES, TABLES, f"{EARLIER}/**")
_REPORT_FILES = (REPORT, SUMMARY, CURVES, EVALUATIONS, TERMS)
_ADVICE = "choose another folder with --out"


@contextmanager
def claim(
    store: Store,
    runs: Sequence[StoredRun],
    about: Mapping[str, Any],
    edited_files: Sequence[str] = (),
) -> Iterator[str | None]:
    """Lock the folder and list these runs in it. Yield a line on what has changed, or None."""
    new = {**about, "runs": [{"folder": run.folder, **run.model_dump(mode="json")} for run in runs]}
    _versions_that_admit(new, store)  # before the lock, which would leave its file in the folder
    with store.locked():
        versions, change = _versions_that_admit(new, store), None
        old = versions.pop(store.folder, {})
        if old and _folders(old) != _folders(new):
            words = changes_in_words(old["runs"], new["runs"], edited_files)
            change = f"The study has changed: {words}."
            if _has_results(old, store):
                change += f" The earlier report is in {_set_aside(old, versions, store)}"
        elif old.get("file") and not new.get("file"):
            new["file"] = old["file"]  # which still describes these runs
        write_version(store.folder, old, new)
        yield change
        if all(map(store.is_finished, runs)):
            _clear_checkpoints(store, runs)
        for place in _PLACES_OF_WRITES:
            for left_by_a_kill in store.folder.glob(f"{place}/*.*.*{PARTIAL}"):
                left_by_a_kill.unlink()


def stored_versions(store: Store) -> dict[Path, Version]:
    """Return each version by its folder, or refuse a folder that is not rewardlab's to write in."""
    check_can_hold_results(store.folder)
    with at(str(store.folder)):
        if store.root != store.folder:
            raise InputError(f"holds an earlier version of the study in {store.root}; {_ADVICE}")
        try:
            names = [path.name for path in store.folder.iterdir()]
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"cannot hold results: {error.strerror}") from None
        if all(any(fnmatch(name, each) for each in _IGNORED_FILES) for name in names):
            return {}
        if DESIGN in names:
            raise InputError(f"holds the results of `rewardlab design`; {_ADVICE}")
        try:
            current = json.loads((store.folder / STUDY).read_bytes())
            stored = current["format_version"]
        except (OSError, KeyError, TypeError, ValueError):
            raise InputError(f"holds files that are not a study's results; {_ADVICE}") from None
        if stored != FORMAT_VERSION:
            raise InputError(f"holds results in the unknown format {stored!r}; {_ADVICE}")
    earlier = [path.parent for path in store.folder.glob(f"{EARLIER}/*/{STUDY}")]
    versions = {store.folder: current} | {each: Store(each).study() for each in earlier}
    for folder, version in versions.items():
        with reading(folder / STUDY):
            _folders(version), _tasks(version)  # these raise if the file is damaged
    return versions


def _versions_that_admit(new: Version, store: Store) -> dict[Path, Version]:
    """Return the stored versions, or refuse a study that is unrelated to all of them."""
    versions = stored_versions(store)
    if not versions:
        return versions
    current, work = versions[store.folder], ("runs/*/seed-*", f"{CHECKPOINTS}/*.checkpoint")
    has_work = any(any(store.folder.glob(pattern)) for pattern in work)
    if has_work and not any(_is_related(each, new) for each in versions.values()):
        reason = "no task" if not _shares_a_task(current, new) else "neither a name nor a design"
        raise InputError(
            f"{store.folder}: holds a different study, {current.get('name')!r}, "
            f"which shares {reason} with this one; {_ADVICE}"
        )
    check_not_edited(store.folder, current, new)
    return versions


def _is_related(old: Version, new: Version) -> bool:
    """Tell whether two versions share a task, and also their name or a design's name."""
    designs = [{run["design"] for run in each["runs"] if "design" in run} for each in (old, new)]
    is_alike = old.get("name") == new.get("name") or bool(designs[0] & designs[1])
    return is_alike and _shares_a_task(old, new)


def _shares_a_task(old: Version, new: Version) -> bool:
    return bool(_tasks(old) & _tasks(new))


def _tasks(version: Version) -> set[str]:
    """Return the ids and names of its tasks. Runs that have none go by their study's name."""
    tasks = [run["task"] for run in version["runs"] if "task" in run]
    return {task[key] for task in tasks for key in ("id", "name")} or {version["name"]}


def _folders(version: Version) -> set[str]:
    return {run["folder"] for run in version["runs"]}


def _has_results(version: Version, store: Store) -> bool:
    return any((store.root / folder).is_dir() for folder in _folders(version))


def _set_aside(old: Version, earlier: Mapping[Path, Version], store: Store) -> Path:
    """Move a version's report to `earlier/N`. A version that is there already keeps its N."""
    numbers = [int(path.name) for path in earlier if path.name.isdecimal()]
    same = (path for path, version in earlier.items() if _folders(version) == _folders(old))
    place = next(same, store.folder / EARLIER / str(max(numbers, default=0) + 1))
    place.mkdir(parents=True, exist_ok=True)
    # The folder keeps its evidence too, for the designs that stay or come back.
    conditions = {Path(folder).parent.name for folder in _folders(old)}
    for path in store.folder.glob(f"{EVIDENCE}/*"):
        if path.stem in conditions:
            (place / EVIDENCE).mkdir(exist_ok=True)
            shutil.copyfile(path, place / EVIDENCE / path.name)
    write_version(place, {}, old)
    for path in [
        *(store.folder / name for name in _REPORT_FILES),
        *store.folder.glob(f"{FIGURES}/*"),
    ]:
        if path.is_file():
            moved = place / path.relative_to(store.folder)
            moved.parent.mkdir(exist_ok=True)
            path.replace(moved)
    return place


def _clear_checkpoints(store: Store, runs: Sequence[StoredRun]) -> None:
    """Remove all but the checkpoints of other versions' runs, to which the study may return."""
    own = set(map(checkpoint_name, runs))
    for path in store.folder.glob(f"{CHECKPOINTS}/*"):
        if path.suffix != ".checkpoint" or path.stem in own:
            with suppress(OSError):
                path.unlink()
    with suppress(OSError):
        (store.folder / CHECKPOINTS).rmdir()
