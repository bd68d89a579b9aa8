"""What the models that summarise rows by centres have in common."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from nearfield.checks import LARGEST_VALUE, State, check_fitted, saved_array
from nearfield.cluster.assignment import Assignment
from nearfield.cluster.distances import distances_to, nearest_of_few
from nearfield.compute.arrays import Array
from nearfield.compute.threads import thread_count
from nearfield.search.estimator import validate_rows
from nearfield.search.rows import checked, dense

_FEW_CENTRES = 40
_MAX_DENSE_CELLS = 2**28


def dense_rows(model: Any, X: Any, reset: bool) -> Array:
    """Validated rows. Sparse ones are filled in, up to a limit."""
    return checked(_unchecked_rows(model, X, reset), thread_count(model.n_jobs))


def _unchecked_rows(model: Any, X: Any, reset: bool) -> Array:
    rows = validate_rows(model, X, reset)
    if not isinstance(rows, np.ndarray) and rows.shape[0] * rows.shape[1] > _MAX_DENSE_CELLS:
        raise ValueError(
            f"{type(model).__name__} makes sparse input dense, up to {_MAX_DENSE_CELLS:,} cells, but X has shape "
            f"{rows.shape}. Reduce its columns first, for example with TruncatedSVD."
        )
    return dense(rows)


def nearest_centres(X: Array, centres: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """Each row's nearest centre, and its squared distance."""
    if len(centres) <= _FEW_CENTRES:
        return nearest_of_few(centres, X, thread_count(n_jobs))
    rows = assigned(checked(X, thread_count(n_jobs)), centres, n_jobs)
    return rows.labels, rows.squares()


def assigned(X: Array, centres: Array, n_jobs: int | None, weights: Array | None = None) -> Assignment:
    rows = Assignment(X, weights, len(centres), thread_count(n_jobs))
    rows.update(centres)
    return rows


class CentreModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    cluster_centers_: Array
    labels_: Array
    n_features_in_: int
    n_jobs: int | None

    def _assign(self, X: Any) -> tuple[Array, Array]:
        check_fitted(self, "cluster_centers_")
        return nearest_centres(_unchecked_rows(self, X, reset=False), self.cluster_centers_, self.n_jobs)

    def predict(self, X: Any) -> Array:
        """The number of each row's nearest centre."""
        return self._assign(X)[0]

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        check_fitted(self, "cluster_centers_")
        return distances_to(self.cluster_centers_, _unchecked_rows(self, X, reset=False), thread_count(self.n_jobs))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _export_state(self) -> State:
        return {"centres": self.cluster_centers_, "labels": self.labels_}

    def _import_state(self, state: State) -> None:
        self.cluster_centers_ = saved_centres(state, self.n_features_in_)
        self.labels_ = saved_array(state, "labels", np.int32, (None,), 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def saved_centres(state: State, columns: int) -> Array:
    centres = saved_array(state, "centres", np.float64, (None, columns), -LARGEST_VALUE, LARGEST_VALUE)
    if not len(centres):
        raise ValueError("it has no centres.")
    return centres
