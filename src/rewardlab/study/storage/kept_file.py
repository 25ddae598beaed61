"""Keeps the study file in its results folder, as it was written, so the folder can be rerun."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from rewardlab.core.errors import InputError
from rewardlab.core.files import replacing
from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.study_file import TaskFile
from rewardlab.study.storage.store import DESIGN, SEARCH, STUDY, Store, reading, write_json
from rewardlab.tasks.loading import MAP

_MOST_SUGGESTED = 3


class KeptFile(BaseModel):
    """The key `file` of `study.json`. It has the text too, since users may edit the copy."""

    name: str = Field(pattern=r"^study\.(toml|csv)$")
    text: str
    home: str  # the folder from which its paths start, as seen from the results
    seeds: list[int] | None  # if the command gave others than the file does
    # The SHA-256 of the copy that this one replaces, which a kill may leave in its place.
    replaces: str | None = None


class Rerun(NamedTuple):
    """What a folder remembers of the command that filled it."""

    folder: Path
    file: Path
    as_if_at: Path  # where the file stood, under the study's name
    seeds: list[int] | None
    task_files: dict[str, TaskFile]


def kept_file_of(plan: Plan, folder: Path, seeds: list[int] | None) -> KeptFile | None:
    if plan.text is None:
        return None
    home = os.path.relpath(plan.path.parent.resolve(), folder.resolve())
    name = "study.csv" if plan.path.suffix.lower() in (".csv", ".tsv") else "study.toml"
    return KeptFile(
        name=name, text=plan.text, home=home if _names_files(plan) else ".", seeds=seeds
    )


def _names_files(plan: Plan) -> bool:
    return any(
        run.needs_code
        or (run.facts and run.facts.machines)
        or any(each.table_sha256 or MAP in each.options for each in run.tasks)
        for run in plan.runs
    )


def _kept(version: Mapping[str, Any]) -> KeptFile | None:
    return KeptFile.model_validate(version["file"]) if version.get("file") else None


def check_not_edited(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Refuse to replace a study file in the folder that no version has a copy of."""
    with reading(folder / STUDY):
        files = [each for each in (_kept(old), _kept(new)) if each]
    unedited = {_sha256(kept.text.encode()) for kept in files} | {kept.replaces for kept in files}
    for path in (folder / kept.name for kept in files):
        if path.is_file() and _sha256(path.read_bytes()) not in unedited:
            raise InputError(
                f"{path} has been edited, and this command would replace it; "
                "run that file, or move it out of the folder"
            )


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_version(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Write `study.json` and the study file, so that a kill at any point looks like no edit."""
    before, now = _kept(old), _kept(new)
    if before and before.name != (now and now.name):
        (folder / before.name).unlink(missing_ok=True)
    if now and (path := folder / now.name).is_file() and path.read_bytes() != now.text.encode():
        new = {**new, "file": now.model_dump() | {"replaces": _sha256(path.read_bytes())}}
    write_json(folder / STUDY, new)
    if now:
        with replacing(folder / now.name, binary=True) as file:
            file.write(now.text.encode())


def find_rerun(path: Path) -> Rerun | None:
    """Return what is needed to run a results folder, or the study file in it, once more."""
    store = Store(path if path.is_dir() else path.parent)
    if not (store.folder / STUDY).is_file():
        if path.is_dir():
            raise InputError(f"{path}: {_what_to_run_instead(path)}")
        return None
    if path.name == STUDY:
        raise InputError(f"{path}: it is the record of a study; run its folder, {path.parent}")
    if not path.is_dir() and path.name not in ("study.toml", "study.csv"):
        return None
    version = store.study()
    with reading(store.folder / STUDY):
        kept = _kept(version)
    if kept is None and path.is_dir():
        raise InputError(f"{path}: it keeps no study file; repeat the command that made it")
    if kept is None:
        return None
    with reading(store.folder / STUDY):
        file, home = store.folder / kept.name, (store.root.resolve() / kept.home).resolve()
        if not file.exists():
            write_version(store.folder, {}, version)
        is_unedited = file.read_bytes() == kept.text.encode()
        as_if_at = (home if home.is_dir() else store.root) / f"{version['name']}{file.suffix}"
        seeds = kept.seeds if is_unedited else None
        return Rerun(store.root, file, as_if_at, seeds, _task_files(version, store))


def _what_to_run_instead(folder: Path) -> str:
    """Advise a user who has named a folder that holds no study's results."""
    files = sorted(folder.glob("*.toml"))
    if (folder / DESIGN).is_file() or (folder / SEARCH / STUDY).is_file():
        advice = "it holds the results of `rewardlab design`; repeat that command to carry it on"
        return advice + (f", or run {files[0]} to train the reward that it chose" if files else "")
    above = [parent for parent in folder.parents if (parent / STUDY).is_file()]
    below = sorted(path.parent for path in folder.glob(f"*/{STUDY}"))
    nearby = " or ".join(map(str, (above[:1] or [*files, *below])[:_MOST_SUGGESTED]))
    return f"this folder holds no study's results; run {nearby or 'a study file'}"


def _task_files(version: Mapping[str, Any], store: Store) -> dict[str, TaskFile]:
    """Return the folder's copies of tables, maps and machines, for files that are gone."""
    tasks: dict[str, Any] = {}
    for run in version["runs"]:
        stages = (run.get("curriculum") or {}).get("stages", ())
        tasks |= {each["id"]: each for each in (run["task"], *stages)}
    found = {
        f"{run['task']['name']}: {name}": TaskFile("machine", text)
        for run in version["runs"]
        for name, text in (run.get("facts") or {}).get("machines", {}).items()
    }
    for name, task in tasks.items():
        if digest := task["table_sha256"]:
            with suppress(InputError):  # a run from the original file restores a damaged copy
                found[name] = TaskFile("table", store.table_text(digest))
        elif name.lower().endswith((".map", ".txt")):
            found[name] = TaskFile("map", task["options"][MAP])
    return found
