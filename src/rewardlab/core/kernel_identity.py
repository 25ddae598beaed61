"""Describes all that a kernel depends on, so that only an edit to that compiles it anew."""

import sys
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

from rewardlab.core.cache import digest_of, module_digest


def kernel_identity(kernel: Any, signature: Any) -> Any:
    tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = numba.config.OPT, numba.config.BOUNDSCHECK
    compiler = module_digest(type(kernel).__module__)
    return _described(kernel), [*map(_fields, signature)], tools, settings, compiler


def _fields(kind: Any) -> Any:
    """Describe a Numba type. Its own name leaves out the fields of a named tuple."""
    if isinstance(kind, numba.types.BaseTuple):
        return _described(getattr(kind, "instance_class", None)), [*map(_fields, kind)]
    return str(kind)


def _described(value: Any) -> Any:
    """Describe all that compiled code takes from a value that its source names."""
    match value:
        case None | int() | float() | str() | bytes() | np.generic() | np.dtype():
            return repr(value)
        case tuple():
            return _described(type(value)), [*map(_described, value)]
        case frozenset():
            return sorted(map(repr, value))
        case np.ndarray():
            return value.dtype.str, value.shape, digest_of(value.tobytes())
        case CodeType():
            return value.co_code, value.co_names, value.co_varnames, _described(value.co_consts)
        case type():
            fields = (getattr(value, name, None) for name in ("_fields", "_field_defaults"))
            return value.__module__, value.__qualname__, *fields
        case ModuleType():
            return value.__name__
        case _ if hasattr(value, "py_func"):
            options = (getattr(value, name, None) for name in ("is_inlined", "arguments"))
            return _function_digest(value.py_func), *options
        case _ if str(getattr(value, "__module__", "")).startswith("rewardlab."):
            return value.__name__, module_digest(value.__module__)  # an intrinsic
    # What is left is a library's, and its version is in the key. At worst this holds an address.
    return repr(value)


@cache
def _function_digest(function: FunctionType) -> str:
    """Hash a function's code with the constants and kernels that it names, and theirs in turn."""
    names, scope = sorted(_names_in(function.__code__)), function.__globals__
    named = [scope[name] for name in names if name in scope]
    named += [cell.cell_contents for cell in function.__closure__ or ()]
    for each in named:  # as in `actions.X`
        if isinstance(each, ModuleType) and each.__name__.startswith("rewardlab"):
            named += [vars(each)[name] for name in names if name in vars(each)]
    own = function.__module__, function.__qualname__, function.__code__, function.__defaults__
    return digest_of(_described((own, *named)))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
