"""Numba compilation, and where compiled code is kept between commands."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from rewardlab.core.files import read_sealed, write_sealed

Function = TypeVar("Function", bound=Callable[..., Any])


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDLAB_CACHE") or platformdirs.user_cache_dir("rewardlab"))


@cache
def source_digest(package: str) -> str:
    """Hash all the source that this package's kernels could use, and what compiles them."""
    digest, own = hashlib.sha256(f"{sys.version} {numba.__version__}".encode()), Path(__file__)
    packages = {"core", "tasks", "rewards", package}
    sources = [path for name in packages for path in (own.parents[1] / name).rglob("*.py")]
    for path in sorted(sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _KernelCache(NullCache):
    """A file for each kernel, signature and processor, which is compiled anew if it is damaged.

    Numba's own cache crashes on a damaged file or a full disk, needs a folder that it can write,
    and misses an edit to a kernel or constant in another file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        identity = self._name, signature, codegen.magic_tuple()
        key = hashlib.sha256(repr(identity).encode())
        folder = cache_folder() / "kernels" / source_digest(self._name.split(".")[1])
        return folder / f"{self._name.rpartition('.')[2]}-{key.hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = read_sealed(self._path(signature, context.codegen()))
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            with suppress(OSError):
                write_sealed(self._path(signature, result.codegen), dumps(result._reduce()))


def _compiled(function: Function, signature: Any = None, **options: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    # Or a factory's kernels would share a file, and could share a symbol when they are linked.
    function.__qualname__ += "".join(
        f"_{cell.cell_contents}" for cell in function.__closure__ or ()
    )
    dispatcher = numba.njit(_nrt=False, **options)(function)
    dispatcher._cache = _KernelCache(function)
    if signature:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a loop over arrays that the caller has allocated.

    Kernels allocate nothing, so reference counting is off: counting every array of a world at
    each call costs more than the step. `fastmath` stays off because it changes results.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """Compile a kernel that is copied into its callers, to save passing its arrays."""
    return _compiled(function, forceinline=True)


def kernel_of(*arguments: Any) -> Callable[[Function], Function]:
    """Compile a kernel once, for these types, to which callers' arguments are converted."""
    return lambda function: _compiled(function, arguments)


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
