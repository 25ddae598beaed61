"""Writes a formula's tree as text that the parser reads back as the same formula."""

import ast
from collections.abc import Sequence
from typing import Any

from rewardlab.rewards.operators import MACHINE_REWARD, MACHINE_STATE, OPERATORS
from rewardlab.rewards.tree import Apply, Expression, Fact, Number, Parameter


def text_of(expression: Expression) -> str:
    return ast.unparse(_syntax(expression))


def text_of_sum(summands: Sequence[Expression]) -> str:
    """Return a sum as text. It joins the summands' texts, as one tree could nest too deeply."""
    text, blank = text_of(summands[0]), Fact("")
    for each in summands[1:]:
        match each:
            case Apply("negate", (subtracted,), label=""):
                text += text_of(Apply("-", (blank, subtracted)))
            case _:
                text += text_of(Apply("+", (blank, each)))
    return text


def _syntax(expression: Expression) -> ast.expr:
    if isinstance(expression, Parameter | Fact):
        return ast.Name(expression.name)
    if isinstance(expression, Number):
        return ast.Constant(expression.value)
    if expression.label:
        return ast.Name(expression.label)
    if expression.operation in (MACHINE_STATE, MACHINE_REWARD):
        return ast.Name(expression.operation)  # a mend has rewritten its conditions
    if expression.function:
        return ast.Name(expression.function.reference.strip())
    operands = [_syntax(each) for each in expression.arguments]
    kind: Any = OPERATORS[expression.operation].symbol
    if kind is None:
        return ast.Call(ast.Name(expression.operation), operands, [])
    if issubclass(kind, ast.unaryop):
        return ast.UnaryOp(kind(), *operands)
    if issubclass(kind, ast.boolop):
        return ast.BoolOp(kind(), operands)
    if issubclass(kind, ast.cmpop):
        return ast.Compare(operands[0], [kind()], operands[1:])
    return ast.BinOp(operands[0], kind(), operands[1])
