"""Assigns rows to their nearest centres, again and again as the centres move.

The register tile bounds each row's distances from below, and keeps the three lowest. Where those do not settle the
nearest centre, the true float64 distances do, so the answer is exact. Each row also keeps the gap between its nearest
and second nearest centre, and is skipped until the centres have moved enough to close it (Hamerly 2010).
"""

import math
from typing import NamedTuple

import numpy as np

from nearfield.compute.arrays import Array, aligned, frozen, round_up, spans
from nearfield.compute.jit import inline, kernel
from nearfield.compute.quantise import UNDERFLOW, Quantised, Quantiser, lower_bounds
from nearfield.compute.simd import Vector, at_most, from_bits, load, lowest_bit, splat, store, to_bits
from nearfield.compute.threads import checkpoint, run
from nearfield.compute.tile import LANES, ROWS, tile
from nearfield.search.distances import Euclidean, fold, folded

_EXACT_LANES = 32
_CALL_WORK = 2**31
_TASK_WORK = 2**24


class Centres(NamedTuple):
    rows: Array
    quantised: Quantised
    panels: Array  # (groups, columns, _EXACT_LANES), for measuring a row against all of them.
    closing: Array  # For each centre, by how much its rows' gaps may have shrunk.
    id_mask: int  # The low bits of a bound that give way to the centre's number.
    origin: Array
    scale: float


class Part(NamedTuple):
    """A block of rows, their state, and the sums over each centre's rows in this block."""

    rows: Array
    weights: Array
    quantised: Quantised
    labels: Array
    gaps: Array
    sums: Array  # (centres, columns + 2): the weighted offsets from the origin, the weight, and the number of rows.


class _Scratch(NamedTuple):
    active: Array
    panel: Array
    floats: Array  # By lane: steps, terms, margins, and then the results.
    keys: Array
    exact: Array


