"""Lloyd's iteration."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfield.cluster.assignment import Farthest
from nearfield.compute.arrays import Array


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
    def advance(self, centres: Array, most: int, tolerance: float) -> tuple[Array, int, bool]: ...
    def totals(self) -> tuple[Array, Array]: ...
    def inertia(self) -> float: ...
    def farthest(self, count: int) -> Farthest: ...


def lloyd(rows: Assigned, centres: Array, max_iter: int, tolerance: float) -> Fit:
    """Until the squared moves of the centres add up to `tolerance` or less. Leaves the labels in `rows`."""
    centres, iterations, is_settled = rows.advance(centres, max_iter, tolerance)
    while iterations < max_iter and not is_settled:
        moved = _means(rows, centres)
        shift, centres = np.square(moved - centres).sum(), moved
        iterations, is_settled = iterations + 1, not rows.update(centres) or shift <= tolerance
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
