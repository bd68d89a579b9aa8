"""Every row's distance to every centre, on the register tile."""

import numpy as np

from nearfield.compute.arrays import Array, frozen, round_up, spans
from nearfield.compute.jit import kernel
from nearfield.compute.simd import square_root, store, wide_lanes
from nearfield.compute.threads import run
from nearfield.compute.tile import ROWS, distance_tile, to_panels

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
