"""Reads a reward machine in the text format of Toro Icarte et al. (2022). Nothing in it is run."""

import ast
import math
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from rewardlab.core.errors import InputError, at, read_text
from rewardlab.rewards.machine import Edge, Machine, check_size

NO_EDGE = -1  # the label of the state that a step with no edge leads to
STATE, DONE = "_state", "_done"  # follow a machine's name in the names of its other facts
_MAX_MEGABYTES, _MOST_EDGES = 1, 2000
_EDGE = "(0, 1, 'a&!b', ConstantRewardFunction(1))"
_WORDS = {
    r"&+": " and ",
    r"\|+": " or ",
    "[!~]": " not ",
    r"(?i)\btrue\b": "1",
    r"(?i)\bfalse\b": "0",
}


class MachineFile(NamedTuple):
    machine: Machine
    conditions: dict[str, int]  # each as a formula, with the first line on which it stands
    terminal: list[int]  # labels


def read_machines(files: Any, folder: Path = Path()) -> dict[str, str]:
    """Return the text of each machine, by its name. Each has been checked."""
    if not isinstance(files, Mapping):
        raise InputError('machines: write each as name = "file.txt"')
    texts = {}
    for name, file in files.items():
        if not isinstance(file, str | PathLike):
            raise InputError(f"machines.{name}: input should be the name of a file")
        with at(f"machines.{name}: {file}"):
            texts[name] = read_text(folder / file, _MAX_MEGABYTES)
            parse_machine(texts[name])
    return texts


@lru_cache(maxsize=64)
def parse_machine(text: str) -> MachineFile:
    lines = [
        (number, content)
        for number, line in enumerate(text.split("\n"), 1)
        if (content := line.partition("#")[0].strip().rstrip(",;"))
    ]
    if len(lines) < 3:
        raise InputError(
            "the file needs a line with the first state, a line with the terminal states, and "
            "then the edges"
        )
    if len(lines) - 2 > _MOST_EDGES:
        raise InputError(f"its {len(lines) - 2:,} edges are over the limit of {_MOST_EDGES:,}")
    with at(f"line {lines[0][0]}"):
        start = _state(_syntax(lines[0][1], "the first state, such as 0"))
    with at(f"line {lines[1][0]}"):
        terminal = _terminal(lines[1][1])
        if start in terminal:
            raise InputError("the first state is terminal, so no episode could begin")
    numbers, conditions, edges = {start: 0}, dict[str, int](), []
    for number, line in lines[2:]:
        with at(f"line {number}"):
            source, target, condition, reward = _edge(line)
            if source not in terminal:
                place = [*conditions, condition].index(condition)
                conditions.setdefault(condition, number)
                ends = (numbers.setdefault(each, len(numbers)) for each in (source, target))
                edges.append(Edge(next(ends), place, next(ends), reward))
                check_size(len(numbers) + 1)
    if not any(edge.state == 0 for edge in edges):
        raise InputError(f"line {lines[0][0]}: no edge leaves the first state, {start}")
    numbers[NO_EDGE] = len(numbers)
    machine = Machine(
        labels=tuple(numbers),
        edges=tuple(sorted(edges, key=lambda edge: edge.state)),
        otherwise=numbers[NO_EDGE],
        terminal=tuple(numbers[each] for each in terminal if each in numbers),
    )
    return MachineFile(machine, conditions, terminal)


def _syntax(line: str, wanted: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        hint = "" if line.isascii() else "; use straight quotes and plain spaces"
        raise InputError(f"cannot read {line!r:.60} as {wanted}{hint}") from None


def _state(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as state) if state < 10**9:
            return int(state)
    raise InputError("a state must be a whole number from 0 up")


def _terminal(line: str) -> list[int]:
    wanted = "the list of terminal states, such as [2] or []"
    match node := _syntax(line, wanted):
        case ast.Tuple([_, _, ast.Constant(str()), _]):
            raise InputError(f"this line is an edge, but {wanted} must come first")
        case ast.List(states) | ast.Tuple(states) | ast.Set(states):
            return [_state(each) for each in states]
    return [_state(node)]


def _edge(line: str) -> tuple[int, int, str, float]:
    match _syntax(line, f"an edge, such as {_EDGE}"):
        case ast.Tuple([source, target, ast.Constant(str() as condition), reward]):
            if not re.fullmatch(r"[\w\s&|!~()]+", condition):
                raise InputError("a condition holds only names, brackets, &, | and !")
            for pattern, words in _WORDS.items():
                condition = re.sub(pattern, words, condition)
            return _state(source), _state(target), " ".join(condition.split()), _reward(reward)
    raise InputError(f"write an edge as {_EDGE}")


def _reward(node: ast.expr) -> float:
    match node:
        case ast.Call(ast.Name(name), [amount], []) if name.lower() == "constantrewardfunction":
            return _reward(amount)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() as size):
            return _reward(size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.Constant(int() | float() as value) if abs(value) < 1e308 and math.isfinite(value):
            return float(value)
    raise InputError(
        "a reward must be a number or ConstantRewardFunction(number); "
        "write any other in the design's formula, with the machine's state"
    )
