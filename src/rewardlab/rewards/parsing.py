"""From a formula's text to its terms. Python's parser reads the syntax; nothing is ever run."""

import ast
import keyword
import math
import warnings
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from rewardlab.core.errors import InputError, at, unknown
from rewardlab.core.usercode import is_reference
from rewardlab.rewards.expressions import OPERATIONS, Apply, Expression, Fact, Number, walk
from rewardlab.rewards.functions import load_function
from rewardlab.rewards.schedules import SCHEDULES, check_schedule, spelt_out

MAX_LENGTH = 2000
MAX_DEPTH = 100
_PREVIOUS = "prev_"

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negate",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
_HINTS: dict[type, str] = {
    ast.BitXor: "write a power as **",
    ast.BitAnd: "write 'and'",
    ast.BitOr: "write 'or'",
    ast.Tuple: "write decimals with a point",
    ast.Call: "give a function its arguments by position",
    ast.IfExp: "write where(test, yes, no)",
}
# The fewest and the most arguments that each function takes.
_FUNCTIONS = {
    **dict.fromkeys(("abs", "sqrt", "exp", "prev", "once", "potential", "refund"), (1, 1)),
    **dict.fromkeys(("min", "max"), (2, math.inf)),
    **dict.fromkeys(("clip", "where"), (3, 3)),
    **dict.fromkeys(("counts", "episode_counts"), (0, math.inf)),
    **dict.fromkeys(("rnd", "prediction_error", "learning_progress"), (0, 0)),
}
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}", "--*")


