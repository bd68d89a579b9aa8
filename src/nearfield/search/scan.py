"""Brute force for Euclidean scores, on the float32 register tile.

Rows are centred and scaled by a power of two, and then score (1 - c)(|q|^2 + |x|^2) - 2 q.x. With u = 2^-24 and
S = |q|^2 + |x|^2, rounding the rows to float32 moves the squared distance by at most 4uS, the norms and products
add at most 4uS, and each of the d additions at most 2uS, because no partial sum exceeds 2S. So c = (2d + 16)u,
enlarged for second-order terms, makes every score a lower bound on the squared distance.
"""

import numpy as np

from nearfield.compute.arrays import Array, aligned, round_up, spans
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import Vector, at_most, store
from nearfield.compute.threads import checkpoint, run
from nearfield.compute.tile import LANES, ROWS, tile
from nearfield.search.filtered import Filtered
from nearfield.search.metrics import BuiltIn
from nearfield.search.shortlist import Shortlist, offer

MAX_COLUMNS = 100_000  # The bound on the error grows with the width, until it discards nothing.

_LARGEST_SQUARE = 1e36  # Leaves room in float32 for the sums.
_UNDERFLOW = 1e-30
_CALL_WORK = 2**31  # Multiply-adds in one kernel call.


class Scan(Filtered):
    name = "scan"
    group = ROWS
    spare = 12

    def __init__(self, points: Array, metric: BuiltIn, threads: int) -> None:
        coordinates = metric.embed(points)
        count, columns = coordinates.shape
        super().__init__(points, metric, query_cost=count * columns / 8)
        rounding = (2 * columns + 16) * 2.0**-24
        self.error = rounding / (1 - 2 * rounding)
        self.largest_batch = min(max(2**17 // columns, 48), 384)  # The batch and one panel share the L2 cache.

        # The error grows with the distance from the centre, so a few far rows must not move it.
        sample = np.sort(coordinates[:: max(1, count // 64)], axis=0).astype(np.float64)
        self._centre = sample[len(sample) // 2]
        spread = (sample[-1] - sample[0]).max()
        self._scale = 2.0 ** -min(max(int(np.frexp(spread)[1]), -400), 400)

        self._panels = aligned((round_up(count, LANES) // LANES, columns, LANES), np.float32)
        self._norms = np.empty(round_up(count, LANES), np.float32)
        self._rows = np.arange(count, dtype=np.int32)
        size = round_up(max(1, 2**17 // columns), LANES)
        run(lambda span: self._pack(coordinates[span], span.start), spans(count, size), threads)

    def _shrink(self, coordinates: Array, multiple: int) -> tuple[Array, Array]:
        """Centred float32 rows and their terms of the score, padded with rows that never pass."""
        size = round_up(len(coordinates), multiple)
        rows, norms = np.zeros((size, coordinates.shape[1]), np.float32), np.full(size, np.nan, np.float32)
        _centre_rows(coordinates, self._centre, self._scale, 1 - self.error, rows, norms)
        return rows, norms

    def _pack(self, coordinates: Array, start: int) -> None:
        rows, norms = self._shrink(coordinates, LANES)
        stop = start + len(rows)
        self._norms[start:stop] = norms
        self._panels[start // LANES : stop // LANES] = rows.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)

    def reach(self, distances: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.metric.reach(distances) * self._scale**2 + _UNDERFLOW

    def magnitudes(self, batch: Array) -> Array:
        return np.abs(self._shrink(self.metric.embed(batch), 1)[1], dtype=np.float64)

    def sift(self, batch: Array, shortlist: Shortlist) -> None:
        queries, norms = self._shrink(self.metric.embed(batch), ROWS)
        queries *= -2
        scores = np.empty(LANES, np.float32)
        for span in spans(len(self._panels), max(1, _CALL_WORK // ((queries.size + 32 * len(queries)) * LANES))):
            checkpoint()
            lanes = slice(span.start * LANES, span.stop * LANES)
            _scan(self._panels[span], self._norms[lanes], self._rows[lanes], queries, norms, shortlist, scores)


@kernel
def _centre_rows(source: Array, centre: Array, scale: float, shrink: float, rows: Array, norms: Array) -> None:
    for row in range(len(source)):
        for column in range(len(centre)):
            rows[row, column] = (source[row, column] - centre[column]) * scale
        total = 0.0
        for column in range(len(centre)):
            total += np.float64(rows[row, column]) ** 2
        norms[row] = total * shrink
        if total > _LARGEST_SQUARE:  # Too far out for float32, so it passes every limit.
            norms[row] = -np.inf
            for column in range(len(centre)):
                rows[row, column] = 0


@inline
def _sift_sums(sums: Vector, shortlist: Shortlist, query: int, scores: Array, rows: Array, first: int) -> None:
    mask = at_most(sums, shortlist.limits[query])
    if mask:
        store(scores, 0, sums)
        offer(shortlist, query, mask, scores, rows, first)


@kernel
def _scan(
    panels: Array, norms: Array, rows: Array, queries: Array, query_norms: Array, shortlist: Shortlist, scores: Array
) -> None:
    for panel in range(len(panels)):
        for query in range(0, len(queries), ROWS):
            a, b, c, d, e, f = tile(panels, panel, norms, queries, query, query_norms)
            _sift_sums(a, shortlist, query, scores, rows, panel * LANES)
            _sift_sums(b, shortlist, query + 1, scores, rows, panel * LANES)
            _sift_sums(c, shortlist, query + 2, scores, rows, panel * LANES)
            _sift_sums(d, shortlist, query + 3, scores, rows, panel * LANES)
            _sift_sums(e, shortlist, query + 4, scores, rows, panel * LANES)
            _sift_sums(f, shortlist, query + 5, scores, rows, panel * LANES)
