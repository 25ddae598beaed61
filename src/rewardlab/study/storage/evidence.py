"""What a report needs beyond the runs. Gathering it takes the task, so it is stored too."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from rewardlab.analysis.results import Audit
from rewardlab.core.data_files import DataFiles, edited_files
from rewardlab.core.errors import InputError
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.store import Store, read_json, write_json

EVIDENCE = "evidence"
Box = tuple[float, float, float, float]  # the least and most x, and the least and most y


class Landmark(BaseModel):
    """A wall or an object of a level.

    Besides MiniGrid's kinds there are "start", "bounds" for the whole level, and "fact" for a cell
    of a table in which that fact holds.
    """

    kind: str
    box: Box
    colour: str | None = None  # MiniGrid's name for it
    name: str | None = None  # of the fact


class Visits(BaseModel):
    shares: list[list[float]]  # [x, y], of the steps
    edges: Box
    is_grid: bool  # whose y runs downwards
    landmarks: list[Landmark] = []
    level: int | None = None  # if levels differ, the one on which all the episodes were played


class Measurements(BaseModel, extra="allow"):
    """What an application has measured of a design's agents. Further keys are its own."""

    by_seed: dict[int, dict[str, float]]


class Behaviour(BaseModel, extra="allow"):
    """What a design's agents do. Each further key holds one application's measurements."""

    __pydantic_extra__: dict[str, Measurements | None]

    median_seed: int
    visits: Visits | None = None


class References(BaseModel):
    """What playing the task has shown, apart from any training."""

    caution: str | None = None  # about its seeding
    copies_differ: bool = False
    policies: dict[str, dict[str, Any]] = {}  # the means of each of the user's, under this design


class Evidence(BaseModel):
    release: str = Field(default_factory=lambda: version("rewardlab"))
    seeds: list[int]
    audit: Audit
    random_intent: float | None = None
    behaviour: Behaviour | None = None
    references: References = References()
    data_files: DataFiles = {}  # what the user's code read while this was gathered

    @property
    def measurements(self) -> dict[str, Measurements]:
        stored = self.behaviour.__pydantic_extra__ if self.behaviour else {}
        return {key: each for key, each in stored.items() if each}

    @property
    def is_of_this_release(self) -> bool:
        return self.release == version("rewardlab")

    def is_current(self, seeds: list[int], intent_is_default: bool) -> bool:
        coverage = self.audit.coverage
        has_same_intent = coverage is None or coverage.intent_is_default == intent_is_default
        is_of_these_runs = self.seeds == seeds and has_same_intent
        return is_of_these_runs and self.is_of_this_release and not edited_files(self.data_files)


def evidence_path(store: Store, run: Run, suffix: str) -> Path:
    return store.folder / EVIDENCE / f"{run.condition}{suffix}"


def read_evidence(store: Store, run: Run) -> Evidence | None:
    """Return a design's evidence, or None if it is missing or damaged."""
    try:
        return Evidence.model_validate(read_json(evidence_path(store, run, ".json")))
    except (InputError, ValidationError):
        return None


def save_evidence(store: Store, run: Run, evidence: Evidence) -> None:
    path = evidence_path(store, run, ".json")
    path.parent.mkdir(exist_ok=True)
    write_json(path, evidence.model_dump(mode="json"), indent=None)
