"""The results folder of `rewardlab design`, in which no answer to another question is lost."""

import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from rewardlab.core.errors import InputError, at
from rewardlab.core.files import PARTIAL, check_can_hold_results, replacing
from rewardlab.search.designing.brief import Brief
from rewardlab.study.storage.store import (
    CONFIRMATION,
    DESIGN,
    EARLIER,
    REPORT,
    SEARCH,
    read_json,
    write_json,
)

STUDY_FILE = "design.toml"


@dataclass(frozen=True)
class DesignFolder:
    path: Path
    question: str  # a hash of what the user asked
    version: str  # a hash of a run's settings, which also changes with the task's code

    @classmethod
    def for_question(cls, usual: Path, question: str, version: str) -> "DesignFolder":
        """Choose the folder that answers this question, or else the first that answers none."""
        numbered = usual.parent.glob(f"{usual.name}-[0-9]*")
        for path in (usual, *sorted(numbered)):
            if _stored(path).get("question") == question:
                return cls(path, question, version)
        paths = (usual if n == 1 else usual.with_name(f"{usual.name}-{n}") for n in count(1))
        # Release 0.8 did not record its question. Its runs may serve, and its answer is set aside.
        return cls(next(p for p in paths if "question" not in _stored(p)), question, version)

    def check(self) -> None:
        """Refuse a folder in which something of the user's would be replaced."""
        check_can_hold_results(self.path)
        names = {path.name for path in self.path.glob("[!.]*")}
        with at(str(self.path)):
            if names and SEARCH not in names:
                raise InputError(
                    "this folder holds files that `rewardlab design` did not write; choose another "
                    "folder with --out"
                )
        if self._study_text() not in (None, _stored(self.path).get("study_text")):
            raise InputError(
                f"{self.path}: its {STUDY_FILE} has been edited; move that file, or choose another "
                "folder with --out"
            )

    def set_aside(self) -> Path | None:
        """If the folder answers another question, copy that answer to `earlier/N` and return that.

        It is a copy, so that the next confirmation can reuse the baseline's runs.
        """
        stored = _stored(self.path)
        asked = stored.get("question"), stored.get("version")
        if "message" not in stored or asked == (self.question, self.version):
            return None
        place = next(p for n in count(1) if not (p := self.path / EARLIER / str(n)).exists())
        draft = place.with_suffix(PARTIAL)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        if stored.get("report") and (self.path / CONFIRMATION).is_dir():
            shutil.copytree(self.path / CONFIRMATION, draft / CONFIRMATION)
            stored["report"] = str(place / CONFIRMATION / REPORT)
        if stored.get("study") and (text := self._study_text()):
            moved = Brief(tomllib.loads(text), self.path / STUDY_FILE).seen_from(place)
            stored |= {"study": str(place / STUDY_FILE), "study_text": _write_toml(draft, moved)}
        write_json(draft / DESIGN, stored)
        draft.rename(place)
        self.write_study(None)
        return place

    def write_study(self, study: Mapping[str, Any] | None) -> None:
        """Replace the study file, and with it any answer."""
        # In this order, a kill never leaves a file that looks edited.
        (self.path / STUDY_FILE).unlink(missing_ok=True)
        self._record({}, _as_toml(study) if study else None)
        if study:
            _write_toml(self.path, study)

    def write_answer(self, answer: Mapping[str, Any]) -> None:
        if not answer["study"]:  # a study of a rejected reward must not pass for the answer
            self.write_study(None)
        self._record(answer, self._study_text())

    def _record(self, answer: Mapping[str, Any], study_text: str | None) -> None:
        """The study's text is recorded so that a later edit of its file is noticed."""
        about = {"question": self.question, "version": self.version, "study_text": study_text}
        write_json(self.path / DESIGN, {**answer, **about})

    def _study_text(self) -> str | None:
        file = self.path / STUDY_FILE
        return file.read_bytes().decode(errors="replace") if file.is_file() else None


def _stored(folder: Path) -> dict[str, Any]:
    return read_json(folder / DESIGN) if (folder / DESIGN).is_file() else {}


def _as_toml(study: Mapping[str, Any]) -> str:
    return tomli_w.dumps(study, multiline_strings=True)


def _write_toml(folder: Path, study: Mapping[str, Any]) -> str:
    with replacing(folder / STUDY_FILE) as file:
        file.write(text := _as_toml(study))
    return text