class Assignment:
    """Summarises blocks of rows for given centres, and merges the summaries in the order of the blocks."""

    def __init__(self, X: Array, weights: Array | None, k: int, threads: int) -> None:
        count, columns = X.shape
        self.X, self.weights, self.threads = X, np.ones(count) if weights is None else weights, threads
        self.labels, self._gaps = np.empty(count, np.int32), np.empty(count, np.float32)
        self._quantise = Quantiser(X)
        size = max(count // 16, _TASK_WORK // ((columns + 16) * k), 8 * k)
        self.spans = spans(count, round_up(min(size, max(2**22 // columns, 8 * k)), LANES))
        self._quantised = run(lambda span: self._quantise(X[span], 1), self.spans, threads)
        self._previous = np.empty((0, columns))
        self._parts: list[Part] = []

    def _restart(self, k: int) -> None:
        self.labels.fill(-1)
        self._gaps.fill(-np.inf)
        self._parts = [
            Part(
                self.X[span],
                self.weights[span],
                rows,
                self.labels[span],
                self._gaps[span],
                np.zeros((k, self.X.shape[1] + 2)),
            )
            for span, rows in zip(self.spans, self._quantised, strict=True)
        ]

    def update(self, centres: Array) -> int:
        """Bring `labels` up to date. Returns how many changed."""
        if len(centres) != len(self._previous):
            self._restart(len(centres))
            self._previous = centres
        packed = self._pack(frozen(centres.copy(), np.float64))
        self._previous = packed.rows
        return sum(run(lambda part: _update(part, packed), self._parts, self.threads))

    def _pack(self, centres: Array) -> Centres:
        k, columns = centres.shape
        quantised = self._quantise(centres, ROWS)
        quantised.terms[k:] = np.inf
        panels = np.empty((round_up(k, _EXACT_LANES) // _EXACT_LANES, columns, _EXACT_LANES))
        closing, scale = np.empty(k, np.float32), self._quantise.scale
        _arrange(centres, frozen(self._previous, np.float64), scale, panels, closing)
        return Centres(centres, quantised, panels, closing, (1 << k.bit_length()) - 1, self._quantise.centre, scale)

    def totals(self) -> tuple[Array, Array]:
        """For each centre, its rows' weighted offsets from `origin`, and their weight."""
        sums = sum((part.sums for part in self._parts[1:]), self._parts[0].sums)
        filled = sums[:, -1] > 0  # Rounding leaves crumbs in the sums of a centre that has lost all its rows.
        return sums[:, :-2] * filled[:, None], sums[:, -2] * filled

    @property
    def origin(self) -> Array:
        return self._quantise.centre

    def squares(self) -> Array:
        """Each row's squared distance to its centre."""
        found = np.empty(len(self.X))
        run(
            lambda span: _squares(self.X[span], self._previous, self.labels[span], found[span]),
            self.spans,
            self.threads,
        )
        return found


def _update(part: Part, centres: Centres) -> int:
    count, pairs = part.quantised.pairs.shape
    size = max(LANES, _CALL_WORK // (8 * pairs * len(centres.rows)))
    panel, floats, keys = (
        aligned((1, pairs, LANES), np.int32),
        np.zeros((6, LANES), np.float32),
        np.empty((2, LANES), np.int32),
    )
    scratch = _Scratch(np.empty(min(size, count) + 1, np.uint32), panel, floats, keys, np.empty(_EXACT_LANES))
    changed = 0
    for span in spans(count, size):
        checkpoint()
        changed += _assign(part, centres, span.start, span.stop, scratch)
    return changed


@kernel
def _arrange(centres: Array, previous: Array, scale: float, panels: Array, closing: Array) -> None:
    largest = second = 0.0
    for centre in range(len(centres)):
        move = closing[centre] = math.sqrt(folded(centres, centre, previous, centre, Euclidean(2.0), 1.0)) * scale
        largest, second = max(largest, move), max(second, min(largest, move))
    for centre in range(len(centres)):
        # Its own centre may have left a row, and any other may have come closer. The factor covers rounding.
        closing[centre] = (closing[centre] + (second if closing[centre] > second * 1.001 else largest)) * 1.0001
    for place in range(len(panels) * _EXACT_LANES):
        for column in range(centres.shape[1]):
            value = centres[place, column] if place < len(centres) else np.inf
            panels[place // _EXACT_LANES, column, place % _EXACT_LANES] = value


@kernel
def _squares(rows: Array, centres: Array, labels: Array, found: Array) -> None:
    for row in range(len(rows)):
        found[row] = folded(rows, row, centres, np.uint32(labels[row]), Euclidean(2.0), 1.0)


@inline
def _keep_lowest(lowest: Vector, products: Vector, floats: Array, centres: Centres, centre: int) -> Vector:
    bounds = lower_bounds(products, load(floats, 0, LANES), load(floats, LANES, LANES), centres.quantised, centre)
    key = max(to_bits(bounds), 0) & ~centres.id_mask | min(centre, centres.id_mask)
    first, second, third = lowest
    return min(first, key), min(second, max(first, key)), min(third, max(second, key))


@inline
def _bound_panel(centres: Centres, scratch: _Scratch) -> None:
    """Leave each lane's two best centres in `keys`, and its three lowest bounds in `floats`."""
    none = splat(0x7F800000, load(scratch.keys, 0, LANES))
    lowest = none, none, none
    for centre in range(0, len(centres.quantised.steps), ROWS):
        a, b, c, d, e, f = tile(scratch.panel, 0, centres.quantised.pairs, centre)
        lowest = _keep_lowest(lowest, a, scratch.floats, centres, centre)
        lowest = _keep_lowest(lowest, b, scratch.floats, centres, centre + 1)
        lowest = _keep_lowest(lowest, c, scratch.floats, centres, centre + 2)
        lowest = _keep_lowest(lowest, d, scratch.floats, centres, centre + 3)
        lowest = _keep_lowest(lowest, e, scratch.floats, centres, centre + 4)
        lowest = _keep_lowest(lowest, f, scratch.floats, centres, centre + 5)
    store(scratch.keys, 0, lowest[0] & centres.id_mask)
    store(scratch.keys, LANES, lowest[1] & centres.id_mask)
    store(scratch.floats, 3 * LANES, from_bits(lowest[0] | centres.id_mask))
    store(scratch.floats, 4 * LANES, from_bits(lowest[1] & ~centres.id_mask))
    store(scratch.floats, 5 * LANES, from_bits(lowest[2] & ~centres.id_mask))


@inline
def _nearest_of_all(rows: Array, row: int, centres: Centres, scores: Array) -> int:
    best, lowest, columns = 0, np.inf, rows.shape[1]
    for group in range(len(centres.panels)):
        total = splat(0.0, load(scores, 0, _EXACT_LANES))
        for column in range(columns):
            lanes = load(centres.panels, (group * columns + column) * _EXACT_LANES, _EXACT_LANES)
            total = fold(Euclidean(2.0), total, lanes - rows[row, column])
        store(scores, 0, total)
        mask = at_most(total, lowest)
        while mask:
            if scores[lowest_bit(mask)] < lowest:
                best, lowest = group * _EXACT_LANES + lowest_bit(mask), scores[lowest_bit(mask)]
            mask &= mask - 1
    return best


@inline
def _settle(part: Part, row: int, centres: Centres, scratch: _Scratch, lane: int) -> int:
    """The row's nearest centre, the lowest-numbered among equals. Also sets its gap."""
    best, other = scratch.keys[0, lane], scratch.keys[1, lane]
    upper = (
        scratch.floats[3, lane] + scratch.floats[2, lane] + centres.quantised.margins[best] + np.float32(2 * UNDERFLOW)
    )
    if upper < scratch.floats[4, lane]:
        part.gaps[row] = np.sqrt(scratch.floats[4, lane]) * np.float32(0.9999) - np.sqrt(upper)
        return best
    part.gaps[row] = -1.0
    if not upper < scratch.floats[5, lane]:
        return _nearest_of_all(part.rows, row, centres, scratch.exact)
    a = folded(part.rows, row, centres.rows, best, Euclidean(2.0), 1.0)
    b = folded(part.rows, row, centres.rows, other, Euclidean(2.0), 1.0)
    return best if (a, best) < (b, other) else other


@inline
def _add(part: Part, row: int, centre: int, sign: float, origin: Array) -> None:
    weight, columns = sign * part.weights[row], len(origin)
    for column in range(columns):
        part.sums[centre, column] += weight * (part.rows[row, column] - origin[column])
    part.sums[centre, columns] += weight
    part.sums[centre, columns + 1] += sign * (weight != 0)


@kernel
def _assign(part: Part, centres: Centres, start: int, stop: int, scratch: _Scratch) -> int:
    count = changed = 0
    source = part.quantised
    for row in range(np.uint64(start), np.uint64(stop)):
        part.gaps[row] = part.gaps[row] * np.float32(1 - 1e-6) - centres.closing[np.uint32(max(part.labels[row], 0))]
        scratch.active[np.uint64(count)] = row
        count += not part.gaps[row] > 0
    for first in range(0, count, LANES):
        active = scratch.active[first : min(first + LANES, count)]
        for lane, row in enumerate(active):
            for pair in range(source.pairs.shape[1]):
                scratch.panel[0, pair, lane] = source.pairs[row, pair]
            scratch.floats[0, lane], scratch.floats[1, lane] = source.steps[row], source.terms[row]
            scratch.floats[2, lane] = source.margins[row]
        _bound_panel(centres, scratch)
        for lane, row in enumerate(active):
            old, new = part.labels[row], _settle(part, row, centres, scratch, lane)
            if new != old:
                if old >= 0:
                    _add(part, row, old, -1.0, centres.origin)
                _add(part, row, new, 1.0, centres.origin)
                part.labels[row] = new
                changed += 1
    return changed
