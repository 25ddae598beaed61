"""Drops the parts of a user's file that one of its functions or classes cannot depend on."""

import ast
import re
import sys
import unicodedata
from collections.abc import Iterable

from rewardlab.core.imports import syntax_tree

_WORD = re.compile(r"[^\W\d]\w*")
# Code that has one of these words can reach a definition without naming it.
_REFLECTION = {"globals", "locals", "vars", "dir", "eval", "exec", "getattr", "getmembers"}
_REFLECTION |= {"modules", "f_globals", "__globals__", "__dict__", "__file__", "__getattribute__"}
# Importing one of these changes nothing for code that never names it.
_LIBRARIES = {"numpy", *sys.stdlib_module_names} - {"__future__"}
_ACTIVE = (ast.Call, ast.NamedExpr, ast.Starred, ast.comprehension)


def used_source(source: bytes, name: str, helpers: Iterable[bytes]) -> bytes:
    """Return the statements that `name` may depend on, or the whole file if that is in doubt.

    A statement is dropped only if it just defines names, and neither the rest of the file nor
    the `helpers` that it imports mention one of those.
    """
    try:
        statements = syntax_tree(source).body
    except (SyntaxError, ValueError, RecursionError):  # running it will say what is wrong
        return source
    lines = source.splitlines()
    texts = [b"\n".join(lines[_first_line(each) - 1 : each.end_lineno]) for each in statements]
    unused = {at: names for at, each in enumerate(statements) if (names := _only_defines(each))}
    kept = [text for at, text in enumerate(texts) if at not in unused]
    mentioned = _words(b" ".join([name.encode(), *kept, *helpers]))
    while needed := [at for at, names in unused.items() if names & mentioned]:
        for at in needed:
            del unused[at]
            mentioned |= _words(texts[at])
    if mentioned & _REFLECTION or not name.isidentifier():
        return source
    return b"\n".join(text for at, text in enumerate(texts) if at not in unused)


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])


def _words(text: bytes) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFKC", text.decode(errors="replace"))))


def _only_defines(statement: ast.stmt) -> set[str]:
    """Return the names that a statement defines, or none if it could do anything else too."""
    names = set()
    match statement:
        case ast.FunctionDef(name, arguments, decorator_list=[], returns=returns):
            if all(map(_is_inert, filter(None, [arguments, returns]))):
                names = {name}
        case ast.Assign([ast.Name(name)], value) if _is_inert(value):
            names = {name}
        case ast.Import(aliases) if all(_is_library(each.name) for each in aliases):
            names = {each.asname or each.name.partition(".")[0] for each in aliases}
        case ast.ImportFrom(str(module), aliases, 0) if _is_library(module):
            names = {each.asname or each.name for each in aliases}
    return set() if any(name == "*" or name.startswith("__") for name in names) else names


def _is_inert(node: ast.AST) -> bool:
    return not any(isinstance(each, _ACTIVE) for each in ast.walk(node))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
