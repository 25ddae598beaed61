"""How an application adds its own measures of behaviour to a study's report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rewardlab.learn.evaluation import Episodes
from rewardlab.study.storage.evidence import Measurements
from rewardlab.tasks.task import Task


class BehaviourPlugin(NamedTuple):
    key: str  # under which the evidence stores its measurements
    # Takes the task, the seeds, and a function that plays a seed's agent. None skips the task.
    measure: Callable[[Task, Sequence[int], Callable[[int], Episodes]], Measurements | None]
    headings: Mapping[str, str]  # of the table's columns, by measure
    note: str  # stands under the table
    draw: Callable[[Measurements, str], Any]  # makes one design's figure, in a colour
    figure_name: str
    figure_description: str
