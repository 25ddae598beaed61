"""Marks the functions that Numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from rewardlab.core.numba_internals import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    # Or a factory's kernels could share a symbol when they are linked.
    function.__qualname__ += "".join(
        f"_{cell.cell_contents}" for cell in function.__closure__ or ()
    )
    return cast(Function, Kernel(function, **options))


def kernel(function: Function) -> Function:
    """Compile a loop over arrays that the caller has allocated.

    Kernels allocate nothing, so reference counting is off: counting every array of a world at
    each call costs more than the step. `fastmath` stays off because it changes results.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """Compile a kernel that is copied into its callers, to save passing its arrays."""
    return _compiled(function, is_inlined=True)


def kernel_of(*arguments: Any) -> Callable[[Function], Function]:
    """Compile a kernel for these types, to which other kernels' arguments are converted."""
    return lambda function: _compiled(function, arguments=arguments)


def specialised(function: Function, *examples: Any) -> Function:
    """Return a kernel's code for arguments of the same types as these.

    Calling it skips the choice among signatures, which is most of the cost of a short kernel.
    Nothing checks the types again.
    """
    dispatcher: Any = function
    if numba.config.DISABLE_JIT:
        return function
    return dispatcher.compile(tuple(map(numba.typeof, examples)))


def template(function: Function) -> Function:
    """Mark a function that takes kernels as arguments, and is compiled within its caller."""
    return numba.njit(inline="always")(function)
