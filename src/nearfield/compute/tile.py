"""The register tile: inner products of a few rows with one panel, held in registers throughout.

A panel is LANES rows stored column by column, so that one vector holds one coordinate of all of them.
"""

from nearfield.compute.arrays import Array
from nearfield.compute.jit import inline
from nearfield.compute.simd import REGISTER_BYTES, Vector, fma, load

ROWS = 6
# ROWS sums and the panel's own vector must fit: 4 registers each of AVX-512's 32, or 2 each of 16.
LANES = {64: 64, 32: 16, 16: 8}[REGISTER_BYTES]


@inline
def tile(panels: Array, panel: int, panel_terms: Array, rows: Array, first: int, row_terms: Array) -> Vector:
    """For ROWS rows from `first`: row . x + the row's term + x's term, with one x of the panel in each lane."""
    columns = panels.shape[1]
    base = load(panel_terms, panel * LANES, LANES)
    a, b, c = base + row_terms[first], base + row_terms[first + 1], base + row_terms[first + 2]
    d, e, f = base + row_terms[first + 3], base + row_terms[first + 4], base + row_terms[first + 5]
    row = max(first, 0)  # Tells the compiler that no index is negative.
    for column in range(columns):
        x = load(panels, (panel * columns + column) * LANES, LANES)
        a = fma(x, rows[row, column], a)
        b = fma(x, rows[row + 1, column], b)
        c = fma(x, rows[row + 2, column], c)
        d = fma(x, rows[row + 3, column], d)
        e = fma(x, rows[row + 4, column], e)
        f = fma(x, rows[row + 5, column], f)
    return a, b, c, d, e, f
