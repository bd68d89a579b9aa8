"""Neighbour queries without a target."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from nearfield.checks import check_choice, check_count
from nearfield.compute.arrays import Array
from nearfield.search.block import Block
from nearfield.search.estimator import NeighborsEstimator, neighbour_graph


class NearestNeighbors(NeighborsEstimator):
    """Exact k-nearest and radius search.

    Parameters
    ----------
    n_neighbors : int
        The default for `kneighbors`.
    radius : float
        The default for `radius_neighbors`.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        Changes the speed, never an answer. "auto" chooses by trying the data.
    leaf_size : int
        Accepted for scikit-learn's sake. Leaves are sized to the CPU's vectors.
    metric : str or callable
        Any of scikit-learn's, or "geo": latitude and longitude in degrees, distances in kilometres.
    p : float
        The power of the "minkowski" metric.
    metric_params : dict, optional
    n_jobs : int, optional
        Threads. By default every core that the process may use, within `OMP_NUM_THREADS`.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. They are not copied, so do not change them afterwards."""
        k = 1 if self.n_neighbors is None else check_count(self.n_neighbors, "n_neighbors")
        if self.radius is not None:
            self._radius(None)
        self._fit_index(self._validate(X, reset=True), k)
        self._index.backend()
        return self

    def _default_k(self) -> int:
        return self.n_neighbors

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the training rows at no more than `radius` from each query.

        Parameters
        ----------
        X : array-like or sparse matrix, optional
            The queries. By default the training rows, none of which is then its own neighbour.
        radius : float or array of shape (n_queries,), optional
        return_distance : bool
        sort_results : bool
            Results always come by distance and then by row.

        Returns
        -------
        distances : ndarray of arrays
            Only with `return_distance`.
        indices : ndarray of arrays
        """
        queries = self._queries(X)
        distances, rows = np.empty((2, self._index.count(queries)), object)

        def keep(block: Block) -> None:
            rows[block.queries] = _split(block.rows.astype(np.int64), block.starts)
            if return_distance:
                distances[block.queries] = _split(block.distances, block.starts)

        self._index.visit_within(keep, self._radius(radius), queries)
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a sparse matrix of ones, or of distances with `mode="distance"`."""
        check_choice(mode, "mode", ("connectivity", "distance"))
        queries = self._queries(X)
        found = self._index.within(self._radius(radius), queries)
        return neighbour_graph(mode, found.distances, found.rows, found.starts, self.n_samples_fit_)

    def _radius(self, radius: Any) -> Array:
        radius = self.radius if radius is None else radius
        values = np.asarray(radius)
        if values.dtype.kind not in "iuf" or not (values >= 0).all():
            raise ValueError(f"radius must be a number of at least 0, but is {radius!r}.")
        return values


def _split(values: Array, starts: Array) -> Array:
    return np.fromiter([values[a:b] for a, b in pairwise(starts.tolist())], object, len(starts) - 1)
