"""The standard mends, as rewritings of a formula's text. Whether they work is for the audit."""

import ast
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rewardlab.rewards.parsing import top_summands

# Events that are a change in a state fact, and the potential that pays for the same change.
_POTENTIAL_OF_EVENT = {"picked_up": "carrying", "moved": "-distance", "ate": "energy"}
_MARK = "_core"
_CLEAR_CORRELATION = 0.3  # a correlation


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


def _core(node: ast.expr, facts: Collection[str]) -> str:
    marked = _with_core(node, facts, f"{_MARK}({{}})")
    calls = (each for each in ast.walk(marked) if isinstance(each, ast.Call))
    return next(ast.unparse(each.args[0]) for each in calls if ast.unparse(each.func) == _MARK)


def _replacing(summands: Sequence[ast.expr], changes: Mapping[int, ast.expr]) -> str:
    return _joined([changes.get(index, node) for index, node in enumerate(summands)])


def _trend(values: np.ndarray, cause: np.ndarray) -> int:
    """Return 1 if the values rise with the cause, -1 if they fall, and 0 if that is not clear."""
    if not (np.ptp(values) and np.ptp(cause)):
        return 0
    correlation = np.corrcoef(values, cause)[0, 1]
    return int(np.sign(correlation)) if abs(correlation) >= _CLEAR_CORRELATION else 0


def _signed(sign: int, text: str) -> str:
    return text if sign > 0 else f"-{text}".removeprefix("--")


@dataclass(frozen=True)
class Mender:
    """Reads the sense of each term off its values, so that a mend can keep it."""

    text: str
    facts: Collection[str]
    endings: Collection[str]
    state_facts: Collection[str]  # those that vary
    values: Callable[[str], np.ndarray]  # of a formula, on one step of each kind

    def _terms(self) -> Iterator[tuple[int, ast.expr, set[str]]]:
        """Each term that can be earned again and again, with its place and the facts it reads."""
        for index, node in enumerate(top_summands(self.text)):
            names = _names(node)
            if names & ({*self.facts} - {*self.endings}) and not names & {"once", "potential"}:
                yield index, node, names & {*self.facts}

    def _with(self, index: int, node: ast.expr, template: str) -> str:
        mended = _with_core(node, self.facts, template)
        return _replacing(top_summands(self.text), {index: mended})

    def _is_about_states(self, node: ast.expr, read: set[str]) -> bool:
        return read <= {*self.state_facts} and "prev" not in _names(node)

    def paid_once(self) -> Iterator[str]:
        """Each bonus for an event paid once, and then all of them."""
        mended = {}
        for index, node, read in self._terms():
            paid = self.values(ast.unparse(node))
            # `once` of a quantity would keep only its first value, and of a cost only one charge.
            is_quantity = self._is_about_states(node, read) and len(np.unique(paid)) > 2
            if paid.min() == 0 < paid.max() and not is_quantity:
                mended[index] = _with_core(node, self.facts, "once({})")
        for changes in [{index: node} for index, node in mended.items()]:
            yield _replacing(top_summands(self.text), changes)
        if len(mended) > 1:
            yield _replacing(top_summands(self.text), mended)

    def as_potentials(self) -> Iterator[str]:
        for index, node, read in self._terms():
            if self._is_about_states(node, read):
                yield self._with(index, node, "potential({})")
                continue
            core = self.values(_core(node, self.facts))
            for name in sorted(read & {*self.state_facts}):
                if sign := _trend(core, self.values(f"{name} - prev({name})")):
                    yield self._with(index, node, f"potential({_signed(sign, name)})")
            for event, phi in _POTENTIAL_OF_EVENT.items():
                if event not in read or phi.lstrip("-") not in self.state_facts:
                    continue
                happens = self.values(event)
                # A bonus for moving is meant as progress. A cost for moving is not its opposite.
                is_meant = event != "moved" or _trend(self.values(ast.unparse(node)), happens) > 0
                if is_meant and (sign := _trend(core, happens)):
                    yield self._with(index, node, f"potential({_signed(sign, phi)})")

    def as_costs(self) -> Iterator[str]:
        """A bonus for being in a state, as a cost that favours the same states."""
        summands = top_summands(self.text)
        for index, node, read in self._terms():
            paid = self.values(ast.unparse(node))
            if not self._is_about_states(node, read) or paid.max() <= 0:
                continue
            name, *others = read
            cause = self.values(name)
            if not others and cause.min() >= 0 and _trend(paid, cause) < 0:
                cost = ast.UnaryOp(ast.USub(), ast.Name(name))
                yield _replacing(summands, {index: cost})
            yield less(self.text, f"{paid.max():.6g}")

    def removals(self) -> Iterator[tuple[str, str]]:
        """Each term, and the formula without it."""
        summands = top_summands(self.text)
        for index, node in enumerate(summands if len(summands) > 1 else ()):
            yield ast.unparse(node), _joined([*summands[:index], *summands[index + 1 :]])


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
