"""Explicit SIMD values for kernels, where the compiler does not vectorise on its own.

A vector has a constant number of lanes, which LLVM spreads over whatever registers the processor
has. `+`, `-` and `*` work between vectors, and between a vector and a scalar on its right. Offsets
count elements from an array's first, whatever its shape, and are never checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLAGS = ("reassoc", "contract")


class Vector(types.Type):
    """The Numba type of `lanes` numbers of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, kind, vector.dtype), ir.IntType(32)(0)
    )
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
    return builder.shuffle_vector(first, empty, zeros)


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`lanes` copies of a scalar."""
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], value, vector)

    return vector(value, lanes), emit


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` consecutive elements."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, context.get_value_type(vector))
        return builder.load(pointer, align=1)

    return vector(array, offset, lanes), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector over consecutive elements of its dtype."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return (types.none(array, offset, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, word(0), word(3), word(1)])

    return types.none(array, offset), emit


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """A floating-point vector as float64."""
    wide = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if vector == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), emit


def _compare(context: Any, builder: Any, signature: Any, args: Any, sign: str) -> tuple[Any, Any]:
    right = _as_vector(context, builder, args[1], signature.args[1], signature.args[0])
    if isinstance(signature.args[0].dtype, types.Integer):
        return builder.icmp_signed(sign, args[0], right), right
    return builder.fcmp_ordered(sign, args[0], right), right


def _selector(sign: str) -> Any:
    def select(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            holds, other = _compare(context, builder, signature, args, sign)
            return builder.select(holds, args[0], other)

        return left(left, right), emit

    return intrinsic(select)


def _masker(sign: str) -> Any:
    def mask(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            holds, _ = _compare(context, builder, signature, args, sign)
            return builder.zext(builder.bitcast(holds, ir.IntType(left.lanes)), ir.IntType(64))

        return types.int64(left, right), emit

    return intrinsic(mask)


# Lane by lane; the right side may be a scalar.
minimum, maximum = _selector("<"), _selector(">")
# An integer whose bit i says whether lane i on the left is below (or at most) the right.
lanes_below, lanes_at_most = _masker("<"), _masker("<=")


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a floating-point vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(element, [element, args[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [element(0.0), args[0]], fastmath=_FLAGS)

    return vector.dtype(vector), emit


def _bit_counter(count: Callable[[Any, Any], Any]) -> Any:
    def counter(typing: Any, mask: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, _, args: count(builder, args[0])

    return intrinsic(counter)


# The position of a non-zero mask's lowest set bit, and the number of its set bits.
first_lane = _bit_counter(lambda builder, mask: builder.cttz(mask, ir.IntType(1)(1)))
count_lanes = _bit_counter(lambda builder, mask: builder.ctpop(mask))


def _define_operator(operation: Any, instruction: str) -> None:
    def infer(left: Any, right: Any) -> Any:
        matches = isinstance(left, Vector) and (right == left or isinstance(right, types.Number))
        return left if matches else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _as_vector(context, builder, args[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(args[0], right, flags=_FLAGS)

    type_callable(operation)(lambda context: infer)
    lower_builtin(operation, Vector, Vector)(emit)
    lower_builtin(operation, Vector, types.Number)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
