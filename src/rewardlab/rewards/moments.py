"""A formula that changes over training, rewritten as the plain formula of one moment."""

import ast
from collections.abc import Callable, Mapping

from rewardlab.core.usercode import is_reference
from rewardlab.rewards.formula import BONUSES, Vocabulary, parse_formula
from rewardlab.rewards.parsing import Parser, syntax_tree, top_summands
from rewardlab.rewards.schedules import PROGRESS, SCHEDULES, spelt_out
from rewardlab.rewards.weights import weights_of


def _rewritten(node: ast.expr, change: Callable[[str, list[ast.expr]], ast.expr | None]) -> str:
    class Rewriter(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.AST:
            assert isinstance(call.func, ast.Name)
            return change(call.func.id.lower(), call.args) or self.generic_visit(call)

    return ast.unparse(Rewriter().visit(node))


def at_moment(
    text: str, parameters: Mapping[str, float], ended: bool | None, success: float
) -> str:
    """At the start of training, at its end, or with None in terms of the parameter PROGRESS."""

    def change(name: str, arguments: list[ast.expr]) -> ast.expr | None:
        if name not in SCHEDULES:
            return None
        if name == "on_success":
            return arguments[success >= Parser((), (), parameters).constant(arguments[2])]
        if ended is None:
            return syntax_tree(spelt_out(name, list(map(ast.unparse, arguments))))
        return arguments[(-1 if name == "steps" else 1) if ended else 0]

    return text if is_reference(text) else _rewritten(syntax_tree(text), change)


def at_progress(text: str, parameters: Mapping[str, float], progress: float, success: float) -> str:
    """With each schedule replaced by its value at this share of training."""

    def change(name: str, arguments: list[ast.expr]) -> ast.expr | None:
        if name not in SCHEDULES:
            return None
        call = ast.unparse(ast.Call(ast.Name(name), arguments, []))
        plain = syntax_tree(at_moment(call, parameters, None, success))
        value = Parser((), (), {**parameters, PROGRESS: progress}).constant(plain)
        return syntax_tree(f"{value:.12g}")

    return _rewritten(syntax_tree(text), change)


def turning_points(text: str, parameters: Mapping[str, float]) -> set[float]:
    """Return the shares of training at which a schedule jumps or comes to rest."""
    points, parser = set[float](), Parser((), (), parameters)
    for node in ast.walk(syntax_tree(text)):
        match node:
            case ast.Call(ast.Name(name), arguments) if name.lower() in SCHEDULES:
                times = {"steps": arguments[1::2], "on_success": []}.get(
                    name.lower(), arguments[2:]
                )
                points.update(map(parser.constant, times))
    return points


def without_bonuses(text: str, task: Vocabulary, parameters: Mapping[str, float]) -> str:
    """With 0 for curiosity and for refunds, and without the terms that this leaves empty."""
    if is_reference(text):
        return text
    total: ast.expr | None = None
    for summand in top_summands(text):
        whole = ast.unparse(summand)
        term = _rewritten(summand, _zero_for_a_bonus)
        parts = (each.expression for each in parse_formula(term, task, parameters).terms)
        if term == whole or weights_of(parts, 1):
            total = _plus(total, syntax_tree(term)) if total else syntax_tree(term)
    return ast.unparse(total) if total else "0"


def _zero_for_a_bonus(name: str, arguments: list[ast.expr]) -> ast.expr | None:
    return ast.Constant(0) if name in (*BONUSES, "refund") else None


def _plus(total: ast.expr, term: ast.expr) -> ast.expr:
    if isinstance(term, ast.UnaryOp) and isinstance(term.op, ast.USub):
        return ast.BinOp(total, ast.Sub(), term.operand)
    return ast.BinOp(total, ast.Add(), term)
