"""The standard mends, as rewritings of a formula's text. Whether they work is for the audit."""

import ast
from collections.abc import Collection, Iterator, Sequence
from itertools import product

from rewardlab.rewards.parsing import top_summands

# Events that are a change in a state fact, and the potential that pays for the same change.
_POTENTIAL_OF_EVENT = {"picked_up": "carrying", "moved": "-distance", "ate": "energy"}


def _joined(summands: Sequence[ast.expr]) -> str:
    total = summands[0]
    for node in summands[1:]:
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                total = ast.BinOp(total, ast.Sub(), operand)
            case _:
                total = ast.BinOp(total, ast.Add(), node)
    return ast.unparse(total)


def less(text: str, charge: str) -> str:
    return _joined([*top_summands(text), ast.UnaryOp(ast.USub(), top_summands(charge)[0])])


def _names(node: ast.AST) -> set[str]:
    return {each.id.lower() for each in ast.walk(node) if isinstance(each, ast.Name)}


def _with_core(node: ast.expr, facts: Collection[str], template: str) -> ast.expr:
    """Put what is left of a term after its constant factors into the template's `{}`."""
    match node:
        case ast.UnaryOp(ast.USub() as minus, operand):
            return ast.UnaryOp(minus, _with_core(operand, facts, template))
        case ast.BinOp(left, ast.Mult() as times, right) if _names(left).isdisjoint(facts):
            return ast.BinOp(left, times, _with_core(right, facts, template))
        case ast.BinOp(left, ast.Mult() | ast.Div() as by, right) if _names(right).isdisjoint(
            facts
        ):
            return ast.BinOp(_with_core(left, facts, template), by, right)
    return ast.parse(template.format(ast.unparse(node)), mode="eval").body


def paid_once(text: str, events: Collection[str], endings: Collection[str]) -> Iterator[str]:
    """Each repeatable term paid once, and then all of them."""
    summands = top_summands(text)
    mended = {
        index: _with_core(node, events, "once({})")
        for index, node in enumerate(summands)
        if _names(node) & ({*events} - {*endings}) and not _names(node) & {"once", "potential"}
    }
    alone = [{index: node} for index, node in mended.items()]
    for changes in alone + [mended] * (len(mended) > 1):
        yield _joined([changes.get(index, node) for index, node in enumerate(summands)])


def as_potentials(
    text: str, events: Collection[str], state_facts: Collection[str]
) -> Iterator[str]:
    summands, varying = top_summands(text), {*state_facts} & {*events}
    for index, node in enumerate(summands):
        names = _names(node)
        read = names & {*events}
        if not read or "potential" in names:
            continue
        if read <= varying and not names & {"prev", "once"}:
            phis = ["{}"]
        else:
            phis = [sign + name for name, sign in product(sorted(read & varying), ("-", ""))]
            phis += [
                phi
                for event, phi in _POTENTIAL_OF_EVENT.items()
                if event in read and phi.lstrip("-") in varying
            ]
        for phi in phis:
            mended = _with_core(node, events, f"potential({phi})")
            yield _joined([*summands[:index], mended, *summands[index + 1 :]])


def named_weights(text: str, name: str) -> Iterator[tuple[str, float]]:
    """The formula with each term's numeric factor in turn replaced by `name`, and that number."""
    for index in range(len(top_summands(text))):
        summands = top_summands(text)
        holder = ast.Expr(summands[index])
        if (number := _replace_factor(holder, "value", name)) is not None:
            yield _joined([*summands[:index], holder.value, *summands[index + 1 :]]), number


def _replace_factor(parent: ast.AST, field: str, name: str) -> float | None:
    node = getattr(parent, field)
    fields: tuple[str, ...] = ()
    match node:
        case ast.Constant(int() | float() as number):
            setattr(parent, field, ast.Name(name))
            return float(number)
        case ast.UnaryOp(ast.USub()):
            fields = ("operand",)
        case ast.BinOp(op=ast.Mult()):
            fields = ("left", "right")
        case ast.BinOp(op=ast.Div()):
            fields = ("left",)
    found = (_replace_factor(node, each, name) for each in fields)
    return next((each for each in found if each is not None), None)
