"""The facts that an environment reports: the numbers in its `info`, and those read inside it."""

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.tasks.gym.goals import goal_name, is_won
from rewardlab.tasks.gym.grid_facts import GridFactRecorder

Values = dict[str, float]
DURATION = " duration"  # under which an `InnerRecorder` gives it; no name in `info` has a space
INNER_FACTS = "rewardlab"  # the key under which a vector environment's copies pass theirs on
_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}
_MOST_KEYS = 4096


class InnerRecorder(Protocol):
    """Follows the unwrapped environment, which may take any number of steps for each outer one."""

    @property
    def facts(self) -> Collection[str]: ...

    @property
    def state_facts(self) -> Collection[str]: ...

    @property
    def clock_facts(self) -> Collection[str]: ...

    @property
    def is_grid(self) -> bool: ...

    def reset(self) -> Values:
        """Return the state facts that are known at an episode's start."""

    def take(self, terminated: bool) -> tuple[Values, Values]:
        """Return further state facts from before the steps since the last call, and their facts."""


class _GoalRecorder:
    facts = ("success", "failure")
    state_facts = ()
    clock_facts = ("t", "timeout")
    is_grid = False

    def __init__(self, name: str, env: Any) -> None:
        self._name, self._env = name, env

    def reset(self) -> Values:
        return {}

    def take(self, terminated: bool) -> tuple[Values, Values]:
        success = terminated and is_won(self._name, self._env)
        return {}, {"success": float(success), "failure": float(terminated and not success)}


def inner_recorder(env: Any) -> InnerRecorder | None:
    """Start to follow a MiniGrid environment or one of Gymnasium's goal tasks."""
    if isinstance(env.unwrapped, MiniGridEnv):
        return GridFactRecorder(env.unwrapped)
    return _GoalRecorder(name, env.unwrapped) if (name := goal_name(env.unwrapped)) else None


class Column(NamedTuple):
    """One fact in each copy of a vector environment."""

    values: np.ndarray
    is_present: np.ndarray

    def over(self, earlier: "Column | None") -> "Column":
        """Fill in the copies that lack the fact from another source."""
        if earlier is None:
            return self
        values = np.where(self.is_present, self.values, earlier.values)
        return Column(values, self.is_present | earlier.is_present)


def info_of_copy(info: Any, copy: int) -> dict[Any, Any]:
    """Return one copy's part of a vector environment's `info`, or of a list of their own."""
    if not isinstance(info, Mapping):
        return dict(info[copy] or {})
    part = {}
    for key, value in info.items():
        is_mask = str(key).startswith("_") and key[1:] in info
        if is_mask or not np.take(info.get(f"_{key}", True), copy, mode="clip"):
            continue
        if isinstance(value, Mapping):
            part[key] = info_of_copy(value, copy)
        else:
            part[key] = value[copy] if _is_batched(value) and copy < len(value) else value
    return part


def _is_batched(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


class InfoReader:
    """Reads numbers from `info` by the names of facts, and skips those that nothing reads."""

    def __init__(
        self, taken: Collection[str], wanted: Collection[str] | None, prefix: str = ""
    ) -> None:
        """A name that is `taken` gets `info_` in front. If `wanted` is None, all are."""
        if wanted is not None and "success" in wanted:
            wanted = {*wanted, "is_success"}
        self._taken, self._wanted, self._prefix = taken, wanted, prefix
        self._keys: dict[Any, tuple[str, InfoReader] | None] = {}

    def _look_up(self, key: Any) -> "tuple[str, InfoReader] | None":
        """Return the key's fact and a reader of what may be nested in it, if either is wanted."""
        if len(self._keys) > _MOST_KEYS:
            self._keys.clear()
        plain = self._prefix + re.sub(r"\W", "_", str(key).lower())
        name = f"info_{plain}" if plain in self._taken else plain
        prefix = "" if plain == INNER_FACTS else f"{plain}_"
        is_wanted = self._wanted is None or any(
            each == name or each.removeprefix("info_").startswith(prefix) or each.startswith(prefix)
            for each in self._wanted
        )
        nested = InfoReader(self._taken if prefix else (), self._wanted, prefix)
        return self._keys.setdefault(key, (name, nested) if is_wanted else None)

    def read(self, info: Mapping[Any, Any], facts: Values) -> Values:
        keys = self._keys
        for key, value in info.items():
            if not (found := keys[key] if key in keys else self._look_up(key)):
                continue
            if type(value) in _PLAIN_NUMBERS or isinstance(value, Real):
                facts[found[0]] = float(value)
            elif isinstance(value, Mapping):
                found[1].read(value, facts)
            elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
                facts[found[0]] = float(value.item())
        if "is_success" in facts and not self._prefix and "success" not in info:
            facts["success"] = facts["is_success"]
        return facts

    def read_all(self, info: Any, count: int) -> dict[str, Column]:
        """Read a vector environment's `info` as `read` would read each copy's."""
        if not isinstance(info, Mapping):
            return self._read_each([info_of_copy(info, copy) for copy in range(count)])
        columns, keys = dict[str, Column](), self._keys
        for key, value in info.items():
            if not (found := keys[key] if key in keys else self._look_up(key)):
                continue
            mask = np.broadcast_to(info.get(f"_{key}", True), count).astype(bool)
            if isinstance(value, Mapping):
                read = found[1].read_all(value, count)
            elif (numbers := _numbers(value)) is not None:
                is_fact = numbers.size in (1, count)
                read = {found[0]: Column(numbers.ravel(), mask)} if is_fact else {}
            elif _is_batched(value) and len(value) == count:
                # Gymnasium batches a NumPy bool as an object.
                read = self._read_each([{key: entry} for entry in value])
                if found[0] == "is_success":
                    read.pop("success", None)  # which is settled below, beside the other keys
            else:
                continue
            for name, (values, is_present) in read.items():
                if (is_present := is_present & mask).any():
                    columns[name] = Column(values, is_present).over(columns.get(name))
        if "is_success" in columns and not self._prefix:
            values, is_present = columns["is_success"]
            if "success" in info:
                is_present = is_present & ~np.asarray(info.get("_success", True), bool)
            columns["success"] = Column(values, is_present).over(columns.get("success"))
        return columns

    def _read_each(self, infos: Sequence[Mapping[Any, Any]]) -> dict[str, Column]:
        rows = [self.read(info, {}) for info in infos]
        return {
            name: Column(
                np.array([row.get(name, 0.0) for row in rows]),
                np.array([name in row for row in rows]),
            )
            for name in {name for row in rows for name in row}
        }


def _numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:  # a ragged list
        return None
    return array if array.dtype.kind in "biuf" else None


class Reporter:
    """Gives the reported facts of one environment. A fact that a step lacks is left out."""

    def __init__(self, reader: InfoReader, inner: InnerRecorder | None) -> None:
        self._reader, self._inner = reader, inner

    def reset(self, info: Mapping[Any, Any]) -> Values:
        return self._reader.read(info, self._inner.reset() if self._inner else {})

    def step(self, info: Mapping[Any, Any], terminated: bool) -> tuple[Values, Values]:
        """Return any further state facts from before the step, and the facts of the step."""
        earlier, facts = self._inner.take(terminated) if self._inner else ({}, {})
        if info:
            self._reader.read(info, facts)
        if self._inner and self._inner.is_grid:
            facts["failure"] = float(terminated and not facts.get("success"))
        return earlier, facts
