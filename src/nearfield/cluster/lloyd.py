"""Lloyd's iteration, its starting centres, and the way out of its local optima."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfield.cluster.assignment import Assignment, Farthest
from nearfield.cluster.distances import distances_to
from nearfield.compute.arrays import Array, aligned, frozen, round_up, spans
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import fma, lane_sum, load, splat, store

_LANES = 32
_FAILURES = 2  # Moves that are tried on the chance that they pay, and do not.
_ROUGH = 10  # Times the tolerance, between moves.
_SPLIT_STEPS = 3


class Fit(NamedTuple):
    centres: Array
    inertia: float
    iterations: int


class Assigned(Protocol):
    """What the iteration asks of rows, wherever they are held. `Assignment` describes each."""

    labels: Any

    @property
    def origin(self) -> Array: ...
    def update(self, centres: Array) -> int: ...
    def totals(self) -> tuple[Array, Array]: ...
    def inertia(self) -> float: ...
    def farthest(self, count: int) -> Farthest: ...


def lloyd(rows: Assigned, centres: Array, max_iter: int, tolerance: float) -> Fit:
    """Until the squared moves of the centres add up to `tolerance` or less. Leaves the labels in `rows`."""
    rows.update(centres)
    iterations = 0
    while iterations < max_iter:
        moved = _means(rows, centres)
        shift, centres = np.square(moved - centres).sum(), moved
        iterations += 1
        if not rows.update(centres) or shift <= tolerance:
            break
    return Fit(centres, rows.inertia(), iterations)


def _means(rows: Assigned, centres: Array) -> Array:
    """A centre without rows takes over the row that is farthest from its own."""
    sums, weights = rows.totals()
    empty = (weights <= 0).nonzero()[0]
    if not len(empty):
        return rows.origin + sums / weights[:, None]
    for centre, _, row, weight, label in zip(empty, *rows.farthest(len(empty)), strict=False):
        sums[centre], weights[centre] = weight * (row - rows.origin), weight
        sums[label] -= sums[centre]
        weights[label] -= weight
    filled = weights > 1e-12 * weights.max()
    return np.where(filled[:, None], rows.origin + sums / np.where(filled, weights, 1)[:, None], centres)


def seed_centres(X: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few rows, drawn by their squared distance."""
    count, columns = X.shape
    panels = aligned((round_up(count, _LANES) // _LANES, columns, _LANES), np.float64)
    padded = np.zeros((len(panels) * _LANES, columns + 1))
    padded[:count, :-1], padded[:count, -1] = X, weights
    panels[:] = padded[:, :-1].reshape(-1, _LANES, columns).swapaxes(1, 2)
    draws, chosen = rng.random((k, 2 + int(math.log(k)))), np.empty(k, np.int64)
    weights, nearest, totals = padded[:, -1].copy(), np.full(len(padded), np.inf), np.empty(len(padded))
    for span in spans(k, max(1, 2**24 // panels.size)):
        _seed(panels, weights, draws[span], chosen[span], nearest, totals)
    return X[chosen].astype(np.float64)


@inline
def _inertia_with(panels: Array, weights: Array, nearest: Array, row: int, keep: bool) -> float:
    total, columns = splat(0.0, load(nearest, 0, _LANES)), panels.shape[1]
    for panel in range(len(panels)):
        squares = splat(0.0, total)
        for column in range(columns):
            offset = (
                load(panels, (panel * columns + column) * _LANES, _LANES) - panels[row // _LANES, column, row % _LANES]
            )
            squares = fma(offset, offset, squares)
        squares = min(squares, load(nearest, panel * _LANES, _LANES))
        if keep:
            store(nearest, panel * _LANES, squares)
        total = fma(squares, load(weights, panel * _LANES, _LANES), total)
    return lane_sum(total)


@kernel
def _seed(panels: Array, weights: Array, draws: Array, chosen: Array, nearest: Array, totals: Array) -> None:
    for step in range(len(chosen)):
        is_first, total = nearest[0] == np.inf, 0.0
        for row in range(len(weights)):
            totals[row] = total = total + weights[row] * (1.0 if is_first else nearest[row])
        best, lowest = 0, np.inf
        for draw in draws[step, : 1 if is_first else draws.shape[1]]:
            low, high = 0, len(totals) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if totals[middle] >= (1 - draw) * total else (middle + 1, high)
            inertia = _inertia_with(panels, weights, nearest, low, False)
            if inertia < lowest:
                best, lowest = low, inertia
        chosen[step] = best
        _inertia_with(panels, weights, nearest, best, True)


def escape(rows: Assignment, centres: Array, max_iter: int, tolerance: float) -> Fit:
    """Lloyd's iteration, and then moves of the least useful centres into the worst clusters for as long as they pay."""
    best, failures = lloyd(rows, centres, max_iter, _ROUGH * tolerance), 0
    moves = _Moves(rows, best.centres) if len(centres) > 2 else None
    for _ in range(len(centres) + _FAILURES):
        moved = moves.next_try() if moves else None
        if moved is None or failures >= _FAILURES:
            break
        trial = lloyd(rows, moved, max_iter, _ROUGH * tolerance)
        if trial.inertia < best.inertia * (1 - 1e-4):
            best, moves = trial, _Moves(rows, trial.centres)
        else:
            failures += 1
    return best


class _Moves:
    """Merging two neighbouring clusters frees a centre, with which another cluster is split in two."""

    def __init__(self, rows: Assignment, centres: Array) -> None:
        self._centres, self._weights = centres, rows.totals()[1]
        self._gains, self._halves = _splits(rows, centres)
        self._partners, self._costs = np.empty(len(centres), np.int64), np.empty(len(centres))
        for span in spans(len(centres), 256):
            own = self._weights[span, None]
            costs = (
                np.square(distances_to(centres, centres[span]))
                * own
                * self._weights
                / np.maximum(own + self._weights, 1e-300)
            )
            np.fill_diagonal(costs[:, span], np.inf)
            self._partners[span], self._costs[span] = costs.argmin(axis=1), costs.min(axis=1)
        self._tried: set[int] = set()

    def next_try(self) -> Array | None:
        """Centres after the most promising move not yet tried, and after all others that are sure to pay."""
        centres, taken = self._centres.copy(), set[int]()
        splits = [int(each) for each in np.argsort(-self._gains) if self._gains[each] > 0 and each not in self._tried]
        for freed in map(int, np.argsort(self._costs)):
            pair = [freed, int(self._partners[freed])]
            split = next((each for each in splits if each not in taken and each not in pair), None)
            if split is None or (taken and self._gains[split] <= self._costs[freed]):
                break
            if taken.isdisjoint(pair):
                centres[pair[1]] = np.average(centres[pair], axis=0, weights=self._weights[pair] + 1e-300)
                centres[[split, freed]] = self._halves[split]
                taken.update([*pair, split])
                self._tried.add(split)
        return centres if taken else None


def _splits(rows: Assignment, centres: Array) -> tuple[Array, Array]:
    """For each cluster: by how much a cut through its centre lowers the inertia, and the centres of the halves."""
    far = np.zeros(len(centres), np.int64)
    squares = rows.squares()
    highest = np.zeros(len(centres))
    np.maximum.at(highest, rows.labels, squares)
    is_far = np.flatnonzero(squares == highest[rows.labels])
    far[rows.labels[is_far]] = is_far
    directions = rows.X[far] - centres
    for _ in range(_SPLIT_STEPS):  # Each cut is square to the line between the halves of the last one.
        sums = np.zeros((len(centres), 2, centres.shape[1] + 1))
        _sum_halves(rows.X, rows.weights, rows.labels, frozen(centres), directions, sums)
        weights = sums[:, :, -1]
        offsets = sums[:, :, :-1] / np.maximum(weights, 1e-300)[:, :, None]
        directions = offsets[:, 1] - offsets[:, 0]
    gains = np.square(directions).sum(axis=1) * weights.prod(axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
    return gains, centres[:, None] + offsets


def totals_of(X: Array, labels: Array, k: int, origin: Array) -> tuple[Array, Array]:
    """As `Assignment.totals`, for given labels. With no direction to cut in, each row is in the first half."""
    sums, origins = np.zeros((k, 2, len(origin) + 1)), frozen(np.tile(origin, (k, 1)))
    _sum_halves(X, np.ones(len(X)), labels, origins, np.zeros(origins.shape), sums)
    return sums[:, 0, :-1], sums[:, 0, -1]


@kernel
def _sum_halves(X: Array, weights: Array, labels: Array, centres: Array, directions: Array, sums: Array) -> None:
    for row in range(len(X)):
        label, along = np.uint32(labels[row]), 0.0
        for column in range(X.shape[1]):
            along += (X[row, column] - centres[label, column]) * directions[label, column]
        side = np.uint32(along > 0)
        for column in range(X.shape[1]):
            sums[label, side, column] += weights[row] * (X[row, column] - centres[label, column])
        sums[label, side, X.shape[1]] += weights[row]
