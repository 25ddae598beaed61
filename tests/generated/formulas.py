"""A plain reading of formulas, one step at a time, as the manual defines them.

Python's own parser gives the tree, so precedence is Python's.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

from generated.worlds import Facts

Memory = tuple[float | None, ...]  # one cell for each call that looks back

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.And: lambda *tests: all(tests),
    ast.Or: lambda *tests: any(tests),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "tanh": math.tanh,
    "floor": math.floor,
    "round": round,
    "sign": lambda number: (number > 0) - (number < 0),
    "clip": lambda number, low, high: min(max(number, low), high),
    "where": lambda test, yes, no: yes if test else no,
}
_STAGES: dict[str, Callable[..., float]] = {
    "ever": lambda stage, event: stage or event != 0,
    "times": lambda stage, event, most: min(stage + (event != 0), most),
    "in_order": lambda stage, *events: stage + (stage < len(events) and events[int(stage)] != 0),
}


class _Moment(NamedTuple):
    facts: Facts
    before: Memory | None  # None at a reset
    after: list[float | None]
    discount: float  # of the potential after the step


_Reader = Callable[[_Moment], float]


class Formula:
    def __init__(self, text: str, parameters: Mapping[str, float] | None = None) -> None:
        tree = ast.parse(text.strip(), mode="eval").body
        self.names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self._parameters = parameters or {}
        self._cells: list[tuple[str, _Reader]] = []
        self._read = self._reader(tree)

    def start(self, facts: Facts) -> Memory:
        """Return the memory after a reset, which reported these facts."""
        moment = _Moment(facts, None, [], 0.0)

        def first(function: str, argument: _Reader) -> float | None:
            if function not in ("prev", "potential"):
                return 0.0
            try:
                return argument(moment)
            except KeyError:
                return None

        return tuple(first(*cell) for cell in self._cells)

    def step(self, memory: Memory, facts: Facts, discount: float = 0.0) -> tuple[float, Memory]:
        """Pay a step. `discount` is gamma, or 0 on a step that settles the potentials."""
        moment = _Moment(facts, memory, list(memory), discount)
        return self._read(moment), tuple(moment.after)

    def _reader(self, node: ast.expr) -> _Reader:
        match node:
            case ast.Constant(value):
                return lambda moment: float(value)
            case ast.Name(name) if name in self._parameters:
                return lambda moment: self._parameters[name]
            case ast.Name(name):
                return lambda moment: moment.facts[name]
            case ast.BinOp(left, sign, right):
                return self._applying(_OPERATORS[type(sign)], [left, right])
            case ast.UnaryOp(sign, operand):
                return self._applying(_OPERATORS[type(sign)], [operand])
            case ast.BoolOp(word, operands):
                return self._applying(_OPERATORS[type(word)], operands)
            case ast.Compare(left, signs, others):
                tests = [_OPERATORS[type(sign)] for sign in signs]
                return self._applying(
                    lambda *sides: all(
                        test(*pair) for test, pair in zip(tests, pairwise(sides), strict=True)
                    ),
                    [left, *others],
                )
            case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
                return self._applying(_FUNCTIONS[name], arguments)
            case ast.Call(ast.Name(name), arguments):
                return self._remembering(name, arguments)
        raise ValueError(f"the plain reading does not cover {ast.unparse(node)}")

    def _applying(self, function: Callable[..., float], operands: list[ast.expr]) -> _Reader:
        readers = [self._reader(operand) for operand in operands]
        return lambda moment: float(function(*[read(moment) for read in readers]))

    def _remembering(self, function: str, arguments: list[ast.expr]) -> _Reader:
        readers = [self._reader(argument) for argument in arguments]
        cell = len(self._cells)
        self._cells.append((function, readers[0]))

        def read(moment: _Moment) -> float:
            if moment.before is None:
                return 0.0
            before, values = moment.before[cell], [reader(moment) for reader in readers]
            now = moment.after[cell] = values[0]
            if function == "prev":
                return now if before is None else before
            if function == "potential":
                return moment.discount * now - (before or 0.0)
            if function == "once":
                moment.after[cell] = float(bool(before or now))
                return 0.0 if before else now
            stage = moment.after[cell] = float(_STAGES[function](before, *values))
            return stage

        return read
