"""SciPy's BLAS and LAPACK, called from kernels on row-major arrays.

Routines are bound by name, which keeps their callers cacheable. A matrix may be any slice whose
rows are contiguous, in float32 or float64. A row-major matrix is its transpose to Fortran, which
is why sides and triangles below look swapped.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fastmanifold.runtime.jit import inline

_ROUTINES = {"blas": ("gemm", "gemv", "trmm"), "lapack": ("potrf", "trtri", "getrf", "getri")}
_N, _T, _L, _U = (np.uint8(ord(letter)) for letter in "NTLU")

for _library, _names in _ROUTINES.items():
    for _name in (precision + name for name in _names for precision in "sd"):
        _address = get_cython_function_address(f"scipy.linalg.cython_{_library}", _name)
        binding.add_symbol(f"fastmanifold_{_name}", _address)


@intrinsic(prefer_literal=True)
def _fortran(typing: Any, name: Any, arguments: Any) -> Any:
    """Call a routine in the arrays' precision, all by reference; return its last integer."""
    real = next(kind.dtype for kind in arguments if isinstance(kind, types.Array))
    if any(getattr(kind, "dtype", real) not in (real, types.int32) for kind in arguments):
        return None
    symbol = f"fastmanifold_{'s' if real == types.float32 else 'd'}{name.literal_value}"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                integer = kind if kind == types.uint8 else types.int32
                passed = real if isinstance(kind, types.Float) else integer
                pointer = cgutils.alloca_once_value(
                    builder, context.cast(builder, value, kind, passed)
                )
                if passed == types.int32:
                    last_integer = pointer
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)
        return builder.load(last_integer)

    return types.int32(name, arguments), emit


@intrinsic
def _pitch(typing: Any, matrix: Any) -> Any:
    """Elements from one row to the next, never less than BLAS accepts."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        pitch = builder.sdiv(builder.extract_value(array.strides, 0), array.itemsize)
        for floor in (builder.extract_value(array.shape, 1), pitch.type(1)):
            pitch = builder.select(builder.icmp_signed(">", pitch, floor), pitch, floor)
        return pitch

    return types.intp(matrix), emit


@inline
def gemm(
    alpha: float, a: np.ndarray, flip_a: bool, b: np.ndarray, flip_b: bool, beta: float,
    c: np.ndarray,
) -> None:  # fmt: skip
    """c = alpha · a · b + beta · c, with a or b transposed where flipped."""
    rows, columns = c.shape
    depth = a.shape[0] if flip_a else a.shape[1]
    form_a, form_b = _T if flip_a else _N, _T if flip_b else _N
    _fortran(
        "gemm",
        (
            form_b,
            form_a,
            columns,
            rows,
            depth,
            alpha,
            b,
            _pitch(b),
            a,
            _pitch(a),
            beta,
            c,
            _pitch(c),
        ),
    )


@inline
def gemv(
    alpha: float, a: np.ndarray, flip: bool, x: np.ndarray, beta: float, y: np.ndarray
) -> None:
    """y = alpha · a · x + beta · y for contiguous x and y; nothing happens if a is empty."""
    form = _N if flip else _T
    _fortran("gemv", (form, a.shape[1], a.shape[0], alpha, a, _pitch(a), x, 1, beta, y, 1))


@inline
def invert_cholesky(a: np.ndarray) -> bool:
    """From its lower triangle, replace a = L Lᵀ by L⁻¹; False if it is not positive definite."""
    if _fortran("potrf", (_U, len(a), a, _pitch(a), 0)):
        return False
    _fortran("trtri", (_U, _N, len(a), a, _pitch(a), 0))
    for i in range(len(a)):
        above = a[i, i + 1 :]
        for j in range(above.size):
            above[j] = 0
    return True


@inline
def invert(a: np.ndarray, pivots: np.ndarray, work: np.ndarray) -> bool:
    """Replace a by its inverse; False if it is singular. The last two need len(a) entries."""
    if _fortran("getrf", (len(a), len(a), a, _pitch(a), pivots, 0)):
        return False
    return _fortran("getri", (len(a), a, _pitch(a), pivots, work, work.size, 0)) == 0


@inline
def multiply_by_transposed_triangle(b: np.ndarray, lower: np.ndarray) -> None:
    """b = b · lowerᵀ."""
    rows, columns = b.shape
    _fortran("trmm", (_L, _U, _T, _N, columns, rows, 1.0, lower, _pitch(lower), b, _pitch(b)))
