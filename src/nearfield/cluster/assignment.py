"""Assigns rows to their nearest centres, again and again as the centres move."""

from typing import NamedTuple

import numpy as np

from nearfield.cluster.nearest import EXACT_LANES, Centres, Part, Scratch, assign, measure_centres, measure_rows
from nearfield.compute.arrays import Array, aligned, frozen, round_up, spans, zeros
from nearfield.compute.quantise import Quantised, Quantiser
from nearfield.compute.threads import checkpoint, run
from nearfield.compute.tile import LANES, ROWS

_CALL_WORK = 2**31
_TASK_WORK = 2**24
_WIDE_TILE = 4096  # Centres times columns, from which choosing the centres for a panel costs less than it can save.


class Farthest(NamedTuple):
    squares: Array
    rows: Array
    weights: Array
    labels: Array

    def first(self, count: int) -> "Farthest":
        """From the farthest down, and without the rows that lie on their centre."""
        order = np.argsort(-self.squares, kind="stable")[:count]
        return Farthest(*(part[order[self.squares[order] > 0]] for part in self))


class Assignment:
    """Summarises blocks of rows for given centres, and merges the summaries in the order of the blocks."""

    def __init__(self, X: Array, weights: Array | None, k: int, threads: int) -> None:
        count, columns = X.shape
        self.X, self.weights, self.threads = X, np.ones(count) if weights is None else weights, threads
        self.labels = np.empty(count, np.int32)
        self._gaps, self._reaches = np.zeros((2, count), np.float32)
        self._quantise = Quantiser(X)
        size = max(count // 16, _TASK_WORK // ((columns + 16) * k), 8 * k)
        self.spans = spans(count, round_up(min(size, max(2**22 // columns, 8 * k)), LANES))
        self._quantised = run(lambda span: self._quantise(X[span], 1), self.spans, threads)
        self._previous = np.empty((0, columns))
        self._parts: list[Part] = []
        self._scratches: list[Scratch] = []

    def _restart(self, k: int) -> None:
        self.labels.fill(-1)
        self._gaps.fill(-np.inf)
        self._padded = zeros((k, round_up(self.X.shape[1], EXACT_LANES)), np.float64)
        self._parts = [
            Part(
                self.X[span],
                self.weights[span],
                rows,
                self.labels[span],
                self._gaps[span],
                self._reaches[span],
                np.zeros((k, self.X.shape[1] + 2)),
            )
            for span, rows in zip(self.spans, self._quantised, strict=True)
        ]
        self._scratches = [_scratch(part, k) for part in self._parts]

    def update(self, centres: Array) -> int:
        """Bring `labels` up to date. Returns how many changed."""
        is_first = len(centres) != len(self._previous)
        if is_first:
            self._restart(len(centres))
            self._previous = centres
        packed = self._pack(frozen(centres.copy(), np.float64), is_first)
        self._previous = packed.rows
        return sum(
            run(lambda i: _update(self._parts[i], packed, self._scratches[i]), range(len(self._parts)), self.threads)
        )

    def _pack(self, centres: Array, is_first: bool) -> Centres:
        k, columns = centres.shape
        quantised = self._quantise(centres, ROWS)
        quantised.terms[k:] = np.inf
        padded = self._padded
        padded[:, :columns] = centres
        size = k if not is_first and k * columns >= _WIDE_TILE and 16 * k <= len(self.X) and k <= 4096 else 0
        closing, moves = np.empty((2, k), np.float32)
        between, id_mask = np.empty((size, size), np.float32), (1 << k.bit_length()) - 1
        packed = Centres(
            centres, quantised, padded, closing, moves, between, id_mask, self.origin, self._quantise.scale
        )
        measure_centres(packed, frozen(self._previous, np.float64))
        if size and not (between > 2.5 * np.median(self._reaches[:: 1 + len(self.X) // 100])).mean() > 0.5:
            return packed._replace(between=np.empty((0, 0), np.float32))
        return packed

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
            lambda span: measure_rows(self.X[span], self._previous, self.labels[span], found[span]),
            self.spans,
            self.threads,
        )
        return found

    def inertia(self) -> float:
        return float((self.squares() * self.weights).sum())

    def farthest(self, count: int) -> Farthest:
        """The rows of any weight that are farthest from their centres."""
        return Farthest(self.squares() * (self.weights > 0), self.X, self.weights, self.labels).first(count)

    def draw(self, size: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """About `size` rows, and weights with which they stand for all (Bachem, Lucic and Krause 2018).

        Far rows are likelier, so that a small, distant cluster is not missed.
        """
        costs = self.squares() * self.weights
        chances = np.minimum(size / 2 * (self.weights / self.weights.sum() + costs / max(costs.sum(), 1e-300)), 1)
        chosen = np.flatnonzero(rng.random(len(chances)) < chances)
        return frozen(self.X[chosen]), self.weights[chosen] / chances[chosen]


def _rows_in_a_call(part: Part, k: int) -> int:
    return max(LANES, _CALL_WORK // (part.quantised.words.shape[1] * k))


def _scratch(part: Part, k: int) -> Scratch:
    (count, words), padded = part.quantised.words.shape, round_up(k, ROWS)
    return Scratch(
        np.empty((2, min(_rows_in_a_call(part, k), count) + 1), np.uint32),
        np.empty(k + 1, np.int64),
        part.quantised,  # In place of the centres'.
        np.minimum(np.arange(padded, dtype=np.int32), k - 1),
        np.empty(k, np.float32),
        aligned((1, words, LANES), np.int32),
        np.zeros((6, LANES), np.float32),
        aligned((padded, LANES), np.float32),
        np.empty(LANES, np.int32),
        zeros((LANES, round_up(part.rows.shape[1], EXACT_LANES)), np.float64),
        np.empty((LANES, 2)),
    )


def _update(part: Part, centres: Centres, scratch: Scratch) -> int:
    near, ids = centres.quantised, scratch.near_ids
    if len(centres.between):  # Then the kernel chooses among the centres, and writes to these.
        near, ids = Quantised(*map(np.copy, near)), ids.copy()
    scratch, changed = Scratch(*scratch[:2], near, ids, *scratch[4:]), 0
    for span in spans(len(part.rows), _rows_in_a_call(part, len(centres.rows))):
        checkpoint()
        changed += assign(part, centres, span.start, span.stop, scratch)
    return changed
