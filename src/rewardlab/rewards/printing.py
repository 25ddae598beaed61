"""Writes a formula's tree as text that the parser reads back as the same formula."""

import ast
from collections.abc import Sequence
from typing import Any

from rewardlab.rewards.operators import MACHINE_REWARD, MACHINE_STATE, OPERATORS
from rewardlab.rewards.tree import Expression, Fact, Number, Parameter, total


def text_of(expression: Expression) -> str:
    return ast.unparse(_syntax(expression))


def text_of_sum(summands: Sequence[Expression]) -> str:
    """Return `text_of(total(summands))`, for a sum of any length.

    One tree could nest too deeply for Python's printer. So each summand is printed in a sum with a
    blank, which gives it the brackets that it needs there.
    """
    first, *rest = summands
    if not rest:
        return text_of(first)
    blank = Fact("")
    start = text_of(total([first, blank])).removesuffix(" + ")
    return start + "".join(text_of(total([blank, summand])) for summand in rest)


def _constant(value: float) -> ast.expr:
    """Python's printer would not bracket a negative constant, and would name a NumPy type."""
    size = ast.Constant(abs(value if type(value) is int else float(value)))
    return ast.UnaryOp(ast.USub(), size) if value < 0 else size


def _syntax(expression: Expression) -> ast.expr:
    if isinstance(expression, Parameter | Fact):
        return ast.Name(expression.name)
    if isinstance(expression, Number):
        return _constant(expression.value)
    if expression.label:
        return ast.Name(expression.label)
    if expression.operation in (MACHINE_STATE, MACHINE_REWARD):
        return ast.Name(expression.operation)  # its name is lost, so this is only for messages
    if expression.function:
        return ast.Name(expression.function.reference.strip())
    operands = [_syntax(each) for each in expression.arguments]
    kind: Any = OPERATORS[expression.operation].symbol
    if kind is None:
        return ast.Call(ast.Name(expression.operation), operands, [])
    if issubclass(kind, ast.unaryop):
        return ast.UnaryOp(kind(), *operands)
    if issubclass(kind, ast.boolop) and len(operands) == 1:
        return ast.Compare(operands[0], [ast.NotEq()], [ast.Constant(0)])
    if issubclass(kind, ast.boolop):
        return ast.BoolOp(kind(), operands)
    if issubclass(kind, ast.cmpop):
        return ast.Compare(operands[0], [kind()], operands[1:])
    return ast.BinOp(operands[0], kind(), operands[1])
