"""Tells whether a library's class still has the methods that the library gave it."""

import inspect
import sys
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

_BASES = ("builtins", "typing", "gymnasium")


def patched_method(
    classes: Iterable[type], library: str, names: Container[str] | None = None
) -> str | None:
    """Return the first replaced method of the library's classes among these and their bases."""
    home = Path(str(sys.modules[library].__file__)).parent  # `library` may be one module of it
    for owner in dict.fromkeys(base for each in classes for base in each.__mro__):
        if not f"{owner.__module__}.".startswith(f"{library}."):
            continue
        for name, member in vars(owner).items():
            function = member.fget if isinstance(member, property) else member
            function = getattr(function, "__func__", function)
            if (
                not callable(function)
                or inspect.isclass(function)
                or not (names is None or name in names)
            ):
                continue
            if not (
                inspect.isfunction(function)
                and function.__code__.co_qualname == f"{owner.__qualname__}.{name}"
                and Path(function.__code__.co_filename).is_relative_to(home)
            ):
                return f"{owner.__name__}.{name}"
    return None


def own_version(env: Any, names: Iterable[str], library: str) -> str | None:
    """Return the first of these attributes that the user has replaced by a method or property."""
    own = [each for each in type(env).__mro__ if each.__module__.partition(".")[0] != library]
    own = [each for each in own if each.__module__.partition(".")[0] not in _BASES]
    for name in (*names, "__getattribute__", "__setattr__"):
        values = [vars(each)[name] for each in own if name in vars(each)]
        if any(callable(each) or hasattr(each, "__get__") for each in values):
            return name
        if callable(value := vars(env).get(name)) and not inspect.isclass(value):
            return name
    return None


def names_used(kind: type, methods: Iterable[str]) -> list[str]:
    """List every attribute that these methods of a class name, or any method that they call."""
    names = list(methods)
    for name in names:  # which grows
        for owner in kind.__mro__:
            member = vars(owner).get(name)
            code = getattr(getattr(member, "fget", member), "__code__", None)
            names += [each for each in (code.co_names if code else ()) if each not in names]
    return names
