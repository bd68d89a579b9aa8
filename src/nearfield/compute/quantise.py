"""Rows as 16-bit integers, from which the tile gets a proven lower bound on squared distances.

A centred row is x = x' + e, where x' is a step times a row of integers of length about 32767, so that inner
products are exact in int32. For two rows and any t > 0, Cauchy-Schwarz and 2ab <= t a^2 + b^2 / t give

    2 q.x = 2 q'.x' + 2 e_q.x + 2 q.e_x - 2 e_q.e_x <= 2 q'.x' + m(q) + m(x),   m(x) = t |x|^2 + (1 / t + 1) |e|^2

So |q - x|^2 >= term(q) + term(x) - 2 q'.x', with term(x) = |x|^2 - m(x). The bound is tightest when t is the usual
|e| / |x|. A further 16 float32 roundings of |x|^2 come off each term, to pay for evaluating it in float32.
"""

import math
from typing import NamedTuple

import numpy as np

from nearfield.compute.arrays import Array, round_up
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import Vector, fma, lane_sum, load, splat, to_float32

MAX_COLUMNS = 100_000  # The error grows with the width, until the bound discards nothing.
UNDERFLOW = 1e-30  # By which a bound can be too high, in scaled units.

_LENGTH = 32767
_FLOAT32_ERROR = 16 * 2.0**-24
_LARGEST_SQUARE = 1e36  # Leaves room in float32 for the sums.
_LANES = 16


class Quantised(NamedTuple):
    pairs: Array  # int32, each holding two coordinates
    steps: Array
    terms: Array
    margins: Array  # A bound plus both rows' margins is an upper bound.


class Quantiser:
    """Centres rows, multiplies them by `scale` to suit float32, and rounds them."""

    def __init__(self, rows: Array) -> None:
        # The error grows with the distance from the centre, so a few far rows must not move it.
        sample = np.sort(rows[:: max(1, len(rows) // 64)], axis=0).astype(np.float64)
        self.centre = sample[len(sample) // 2]
        self.scale = 2.0 ** -min(max(math.frexp((sample[-1] - sample[0]).max())[1], -400), 400)
        self._usual_error = math.sqrt(rows.shape[1] / 12) / _LENGTH
        self.error = 2 * self._usual_error + _FLOAT32_ERROR  # How much of |q|^2 + |x|^2 a bound usually falls short.

    def __call__(self, rows: Array, multiple: int) -> Quantised:
        """The result is padded to a multiple of rows, whose terms are NaN."""
        count, columns = round_up(len(rows), multiple), rows.shape[1]
        integers = np.zeros((count, round_up(columns, 2)), np.int16)
        steps, terms = np.zeros(count, np.float32), np.full(count, np.nan, np.float32)
        scratch = np.zeros(round_up(columns, _LANES))
        result = Quantised(integers.view(np.int32), steps, terms, np.zeros(count, np.float32))
        _quantise(rows, self.centre, self.scale, self._usual_error, scratch, integers, result)
        return result


@inline
def _squared_length(values: Array, columns: int) -> float:
    if columns <= _LANES:  # A vector load would wait for the few stores just before it.
        square = 0.0
        for column in range(columns):
            square += values[column] * values[column]
        return square
    total = splat(0.0, load(values, 0, _LANES))
    for at in range(0, len(values), _LANES):
        x = load(values, at, _LANES)
        total = fma(x, x, total)
    return lane_sum(total)


@kernel
def _quantise(
    rows: Array, centre: Array, scale: float, t: float, scratch: Array, integers: Array, out: Quantised
) -> None:
    for row in range(len(rows)):
        for column in range(len(centre)):
            scratch[column] = (rows[row, column] - centre[column]) * scale
        square = _squared_length(scratch, len(centre))
        if square > _LARGEST_SQUARE:  # Too far out for float32, so its bounds are minus infinity.
            out.terms[row], out.margins[row] = -np.inf, np.inf
            continue
        step = max(math.sqrt(square) / _LENGTH, 1e-36)
        per_step = 1 / step
        for column in range(len(centre)):
            whole = np.rint(scratch[column] * per_step)
            integers[row, column] = np.int32(whole)
            scratch[column] -= whole * step
        shortfall = square * (t + _FLOAT32_ERROR) + (1 / t + 1) * _squared_length(scratch, len(centre))
        out.steps[row], out.terms[row], out.margins[row] = step, square - shortfall, 2 * shortfall


@inline
def lower_bounds(products: Vector, steps: Vector, terms: Vector, others: Quantised, row: int) -> Vector:
    """From the tile's products of one of the `others` with a panel, and the panel's steps and terms."""
    return fma(to_float32(products) * steps, np.float32(-2) * others.steps[row], terms + others.terms[row])
