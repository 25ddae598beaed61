"""Turns a design's curriculum into its stages, and checks them against the study's own task."""

from collections.abc import Callable, Iterable
from typing import Any

from rewardlab.core.errors import InputError, at
from rewardlab.learn.curriculum import Pace
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.study.spec.runs import Curriculum, TaskSpec
from rewardlab.study.spec.study_file import Design, TaskEntry, task_table
from rewardlab.tasks.table.task import TableTask
from rewardlab.tasks.task import Task

Load = Callable[[str, TaskEntry], tuple[TaskSpec, Task]]
_NOT_OPTIONS = ("steps", "intent", "parameters", "learner", "constraints", "metrics", "machines")


def plan_curriculum(
    design: Design, entry: TaskEntry, own: tuple[TaskSpec, Task], load: Load
) -> tuple[Curriculum | None, list[Task]]:
    given = design.model_dump(include={*Pace.model_fields}, exclude_unset=True)
    if design.curriculum is None:
        if given:
            raise InputError(f"{next(iter(given))} has no effect without a curriculum")
        return None, []
    if {"advance_success", "advance_steps"} <= given.keys():
        raise InputError("give advance_success or advance_steps, not both")
    pace, stages = Pace.checked(given), []
    for number, value in enumerate(design.curriculum, 1):
        with at(f"curriculum, stage {number}"):
            stages.append(load(f"stage {number}", _stage_entry(value, entry)))
            _check_fits(stages[-1][1], own[1], pace)
    # The study's own task comes last, whether it is listed or not.
    if stages[-1][0].model_dump(exclude={"name"}) == own[0].model_dump(exclude={"name"}):
        stages.pop()
    if not stages:
        raise InputError("curriculum: list at least one stage before the study's own task")
    if pace.advance_steps is not None and len(pace.advance_steps) != len(stages):
        raise InputError(
            f"advance_steps needs {len(stages)} number(s): the step at which each stage ends"
        )
    return Curriculum(stages=[spec for spec, _ in stages], pace=pace), [task for _, task in stages]


def check_pace(pace: Pace, learner: PPOConfig) -> None:
    updates = [-(-step // learner.rollout_size) for step in pace.advance_steps or ()]
    if updates != sorted(set(updates)) or max(updates, default=0) >= learner.num_updates:
        raise InputError(
            f"advance_steps must rise, and leave at least one update ({learner.rollout_size:,} "
            "steps) for each stage and for the study's own task"
        )
    if pace.replay and learner.num_envs == 1:
        raise InputError("replay needs more than one environment")


def stage_ids(designs: Iterable[Design]) -> set[str]:
    stages = (stage for design in designs for stage in design.curriculum or ())
    return {str(task_table(stage).get("id")) for stage in stages}


def _stage_entry(value: Any, own: TaskEntry) -> TaskEntry:
    """Read a stage. A table that names no task changes options of the study's own."""
    table = task_table(value)
    if misplaced := table.keys() & _NOT_OPTIONS:
        raise InputError(f"a stage takes only a task and its options; remove {min(misplaced)}")
    inherited = {} if "id" in table else own.model_dump(exclude={"name", *_NOT_OPTIONS})
    return TaskEntry.checked(inherited | table)


def _check_fits(stage: Task, own: Task, pace: Pace) -> None:
    ours, theirs = own.layout, stage.layout
    names = [each.action_names if each.compiled else each.action_space() for each in (stage, own)]
    if (theirs.num_actions, theirs.continuous) != (ours.num_actions, ours.continuous) or (
        stage.compiled == own.compiled and names[0] != names[1]
    ):
        raise InputError("its actions differ from those of the study's task")
    if theirs != ours:
        raise InputError("its observations differ in shape or kind from those of the study's task")
    # An agent knows a table's state by its number.
    states = [
        each.table.states
        for each in (stage.unwrapped, own.unwrapped)
        if isinstance(each, TableTask)
    ]
    if states and states[0] != states[1]:
        raise InputError("it must name the same states as the study's table, in the same order")
    if pace.advance_steps is None and not (stage.has_goal and own.has_goal):
        raise InputError(
            "the stage or the study's task has no success to advance on; give advance_steps"
        )
