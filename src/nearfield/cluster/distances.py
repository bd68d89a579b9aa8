"""Distances to centres that are used once, for which it would not pay to round the rows first."""

import numpy as np

from nearfield.compute.arrays import Array, aligned, frozen, round_up, spans
from nearfield.compute.jit import kernel
from nearfield.compute.simd import load_wide, splat, square_root, store, where_less, wide_lanes
from nearfield.compute.threads import run
from nearfield.compute.tile import ROWS, distance_tile, lanes_of, to_panels
from nearfield.search.distances import Euclidean, fold

_TASK_WORK = 2**22


def distances_to(centres: Array, rows: Array, threads: int = 1) -> Array:
    """Rows x centres, in float64 and from coordinate differences."""
    panels, found = to_panels(np.array(centres, np.float64, order="C")), np.empty((len(rows), len(centres)))

    def fill(span: slice) -> None:
        block = rows[span]
        if len(block) < ROWS:
            block = np.resize(block, (ROWS, rows.shape[1]))
        _fill(panels, frozen(block), np.empty((ROWS, panels.shape[2])), found[span])

    run(fill, spans(len(rows), round_up(1 + _TASK_WORK // (panels.size + 16 * len(centres)), ROWS)), threads)
    return found


@kernel
def _fill(panels: Array, rows: Array, sums: Array, found: Array) -> None:
    lanes = wide_lanes(panels)
    for start in range(0, len(rows), ROWS):
        first = min(start, len(rows) - ROWS)  # The last tile overlaps the one before it.
        for panel in range(len(panels)):
            a, b, c, d, e, f = distance_tile(panels, panel, rows, first)
            store(sums, 0, square_root(a))
            store(sums, lanes, square_root(b))
            store(sums, 2 * lanes, square_root(c))
            store(sums, 3 * lanes, square_root(d))
            store(sums, 4 * lanes, square_root(e))
            store(sums, 5 * lanes, square_root(f))
            for row in range(min(ROWS, len(found))):
                out = found[first + row, panel * lanes : (panel + 1) * lanes]
                for lane in range(len(out)):
                    out[lane] = sums[row, lane]


def nearest_of_few(centres: Array, rows: Array, threads: int) -> tuple[Array, Array]:
    """Each row's nearest centre, the first in a tie, and its squared distance as that is defined."""
    lanes, centres = lanes_of(np.float64), frozen(centres, np.float64)
    labels, squares = np.empty(len(rows), np.int32), np.empty(len(rows))

    def fill(span: slice) -> None:
        scratch = aligned((rows.shape[1] + 2, lanes), np.float64)
        _find_nearest(centres, rows[span], scratch, labels[span], squares[span])

    run(fill, spans(len(rows), round_up(1 + _TASK_WORK // centres.size, lanes)), threads)
    return labels, squares


@kernel
def _find_nearest(centres: Array, rows: Array, panel: Array, labels: Array, squares: Array) -> None:
    lanes, columns = wide_lanes(panel), rows.shape[1]
    for first in range(0, len(rows), lanes):
        for start in range(0, columns, 32):  # So many columns of the panel stay in the first cache.
            for lane in range(lanes):
                row = rows[min(first + lane, len(rows) - 1), start : start + 32]
                for column in range(len(row)):
                    panel[max(start, 0) + column, lane] = row[column]
        lowest, best = splat(np.inf, load_wide(panel, 0)), splat(0.0, load_wide(panel, 0))
        for centre in range(0, len(centres), 2):
            other = min(centre + 1, len(centres) - 1)
            a = b = splat(0.0, best)
            for column in range(columns):
                x = load_wide(panel, column * lanes)
                a = fold(Euclidean(2.0), a, x - centres[centre, column])
                b = fold(Euclidean(2.0), b, x - centres[other, column])
            best, lowest = where_less(a, lowest, centre, best), min(lowest, a)
            best, lowest = where_less(b, lowest, other, best), min(lowest, b)
        store(panel, columns * lanes, best)
        store(panel, (columns + 1) * lanes, lowest)
        for lane in range(min(lanes, len(rows) - first)):
            labels[max(first, 0) + lane], squares[max(first, 0) + lane] = panel[columns, lane], panel[columns + 1, lane]
