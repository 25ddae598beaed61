"""Every use of Numba's private names, for which `tests/core/test_kernels.py` stands guard.

Numba's public interface lacks two things. Its cache crashes on a damaged file, and misses an edit
to a callee or a constant. And it optimises and emits every callee on its own, and then again within
each caller, which is most of the time that compiling takes.
"""

import gc
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate

from rewardlab.core.cache import CacheEntry
from rewardlab.core.kernel_identity import kernel_identity


class _CalleeLibrary(JITCodeLibrary):
    """A callee's LLVM code as it was generated. The kernel that Python calls optimises it."""

    signature: Any

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    """A kernel with all of its callees, which LLVM optimises in one go."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        linked = self._linking_libraries
        for library in linked:  # which grows by the callees' own callees
            if isinstance(library, _CalleeLibrary):
                linked.extend(each for each in library._linking_libraries if each not in linked)
        self._exported = {
            each.name for each in self._final_module.functions if not each.is_declaration
        }
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._exported:
                # Now LLVM may drop the arrays of a tuple that the callee never reads.
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


class _KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Cache(NullCache):
    entry: CacheEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        content = self.entry.read()
        rtsys.initialize(context)  # Numba's own cache loads its whole compiler here
        return content and compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            self.entry.write(serialize.dumps(result._reduce()))


class Kernel(CPUDispatcher):
    """A compiled function, which Python and other kernels can both call."""

    def __init__(
        self, function: Callable[..., Any], is_inlined: bool = False, arguments: Any = None
    ) -> None:
        """Other kernels' arguments are converted to the types `arguments`, if those are given."""
        options = {"nopython": True, "_nrt": False, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_KernelCompiler)
        self.is_inlined, self.arguments = is_inlined, arguments
        self._cache, self._callees = _Cache(), dict[Any, Any]()

    def compile(self, signature: Any) -> Any:
        if known := self.overloads.get(tuple(signature)):
            return known.entry_point
        identity = kernel_identity(self, signature), self.targetctx.codegen().magic_tuple()
        entry = CacheEntry("kernels", self.py_func.__name__, identity)
        with entry.reserved(), global_compiler_lock, _collector_paused():
            self._cache.entry = entry
            return super().compile(signature)

    @cached_property
    def _numba_type_(self) -> Any:
        """The type that another kernel sees, through which it links this one's code."""
        kernel = self

        class Call(AbstractTemplate):
            key = kernel

            def generic(self, given: Any, named: Any) -> Any:
                parameters, arguments = kernel.fold_argument_types(given, named)
                return kernel._callee(arguments).signature.replace(pysig=parameters)

            def get_impl_key(self, signature: Any) -> Any:
                return kernel._callee(signature.args)

        return types.Function(Call)

    def _callee(self, given: Any) -> Any:
        arguments = self.arguments or tuple(map(_widened, given))
        if arguments not in self._callees:
            flags, context = compiler.Flags(), cpu_target.target_context
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.nrt, flags.forceinline = False, self.is_inlined
            library = _CalleeLibrary(context.codegen(), self.py_func.__qualname__)
            result = compiler.compile_extra(
                self.typingctx, context, self.py_func, arguments, None, flags, {}, library
            )
            context.insert_user_function(library, result.fndesc, [library])
            self._callees[arguments] = library
            library.signature = result.signature
        return self._callees[arguments]


def _widened(kind: Any) -> Any:
    """Give all signed whole numbers one type, so that a callee is compiled once for them."""
    kind = types.unliteral(kind)
    return types.int64 if kind in types.signed_domain else kind


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, which Python's collector would search repeatedly."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
