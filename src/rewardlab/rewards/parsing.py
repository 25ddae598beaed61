"""Turns a formula's text into its tree. Python's parser reads the syntax; nothing is ever run."""

import ast
import keyword
import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise, takewhile
from types import MappingProxyType
from typing import Protocol

from rewardlab.core.errors import InputError, at, unknown
from rewardlab.core.usercode import is_reference
from rewardlab.rewards.functions import load_function
from rewardlab.rewards.machine_file import DONE, STATE, parse_machine
from rewardlab.rewards.operators import (
    MACHINE_REWARD,
    MACHINE_STATE,
    OPERATORS,
    PYTHON,
    Reads,
    beside_stages,
    constant,
    machine_of,
    operator_of,
)
from rewardlab.rewards.printing import text_of
from rewardlab.rewards.tree import Apply, Expression, Fact, Number, Parameter, calls
from rewardlab.tasks.facts import FactNames

MAX_LENGTH = 2000
MAX_DEPTH = 100
_MOST_NODES = 10_000
_PREVIOUS = "prev_"

_SYMBOLS = {each.symbol: name for name, each in OPERATORS.items() if each.symbol}
_HINTS: dict[type, str] = {
    ast.BitXor: "write a power as **",
    ast.BitAnd: "write 'and'",
    ast.BitOr: "write 'or'",
    ast.Tuple: "write decimals with a point",
    ast.Call: "give a function its arguments by position",
    ast.IfExp: "write where(test, yes, no)",
}
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}", "--*")


class Vocabulary(FactNames, Protocol):
    """What a formula needs to know of a task."""

    @property
    def unknown_at_start(self) -> Mapping[str, str]: ...

    @property
    def refused_facts(self) -> Mapping[str, str]: ...

    @property
    def definitions(self) -> Mapping[str, str]: ...

    @property
    def machines(self) -> Mapping[str, str]: ...


