"""The baseline that every recommender must beat."""

from typing import Any

import numpy as np

from nearfield.compute.arrays import Array
from nearfield.recommend.base import Recommender
from nearfield.recommend.factors import padded
from nearfield.recommend.history import History, read_counts


class MostPopular(Recommender):
    """Offers everyone the items that most users have, less those already seen. A score is that share of the users.

    A count below 1 is that part of a user.

    Parameters
    ----------
    n_jobs : int, optional
    """

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def _read(self, X: Any, y: Any) -> History:
        return read_counts(X, y)

    def _train(self, history: History) -> tuple[Array, Array, int]:
        self.n_factors_, matrix = 1, history.matrix
        shares = history.with_values(np.minimum(matrix.data, 1)).matrix.sum(axis=0) / matrix.shape[0]
        return padded(np.ones((matrix.shape[0] + 1, 1))), padded(np.r_[shares, 0][:, None]), 1

    def _solve_users(self, matrix: Any) -> Array:
        return padded(np.ones((matrix.shape[0], 1)))

    def _influences(self, matrix: Any, item: int) -> Array:
        return np.zeros(matrix.nnz)

    def similar_items(self, items: Any, n: int = 10) -> Any:
        raise ValueError("MostPopular knows only how common items are. For similar ones, use ImplicitALS.")
