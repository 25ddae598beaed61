"""What a study asks of Grid Engine or Slurm for each of its jobs."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from rewardlab.core.settings import Settings, Whole

_DEFAULT_JOBS = 20
_Word = Annotated[str, Field(pattern=r"^[\w.][\w.@,:+-]*$")]


class JobOptions(Settings):
    """What goes into a job script, so that none of it can be a command."""

    queue: _Word | None = None
    memory: str = Field("2GB", pattern=r"^(?i)[1-9]\d{0,5}(\.\d+)? ?[MGT](i?B)?$")
    walltime: str = Field("04:00:00", pattern=r"^\d{1,4}:[0-5]\d:[0-5]\d$")
    interface: _Word | None = None
    directives: list[Annotated[str, Field(pattern=r"^-[ -~]+$")]] = Field(default_factory=list)
    jobs: Whole = Field(_DEFAULT_JOBS, ge=1, le=10_000)


@dataclass(frozen=True)
class JobRequest:
    system: str
    options: JobOptions
    wants_gpu: bool
