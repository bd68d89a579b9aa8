"""Regression by the mean of the nearest rows."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array

from nearfield.checks import State, saved_array
from nearfield.compute.arrays import Array
from nearfield.neighbors.supervised import SupervisedNeighbors


class KNeighborsRegressor(RegressorMixin, SupervisedNeighbors):
    """Predicts the weighted mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int or "auto"
        "auto" takes the smallest k with the least leave-one-out squared error.
    weights : {"uniform", "distance"} or callable
        A function takes an array of distances and returns weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.
    loo_scores_ : ndarray
        With "auto", minus the leave-one-out mean squared error for k = 1, 2, ...
    """

    def _encode_target(self, y: Array) -> Array:
        self._flat = y.ndim == 1
        if y.dtype.kind not in "biuf":  # Text and None pass the first check, which does not know the task.
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y.reshape(len(y), -1).astype(np.float64)

    def _export_state(self) -> State:
        return super()._export_state() | {"flat": self._flat}

    def _import_targets(self, state: State) -> Array:
        self._flat = bool(state["flat"])
        return saved_array(state, "targets", np.float64, (self.n_samples_fit_, 1 if self._flat else None))

    def _merits(self, targets: Array, weights: Array, truth: Array) -> Array:
        totals = weights.cumsum(axis=1)
        errors = ((targets - truth[:, None]) * weights).cumsum(axis=1)
        return -np.square(np.divide(errors, totals, out=np.full(totals.shape, np.inf), where=totals > 0))

    def predict(self, X: Any) -> Array:
        """The prediction for each row. With X=None, for each training row without its own target."""
        rows, weights = self._neighbours(X)
        means = np.column_stack([(y[rows] * weights).sum(axis=1) for y in self._y.T]) / weights.sum(axis=1)[:, None]
        return means[:, 0] if self._flat else means