class Parser:
    """Turns a formula's text into trees. Names are matched without regard to case."""

    def __init__(
        self,
        task: Vocabulary,
        parameters: Mapping[str, float],
        definitions: Mapping[str, str] | None = None,
    ) -> None:
        """`definitions` replace the task's."""
        self._facts, self._prev_facts = task.facts, task.prev_facts
        self._refused_facts = task.refused_facts
        self._all_definitions = dict(task.definitions if definitions is None else definitions)
        self._definitions = self._all_definitions  # those that may be used at this point
        self._machines, self._machine_facts = task.machines, machine_facts(task.machines)
        self._states: dict[str, Apply | None] = {}  # of machines; None while one is being read
        self._parameters, self._size = parameters, 0
        self._spellings: dict[str, str] = {}
        for name in parameters:
            if not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(
                    f"the parameter {name!r} cannot be used as a name in a formula; rename it"
                )
            if self._is_known(name):
                raise InputError(
                    f"the parameter {name!r} has the name of a fact or of another parameter; "
                    "rename it"
                )
            self._spellings[name.lower()] = name

    def _is_known(self, name: str) -> bool:
        known = self._facts, self._definitions, self._machine_facts, self._spellings
        return any(name.lower() in each for each in known)

    def terms(self, text: str) -> list[tuple[str, Expression]]:
        """Return the formula's top-level summands, each with its sign and its name."""
        if is_reference(text):
            return [(text.strip(), self._python(text))]
        summands = _top_summands(text)
        expressions = [self._convert(summand, 0) for summand in summands]
        return list(zip(map(ast.unparse, summands), expressions, strict=True))

    def _python(self, reference: str) -> Apply:
        def is_known(name: str) -> bool:
            return self._is_known(name.lower().removeprefix(_PREVIOUS))

        def argument(name: str) -> Expression:
            if self._is_known(name) or not name.startswith(_PREVIOUS):
                return self._name(name)
            return Apply("prev", (self._name(name.removeprefix(_PREVIOUS)),))

        function = load_function(reference, is_known)
        with at(reference):
            call = Apply(PYTHON, tuple(map(argument, function.names)), function)
            check_calls(call, self._prev_facts)
        return call

    def _convert(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise InputError(f"the formula is nested more than {MAX_DEPTH} deep")

        self._size += 1
        if self._size > _MOST_NODES:
            raise InputError(
                f"with its facts spelt out, the formula has over {_MOST_NODES:,} parts"
            )

        def apply(operation: str, *operands: ast.expr) -> Apply:
            return Apply(operation, tuple(self._convert(item, depth + 1) for item in operands))

        match node:
            case ast.Constant(int() | float() as value):
                return Number(_finite(value))
            case ast.Name(name):
                return self._name(name, depth)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._convert(operand, depth + 1)
            case ast.UnaryOp(operator, operand):
                return apply(_symbol(operator), operand)
            case ast.BinOp(ast.Name(name), ast.Pow(), ast.Constant(2)) if (
                name.lower() == "action" and "action" in self._facts
            ):
                # Of a vector action this is the sum of squares, the one use that cannot mislead.
                return Apply("**", (Fact("action"), Number(2)))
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
                    raise InputError(
                        "a chained comparison cannot have a comparison in its middle; split it "
                        "with `and`"
                    )
                links = zip(comparisons, pairwise([left, *rest]), strict=True)
                return Apply("and", tuple(apply(_symbol(link), *pair) for link, pair in links))
            case ast.Call(ast.Name(name), arguments, []):
                if name.lower() not in _functions():
                    raise unknown("function", name, _functions())
                return apply(name.lower(), *arguments)
        raise _not_allowed(node)

    def _defined(self, name: str, depth: int) -> Expression:
        """Return the tree of a named formula, which sees only the definitions before it."""
        visible = self._definitions
        self._definitions = dict(takewhile(lambda each: each[0] != name, visible.items()))
        tree = self._convert(_syntax_tree(visible[name]), depth + 1)
        self._definitions = visible
        return replace(tree, label=name) if isinstance(tree, Apply) else tree

    def _machine_state(self, name: str) -> Apply:
        if name not in self._states:
            file, visible = parse_machine(self._machines[name]), self._definitions
            self._states[name], self._definitions, conditions = None, self._all_definitions, []
            for text, line in file.conditions.items():
                with at(f"machines.{name}: line {line}"):
                    conditions.append(self._convert(self._with_signs(_syntax_tree(text)), 1))
            self._definitions = visible
            self._states[name] = Apply(
                MACHINE_STATE, tuple(conditions), machine=file.machine, label=name + STATE
            )
        if (state := self._states[name]) is None:
            raise InputError(f"the machine {name} reads its own output, directly or through a fact")
        return state

    def _with_signs(self, condition: ast.expr) -> ast.expr:
        """Let a machine's proposition `c` stand for `on_c`, unless the user has defined `c`."""
        for node in ast.walk(condition):
            is_free = isinstance(node, ast.Name) and node.id.lower() not in self._definitions
            if isinstance(node, ast.Name) and is_free and f"on_{node.id.lower()}" in self._facts:
                node.id = f"on_{node.id}"
        return condition

    def _machine_fact(self, name: str) -> Expression:
        machine = self._machine_facts[name]
        state = self._machine_state(machine)
        if name == machine:
            return Apply(MACHINE_REWARD, (state,), label=name)
        if name == machine + STATE:
            return state
        ends = parse_machine(self._machines[machine]).terminal
        tests = tuple(Apply("==", (state, Number(each))) for each in ends)
        return Apply("or", tests, label=name) if tests else Number(0)

    def _name(self, name: str, depth: int = 0) -> Expression:
        if name.lower() in self._machine_facts:
            return self._machine_fact(name.lower())
        if name.lower() in self._definitions:
            return self._defined(name.lower(), depth)
        if parameter := self._spellings.get(name.lower()):
            return Parameter(_finite(self._parameters[parameter]), parameter)
        if reason := self._refused_facts.get(name.lower()):
            raise InputError(reason)
        if name.lower() in self._facts:
            return Fact(name.lower())
        if name.lower() in _functions() and OPERATORS[name.lower()].arity[0] == 0:
            raise InputError(f"{name!r} is a function; write {name}()")
        known = [*self._facts, *self._definitions, *self._machine_facts, *self._parameters]
        raise unknown("fact or parameter", name, known)


def machine_facts(machines: Iterable[str]) -> dict[str, str]:
    """Return the facts of these machines, each with its machine's name."""
    return {name + suffix: name for name in machines for suffix in ("", STATE, DONE)}


def propositions(machines: Mapping[str, str]) -> list[str]:
    """Return the conditions of these machines, as formulas."""
    return [each for text in machines.values() for each in parse_machine(text).conditions]


def check_calls(expression: Expression, prev_facts: Collection[str]) -> None:
    """Refuse a call whose arguments do not suit its operator."""
    for call in reversed(calls(expression)):
        name, operator, given = call.operation, operator_of(call), len(call.arguments)
        fewest, most = operator.arity
        if operator.schedule:
            operator.schedule.check(name, [_schedule_argument(each) for each in call.arguments])
        elif name in _functions() and not fewest <= given <= most:
            count = f"at least {fewest}" if fewest < most else fewest
            raise InputError(f"{name}() takes {count} argument(s), not {given}")
        machine_of(call)  # which refuses one that is too large
        if Reads.BEFORE in operator.reads and (fault := _no_state_fact(call, prev_facts)):
            raise InputError(
                f"{name}() takes only state facts, stages and the action "
                f"({', '.join(prev_facts)}), "
                f"and {fault!r} is not one"
            )


def _schedule_argument(argument: Expression) -> float:
    if (value := constant(argument)) is None:
        raise InputError(f"a schedule takes only numbers and parameters, not {text_of(argument)!r}")
    return _finite(value)


def _no_state_fact(call: Apply, prev_facts: Collection[str]) -> str | None:
    """Return the first name in the call's argument that has no value before a step."""
    for node in beside_stages(call.arguments[0]):
        if isinstance(node, Fact) and node.name not in prev_facts:
            return node.name
        operator = operator_of(node)
        remembers = operator.memory or (operator.machine and not operator.is_stage)
        if isinstance(node, Apply) and (remembers or operator.compile):
            return node.label or node.operation
    return None


def names_in(text: str, definitions: Mapping[str, str] = MappingProxyType({})) -> set[str]:
    """Return the facts and parameters that a formula cannot do without, in lower case."""
    names = _names_written(text)
    for name, formula in reversed([*definitions.items()]):
        if name in names:
            names = names - {name} | _names_written(formula)
    return names


def definitions_used(texts: Iterable[str], definitions: Mapping[str, str]) -> dict[str, str]:
    """Return the definitions that these formulas may need, in their order."""
    names = set[str]().union(*(_names_written(each, is_all=True) for each in texts))
    for name, formula in reversed([*definitions.items()]):
        if name in names:
            names |= _names_written(formula)
    return {name: formula for name, formula in definitions.items() if name in names}


def _names_written(text: str, is_all: bool = False) -> set[str]:
    """With `is_all`, a Python function's parameters count even if they have a default."""
    if is_reference(text):
        names = load_function(text, lambda name: is_all).names
        return {name.lower().removeprefix(_PREVIOUS) for name in names}
    nodes = list(ast.walk(_syntax_tree(text)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id.lower() for node in nodes if isinstance(node, ast.Name) and node not in called}


def _top_summands(text: str) -> list[ast.expr]:
    """The syntax of a formula's terms. One that is subtracted gets a minus sign of its own."""
    node = _syntax_tree(text)
    summands: list[ast.expr] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        subtracted = isinstance(node.op, ast.Sub)
        summands.append(ast.UnaryOp(ast.USub(), node.right) if subtracted else node.right)
        node = node.left
    return [node, *reversed(summands)]


def _syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula is over the limit of {MAX_LENGTH} characters")
    line = " ".join(text.translate(_TYPOGRAPHY).split())
    if not line:
        raise InputError("the formula is empty")
    if "#" in line:
        raise InputError("'#' is not allowed in a formula; put comments outside the quotes")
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


def _functions() -> list[str]:
    return [name for name, each in OPERATORS.items() if name.isidentifier() and not each.symbol]


def _finite(value: float) -> float:
    if abs(value) > 1e308 or math.isnan(value):
        raise InputError("a number in the formula is not finite")
    return value


def _symbol(operator: ast.AST) -> str:
    if type(operator) not in _SYMBOLS:
        raise _not_allowed(operator)
    return _SYMBOLS[type(operator)]


def _not_allowed(node: ast.AST) -> InputError:
    hint = _HINTS.get(type(node), "a formula holds numbers, names, arithmetic and functions")
    return InputError(f"Python's {type(node).__name__} syntax is not allowed; {hint}")
