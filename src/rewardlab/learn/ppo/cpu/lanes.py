"""Runs of float32 that kernels keep in the processor's vector registers.

Numba vectorises a simple loop, but will not hold a tile of sums in registers across one. LLVM cuts
these runs into whatever registers the machine has. No index is checked. In arithmetic, the left
operand must be lanes.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LINE = 16  # floats in a cache line
_TARGET = config.CPU_FEATURES
if _TARGET is None:
    _TARGET = binding.get_host_cpu_features().flatten()
# Four sums of this width, and one operand, must fit in the registers.
WIDEST = 4 * LINE if "+avx512f" in _TARGET else LINE
# One sum of this width fills half of the registers.
STRIP = 8 * LINE if "+avx512f" in _TARGET else 4 * LINE

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


def padded(count: int, multiple: int = LINE) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """Allocate float32 that starts on a cache line, as a load that straddles two costs double."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + size].reshape(shape)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of the element that a matrix, a row and a column name."""
    kind, *index_kinds = signature.args[:3]
    indices = [
        context.cast(builder, index, index_kind, types.intp)
        for index, index_kind in zip(arguments[1:3], index_kinds, strict=True)
    ]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, kind, matrix, indices)


def _mask(places: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, len(places)), places)


def _repeated(builder: Any, number: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(_FLOAT, width), None)
    first = builder.insert_element(blank, number, _INDEX(0))
    return builder.shuffle_vector(first, blank, _mask([0] * width))


@intrinsic(prefer_literal=True)
def load(typing: Any, matrix: Any, row: Any, column: Any, width: Any) -> Any:
    """Load `matrix[row, column : column + width]`, which must be adjacent.

    The width is a constant.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

    return Lanes(width.literal_value)(matrix, row, column, width), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), 4)

    return types.none(matrix, row, column, lanes), generate


@intrinsic
def element(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read `matrix[row, column]` without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return matrix.dtype(matrix, row, column), generate


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(width.literal_value)(width), generate


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Any:
    """Interleave the lanes of the two first halves, and then those of the second halves."""
    width = first.width
    order = [place for lane in range(width) for place in (lane, width + lane)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [
            builder.shuffle_vector(*arguments, _mask(half))
            for half in (order[:width], order[width:])
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), generate


def _lane_by_lane(operation: Any, operands: tuple[Any, ...]) -> Any:
    """Return the signature and code of an operation on lanes, where a number stands for a run."""
    result = next(kind for kind in operands if isinstance(kind, Lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, Lanes)
            else _repeated(builder, context.cast(builder, value, kind, types.float32), result.width)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return operation(builder, *vectors)

    return result(*operands), generate


def _llvm(name: str) -> Any:
    def call(builder: Any, *vectors: Any) -> Any:
        vector = vectors[0].type
        kind = ir.FunctionType(vector, [vector] * len(vectors))
        full_name = f"llvm.{name}.v{vector.count}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, full_name), vectors
        )

    return call


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    return _lane_by_lane(_llvm("fmuladd"), (first, second, addend))


@intrinsic
def square_root(typing: Any, lanes: Any) -> Any:
    return _lane_by_lane(_llvm("sqrt"), (lanes,))


@intrinsic
def magnitude(typing: Any, lanes: Any) -> Any:
    return _lane_by_lane(_llvm("fabs"), (lanes,))


@intrinsic
def where_above(typing: Any, tested: Any, bound: Any, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` where `tested` is over `bound` or is NaN, so that no NaN gets lost."""

    def select(builder: Any, tested: Any, bound: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", tested, bound), chosen, otherwise)

    return _lane_by_lane(select, (tested, bound, chosen, otherwise))


def _define(symbol: Any, instruction: Any) -> None:
    @type_callable(symbol)
    def result_of(typing: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(symbol, Lanes, types.Any)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lane_by_lane(instruction, signature.args)[1](context, builder, signature, arguments)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