class Parser:
    """Names are matched without regard to case."""

    def __init__(
        self, facts: Collection[str], state_facts: Collection[str], parameters: Mapping[str, float]
    ) -> None:
        self._facts = facts
        self._state_facts = state_facts
        self._parameters = parameters
        self._spellings: dict[str, str] = {}
        for name in parameters:
            if not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(f"a formula could not name the parameter {name!r}; rename it")
            if name.lower() in facts or name.lower() in self._spellings:
                raise InputError(f"the parameter {name!r} has the name of a fact or parameter")
            self._spellings[name.lower()] = name
        self.parameters_read: set[str] = set()
        self.thresholds: set[float] = set()  # of success, that schedules wait for
        self._is_in_schedule = False

    def terms(self, text: str) -> list[tuple[str, Expression]]:
        """Return the formula's top-level summands, each with its sign and its name."""
        if is_reference(text):
            return [(text.strip(), self._python(text))]
        summands = top_summands(text)
        expressions = [self._convert(summand, 0) for summand in summands]
        return list(zip(map(ast.unparse, summands), expressions, strict=True))

    def constant(self, node: ast.expr) -> float:
        def value(expression: Expression) -> np.float64:
            match expression:
                case Number(number):
                    return np.float64(number)
                case Apply(operation, arguments) if operation in OPERATIONS:
                    return OPERATIONS[operation](*map(value, arguments))
            raise InputError(
                f"a schedule takes numbers and parameters, and not {ast.unparse(node)!r}"
            )

        with np.errstate(all="ignore"):
            return _number(float(value(self._convert(node, 0)))).value

    def _schedule(self, name: str, arguments: list[ast.expr], depth: int) -> Expression:
        values = [self.constant(argument) for argument in arguments]
        check_schedule(name, values)
        self.thresholds |= {values[2]} if name == "on_success" else set()
        self._is_in_schedule = True
        expression = self._convert(syntax_tree(spelt_out(name, list(map(repr, values)))), depth)
        self._is_in_schedule = False
        return expression

    def _python(self, reference: str) -> Apply:
        def is_known(name: str) -> bool:
            return name.lower().removeprefix(_PREVIOUS) in (*self._facts, *self._spellings)

        def argument(name: str) -> Expression:
            if name.lower() in (*self._facts, *self._spellings) or not name.startswith(_PREVIOUS):
                return self._name(name)
            return self._checked(Apply("prev", (self._name(name.removeprefix(_PREVIOUS)),)))

        function = load_function(reference, is_known)
        with at(reference):
            return Apply("python", tuple(map(argument, function.names)), function)

    def _convert(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise InputError(f"the formula is nested more than {MAX_DEPTH} deep")

        def apply(operation: str, *operands: ast.expr) -> Apply:
            return Apply(operation, tuple(self._convert(item, depth + 1) for item in operands))

        match node:
            case ast.Constant(int() | float() as value):
                return _number(value)
            case ast.Name(name) if self._is_in_schedule:
                return Apply(name, ())
            case ast.Name(name):
                return self._name(name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._convert(operand, depth + 1)
            case ast.UnaryOp(operator, operand):
                return apply(_symbol(operator), operand)
            case ast.BinOp(left, operator, right):
                return apply(_symbol(operator), left, right)
            case ast.BoolOp(operator, operands):
                return apply(_symbol(operator), *operands)
            case ast.Compare(left, [comparison], [right]):
                return apply(_symbol(comparison), left, right)
            case ast.Compare(left, comparisons, rest):
                # The middle of a < b < c is used twice, so nesting there would grow exponentially.
                inner = (child for middle in rest[:-1] for child in ast.walk(middle))
                if any(isinstance(child, ast.Compare) for child in inner):
                    raise InputError("a chained comparison cannot have a comparison in its middle")
                links = zip(comparisons, pairwise([left, *rest]), strict=True)
                return Apply("and", tuple(apply(_symbol(link), *pair) for link, pair in links))
            case ast.Call(ast.Name(name), arguments, []) if name.lower() in SCHEDULES:
                return self._schedule(name.lower(), arguments, depth)
            case ast.Call(ast.Name(name), arguments, []):
                if name.lower() not in _FUNCTIONS:
                    raise unknown("function", name, [*_FUNCTIONS, *SCHEDULES])
                return self._checked(apply(name.lower(), *arguments))
        raise _not_allowed(node)

    def _name(self, name: str) -> Expression:
        if name.lower() in self._facts:
            return Fact(name.lower())
        if name.lower() not in self._spellings and _FUNCTIONS.get(name.lower(), (1,))[0] == 0:
            raise InputError(f"{name!r} is a function; write {name}()")
        if name.lower() not in self._spellings:
            raise unknown("fact or parameter", name, [*self._facts, *self._parameters])
        parameter = self._spellings[name.lower()]
        self.parameters_read.add(parameter)
        return _number(self._parameters[parameter])

    def _checked(self, call: Apply) -> Apply:
        name, given, (fewest, most) = (
            call.operation,
            len(call.arguments),
            _FUNCTIONS[call.operation],
        )
        if not fewest <= given <= most:
            raise InputError(
                f"{name}() takes {'at least ' if fewest < most else ''}{fewest} argument(s), not {given}"
            )
        if name in ("prev", "potential"):
            for node in walk(call.arguments[0]):
                match node:
                    case Fact(fault) if fault not in self._state_facts:
                        pass
                    case Apply(fault) if fault in _FUNCTIONS and fault not in OPERATIONS:
                        pass
                    case _:
                        continue
                raise InputError(
                    f"{name}() takes only state facts ({', '.join(self._state_facts)}), "
                    f"and {fault!r} is not one"
                )
        return call


def names_in(text: str) -> set[str]:
    """Return the facts and parameters that a formula cannot do without, in lower case."""
    if is_reference(text):
        names = load_function(text, lambda name: False).names
        return {name.lower().removeprefix(_PREVIOUS) for name in names}
    nodes = list(ast.walk(syntax_tree(text)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id.lower() for node in nodes if isinstance(node, ast.Name) and node not in called}


def top_summands(text: str) -> list[ast.expr]:
    """The syntax of a formula's terms. One that is subtracted gets a minus sign of its own."""
    node = syntax_tree(text)
    summands: list[ast.expr] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        subtracted = isinstance(node.op, ast.Sub)
        summands.append(ast.UnaryOp(ast.USub(), node.right) if subtracted else node.right)
        node = node.left
    return [node, *reversed(summands)]


def syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula is over the limit of {MAX_LENGTH} characters")
    line = " ".join(text.translate(_TYPOGRAPHY).split())
    if not line:
        raise InputError("the formula is empty")
    if "#" in line:
        raise InputError("'#' cannot stand in a formula; put comments outside the quotes")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(line, mode="eval").body
    except SyntaxError as error:
        place = f"character {error.offset}" if error.offset else "the end"
        raise InputError(f"cannot read {line!r:.80} at {place}: {error.msg}") from None
    except (MemoryError, RecursionError):
        raise InputError(f"the formula is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise InputError(f"cannot read {line!r:.80}: {error}") from None


def _number(value: float) -> Number:
    if abs(value) > 1e308 or math.isnan(value):
        raise InputError("a number in the formula is not finite")
    return Number(float(value))


def _symbol(operator: ast.AST) -> str:
    if type(operator) not in _SYMBOLS:
        raise _not_allowed(operator)
    return _SYMBOLS[type(operator)]


def _not_allowed(node: ast.AST) -> InputError:
    hint = _HINTS.get(type(node), "a formula holds numbers, names, arithmetic and functions")
    return InputError(f"Python's {type(node).__name__} syntax is not allowed; {hint}")
