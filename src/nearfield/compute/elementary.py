"""Elementary functions of float64 vectors, which Numba and LLVM would compute one lane at a time."""

import math
import operator
from typing import Any

from numba.extending import overload

from nearfield.compute.jit import inline
from nearfield.compute.simd import Vector, VectorType, fma, from_bits, splat, to_bits

POWER_ERROR = 1e-9  # Relative, for each unit of the exponent above 1, wherever the result is a normal number.

_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to an integer, and leaves that integer in the low bits.
_LOG_SERIES = tuple(2 / math.log(2) / odd for odd in range(13, 0, -2))
_EXP_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(9, -1, -1))


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = splat(coefficients[0], x)
    for i in range(1, len(coefficients)):
        total = fma(total, x, coefficients[i])
    return total


@inline
def log2(x: Vector) -> Vector:
    """For x > 0. With x = m 2^e and m within a factor sqrt(2) of 1, ln m = 2 atanh((m - 1) / (m + 1))."""
    exponent = (to_bits(x) - to_bits(math.sqrt(0.5))) >> 52
    mantissa = from_bits(to_bits(x) - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    whole = from_bits(exponent + to_bits(_ROUNDER)) - _ROUNDER
    return fma(_polynomial(ratio * ratio, _LOG_SERIES), ratio, whole)


@inline
def exp2(x: Vector) -> Vector:
    """2^x. Results below the normal numbers are 0, and those above 2^1023.5 are infinite."""
    x = min(max(x, -1023.0), 1024.0)
    rounded = x + _ROUNDER
    return _polynomial(x - (rounded - _ROUNDER), _EXP_SERIES) * from_bits((to_bits(rounded) + 1023) << 52)


@inline
def _power(x: Vector, p: float) -> Vector:
    if p == 3.0:
        return x * x * x
    if p == 4.0:
        return (x * x) * (x * x)
    # All ones where x is a normal number: log2 does not hold below those, and they count as 0.
    normal = (splat(2**52 - 1, to_bits(x)) - to_bits(x)) >> 63
    return from_bits(to_bits(exp2(log2(x) * p)) & normal)


@overload(operator.pow, jit_options={"forceinline": True}, strict=False)
def _vector_power(x: Any, p: Any) -> Any:
    """`x ** p` for a vector x >= 0 and a scalar p > 0."""
    return (lambda x, p: _power(x, p)) if isinstance(x, VectorType) else None
