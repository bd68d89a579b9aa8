"""The register tile: a sum over the columns for each pair of a few rows and one panel, held in registers throughout.

A panel is as many rows as a wide vector has lanes, stored column by column, so that one vector holds one column of all.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nearfield.compute.arrays import Array, aligned
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import WIDE_BYTES, Vector, dot_words, fma, load_wide, splat, wide_lanes

ROWS = 6
LANES = WIDE_BYTES // 4  # Of 32-bit values.


def _summing(step: Any) -> Any:
    @inline
    def sums(panels: Array, panel: int, rows: Array, first: int) -> Vector:
        """For each of ROWS rows from `first`, a vector of its sums with the rows of the panel."""
        columns = panels.shape[1]
        a = b = c = d = e = f = splat(0, load_wide(panels, 0))
        row = max(first, 0)  # Tells the compiler that no index is negative.
        for column in range(columns):
            x = load_wide(panels, (panel * columns + column) * wide_lanes(panels))
            a = step(x, rows[row, column], a)
            b = step(x, rows[row + 1, column], b)
            c = step(x, rows[row + 2, column], c)
            d = step(x, rows[row + 3, column], d)
            e = step(x, rows[row + 4, column], e)
            f = step(x, rows[row + 5, column], f)
        return a, b, c, d, e, f

    return sums


@inline
def _add_square(x: Vector, y: float, total: Vector) -> Vector:
    offset = x - y
    return fma(offset, offset, total)


tile = _summing(dot_words)  # Inner products. A column is a word that holds two or four coordinates.
float_tile = _summing(fma)
distance_tile = _summing(_add_square)  # Squared distances.


def lanes_of(dtype: DTypeLike) -> int:
    return WIDE_BYTES // np.dtype(dtype).itemsize


def to_panels(rows: Array) -> Array:
    """C-ordered rows as panels. The last is filled up with zeros."""
    lanes = lanes_of(rows.dtype)
    panels = aligned((-(-len(rows) // lanes), rows.shape[1], lanes), rows.dtype)
    fill_panels(rows, panels)
    return panels


@kernel
def fill_panels(rows: Array, panels: Array) -> None:
    lanes, columns = wide_lanes(panels), rows.shape[1]
    for panel in range(len(panels)):
        for start in range(0, columns, 32):  # So many columns of a panel stay in the first cache.
            for lane in range(lanes):
                row = panel * lanes + lane
                for column in range(max(start, 0), min(start + 32, columns)):
                    panels[panel, column, lane] = rows[row, column] if row < len(rows) else 0
