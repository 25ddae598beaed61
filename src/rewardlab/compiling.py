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


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDLAB_CACHE") or platformdirs.user_cache_dir("rewardlab"))


@cache
def _kernel_cache() -> str:
    # Numba notices an edit to a kernel's own file but not to a kernel that it calls, and would go
    # on running the old simulator. So the cache is named after every file that holds a kernel.
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"rewardlab.compiling" in source:
            digest.update(source)
    return str(cache_folder() / "numba" / digest.hexdigest()[:16])


def kernel(function: Function) -> Function:
    """Compile a loop over arrays that the caller has allocated.

    Kernels allocate nothing, so reference counting is off: counting every array of a world at
    each call costs more than the step. `fastmath` stays off because it changes results.
    """
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _kernel_cache()
    try:
        return numba.njit(cache=True, _nrt=False)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def template(function: Function) -> Function:
    """Like `kernel`, for a function that takes kernels as arguments and is compiled in place."""
    return numba.njit(inline="always")(function)
