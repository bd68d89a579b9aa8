"""The register tile: inner products of a few rows with one panel, held in registers throughout.

A panel is LANES rows stored column by column, so that one vector holds one column of all of them.
A column is an int32 that holds two int16 coordinates.
"""

from nearfield.compute.arrays import Array
from nearfield.compute.jit import inline
from nearfield.compute.simd import REGISTER_BYTES, Vector, dot_pairs, load, splat

ROWS = 6
# ROWS sums and the panel's own vector must fit: 4 registers each of AVX-512's 32, or 2 each of 16.
LANES = {64: 64, 32: 16, 16: 8}[REGISTER_BYTES]


@inline
def tile(panels: Array, panel: int, rows: Array, first: int) -> Vector:
    """For each of ROWS rows from `first`, a vector of its inner products with the rows of the panel."""
    columns = panels.shape[1]
    a = b = c = d = e = f = splat(0, load(panels, 0, LANES))
    row = max(first, 0)  # Tells the compiler that no index is negative.
    for column in range(columns):
        x = load(panels, (panel * columns + column) * LANES, LANES)
        a = dot_pairs(x, rows[row, column], a)
        b = dot_pairs(x, rows[row + 1, column], b)
        c = dot_pairs(x, rows[row + 2, column], c)
        d = dot_pairs(x, rows[row + 3, column], d)
        e = dot_pairs(x, rows[row + 4, column], e)
        f = dot_pairs(x, rows[row + 5, column], f)
    return a, b, c, d, e, f
