"""SIMD primitives for Numba: vectors of eight floats, and an exponential that vectorises.

Numba vectorises short loops poorly, and NumPy's exponential is vectorised only with AVX-512. LLVM
splits the vectors into the processor's registers. No index is checked.
"""

from collections.abc import Callable
from math import factorial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from pde_dci._jit import compile_kernel
from pde_dci._types import Array

LANE_COUNT = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_FUSED = {"flags": ["contract"]}
_intrinsic = cast(Any, intrinsic)  # Its type hints count the typing context as an argument.
_SERIES = tuple(1 / factorial(k) for k in range(12, -1, -1))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # The first has 32 bits.
_ROUNDER = 1.5 * 2**52 + 1023  # Adding it leaves a number's biased exponent in the last bits.


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _build_intrinsic(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, values: emit(builder, *values)


def _get_vector_address(builder: Any, start: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(start, [index]), _VECTOR.as_pointer())


def _broadcast_scalar(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))


@_intrinsic
def get_pointer(_: Any, array: Any, index: Any) -> Any:
    """Return the address of `array[index]`, which is quicker to make and index than a slice."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, values[1:])

    if array.layout != "C":
        raise TypeError("get_pointer needs a contiguous array.")
    return types.CPointer(array.dtype)(array, types.intp), generate_code


@_intrinsic
def load_vector(_: Any, start: Any, index: Any) -> Any:
    """Return the vector that begins at a pointer's `start[index]`."""
    return _build_intrinsic(
        _Lanes()(start, types.intp), lambda b, *at: b.load(_get_vector_address(b, *at), align=8)
    )


@_intrinsic
def store_vector(_: Any, start: Any, index: Any, x: Any) -> Any:
    """Write a vector, or one number eight times."""

    def emit_code(builder: Any, start: Any, index: Any, x: Any) -> None:
        builder.store(
            _broadcast_scalar(builder, x), _get_vector_address(builder, start, index), align=8
        )

    return _build_intrinsic(types.void(start, types.intp, x), emit_code)


@_intrinsic
def multiply_vectors(_: Any, x: Any, y: Any) -> Any:
    """Return x y, where y may be a number."""
    return _build_intrinsic(x(x, y), lambda b, x, y: b.fmul(x, _broadcast_scalar(b, y), **_FUSED))


@_intrinsic
def add_vectors(_: Any, x: Any, y: Any) -> Any:
    """Return x + y."""
    return _build_intrinsic(x(x, y), lambda b, x, y: b.fadd(x, y, **_FUSED))


@_intrinsic
def subtract_vectors(_: Any, x: Any, y: Any) -> Any:
    """Return x - y."""
    return _build_intrinsic(x(x, y), lambda b, x, y: b.fsub(x, y, **_FUSED))


@_intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def emit_code(builder: Any, x: Any) -> Any:
        for step in (4, 2, 1):
            swap = ir.VectorType(ir.IntType(32), LANE_COUNT)([i ^ step for i in range(LANE_COUNT)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, swap))
        return builder.extract_element(x, ir.IntType(32)(0))

    return _build_intrinsic(types.float64(x), emit_code)


@compile_kernel(fastmath={"contract"})
def compute_exp(x: float) -> float:
    """e^x, to a few units in the last place, for x up to 709. Below -708 it stays at 3e-308."""
    x = max(x, -708.0)
    shifted = x * np.log2(np.e) + _ROUNDER
    power = shifted - _ROUNDER
    remainder, value = x - power * _LN2_HIGH - power * _LN2_LOW, 0.0
    for coefficient in _SERIES:
        value = value * remainder + coefficient
    return value * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)


@compile_kernel(fastmath={"contract"})
def apply_exp_inplace(values: Array) -> Array:
    """Replace a contiguous array's values by their exponentials, and return it."""
    flat = values.reshape(-1)
    for i in range(len(flat)):
        flat[i] = compute_exp(flat[i])
    return values
