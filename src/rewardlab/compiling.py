"""Numba compilation, and where compiled code is kept between commands."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

_WITH_KERNELS = ("tasks", "rewards", "analysis", "learn")


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDLAB_CACHE") or platformdirs.user_cache_dir("rewardlab"))


@cache
def _kernel_cache() -> str:
    # Numba notices an edit to a kernel's own file but not to a kernel or constant that it uses,
    # and would go on running the old code. So the cache is named after all that one could use.
    digest, own = hashlib.sha256(), Path(__file__)
    sources = [path for name in _WITH_KERNELS for path in own.with_name(name).rglob("*.py")]
    for path in sorted([own, *sources]):
        digest.update(path.read_bytes())
    return str(cache_folder() / "numba" / digest.hexdigest()[:16])


def _compiled(function: Function, *signature: Any, **options: bool) -> Function:
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _kernel_cache()
    try:
        return numba.njit(*signature, cache=True, _nrt=False, **options)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel(function: Function) -> Function:
    """Compile a loop over arrays that the caller has allocated.

    Kernels allocate nothing, so reference counting is off: counting every array of a world at
    each call costs more than the step. `fastmath` stays off because it changes results.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """A kernel that is copied into its callers, since passing its arrays would cost too much."""
    return _compiled(function, forceinline=True)


def kernel_of(*arguments: Any) -> Callable[[Function], Function]:
    """A kernel compiled once, for these types, to which callers' arguments are converted."""
    return lambda function: _compiled(function, arguments)


def template(function: Function) -> Function:
    """Like `kernel`, for a function that takes kernels as arguments and is compiled in place."""
    return numba.njit(inline="always")(function)
