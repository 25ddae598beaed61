"""What a reward is to be designed for: one task, an intent and a learner, as a study's keys."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.usercode import FILE_REFERENCE
from rewardlab.search.designing.options import DesignOptions
from rewardlab.study.spec.definitions import sweeps_in
from rewardlab.study.spec.plan import Plan, plan_study
from rewardlab.study.spec.study_file import Study, checked_study, task_table

_MERGED = ("parameters", "learner", "metrics", "machines")  # a task's own join the study's


@dataclass(frozen=True)
class Brief:
    content: Mapping[str, Any]  # a study without designs, whose one task is a table
    path: Path  # as if it were a file there
    own_designs: Sequence[tuple[str, Mapping[str, float]]] = ()  # with their parameters

    def with_keys(self, **keys: Any) -> "Brief":
        return replace(self, content={**self.content, **keys})

    def plan(self, rewards: Sequence[str], seeds: Sequence[int], **keys: Any) -> Plan:
        """Plan a design of each reward, which is named after its formula."""
        content = {**self.content, **keys, "designs": {each: each for each in rewards}}
        return plan_study(checked_study(self.path, content), seeds)

    def seen_from(self, folder: Path) -> dict[str, Any]:
        """Return its content, with paths that start from another folder."""

        def moved(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: moved(each) for key, each in value.items()}
            return self._moved_path(value, folder) if isinstance(value, str) else value

        content, (task,) = dict(self.content), self.content["task"]
        content |= {
            key: moved(content[key])
            for key in ("machines", "metrics", "policies")
            if key in content
        }
        named = {"name": task["id"]} if moved(task["id"]) != task["id"] else {}
        return content | {"task": [named | task | {"id": moved(task["id"])}]}

    def _moved_path(self, text: str, folder: Path) -> str:
        file, member = text, ""
        if match := FILE_REFERENCE.fullmatch(text.strip()):
            file, member = match[1], f":{match[2]}"
        elif ":" in text:  # a module, which is found beside the study
            module, _, name = text.partition(":")
            file, member = module.replace(".", "/") + ".py", f":{name}"
        path = self.path.parent / file
        if not os.path.isfile(path):  # noqa: PTH113
            return text
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() + member


def brief_of_a_task(name: str, task_options: Mapping[str, Any], options: DesignOptions) -> Brief:
    if options.task_name:
        raise InputError(
            "task_name chooses among a study's tasks; leave it out, as you gave a single task"
        )
    own = dict(task_options)
    content = {"machines": {k: os.fspath(v) for k, v in own.pop("machines", {}).items()}}
    if isinstance(own.get("facts"), Mapping):
        content["facts"] = own.pop("facts")
    return _brief(content | {"task": [task_table({"id": name, **own})]}, Path("design"), options)


def brief_of_a_study(study: Study, options: DesignOptions) -> Brief:
    name, *others = [options.task_name] if options.task_name else study.tasks
    if others:
        raise InputError(
            f"choose one of the study's tasks with --task-name: {', '.join(study.tasks)}"
        )
    if name not in study.tasks:
        raise unknown("task of the study", name, study.tasks)
    content = study.file.model_dump(exclude_unset=True, exclude={"designs", "seeds", "description"})
    task = study.tasks[name].model_dump(exclude_unset=True)
    for key in _MERGED:
        content[key] = content.get(key, {}) | task.pop(key, {})
    content["constraints"] = content.get("constraints", []) + task.pop("constraints", [])
    content |= {key: task.pop(key) for key in ("steps", "intent") if key in task}
    if swept := sweeps_in(content["learner"]):
        raise InputError(
            f"learner: a reward is designed for one learner, so give {min(swept)} one value"
        )
    if "total_timesteps" in content["learner"]:
        content["steps"] = content["learner"].pop("total_timesteps")
    given, swept = content["parameters"], sweeps_in(content["parameters"])
    content["parameters"] = {key: each for key, each in given.items() if key not in swept}
    own = [
        (each.reward, content["parameters"] | each.parameters)
        for each in study.designs.values()
        if not (each.learner or each.curriculum or sweeps_in(each.parameters))
    ]
    return replace(_brief(content | {"task": [task]}, study.path, options), own_designs=own)


def _brief(content: dict[str, Any], path: Path, options: DesignOptions) -> Brief:
    content["parameters"] = content.get("parameters", {}) | options.parameters
    content["constraints"] = [*content.get("constraints", ()), *options.constraints]
    content |= options.model_dump(include={"intent", "steps"}, exclude_none=True)
    return Brief({key: each for key, each in content.items() if each not in ({}, [], None)}, path)
