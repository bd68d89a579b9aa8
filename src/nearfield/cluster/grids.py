"""Columns whose values lie on a regular grid: counts, ratings, rounded measurements and one-hot features."""

import numpy as np

from nearfield.compute.arrays import Array, frozen
from nearfield.search.duplicates import group_rows

_FEW_PLACES = 4  # So few different rows are no grid, but places of their own.


def grid_steps(X: Array) -> Array:
    """Each column's step, or 0 where most gaps between its values differ."""
    steps = np.zeros(X.shape[1])
    for column, values in enumerate(X.T):
        gaps = np.sort(np.diff(np.unique(values)))
        if len(gaps) and 2 * np.isclose(gaps, gaps[(len(gaps) - 1) // 2], 1e-3, 0).sum() >= len(gaps):
            steps[column] = gaps[(len(gaps) - 1) // 2]
    return steps


def off_the_grid(X: Array) -> Array:
    """Rows spread evenly over their cells of the grid. Otherwise every point of it would look like a cluster."""
    if len(group_rows(X)[0]) <= _FEW_PLACES:
        return X
    return frozen(X + grid_steps(X) * np.random.default_rng(0).uniform(-0.5, 0.5, X.shape))
