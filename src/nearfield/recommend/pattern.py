"""What a user chose to rate says much about the user before any rating is read, and the same goes for an item's raters.

So factors and biases shrink towards a linear function of that pattern, and not towards 0. The pattern is the row's
direction among the leading singular vectors of who rated what, and the logarithm of its number of ratings.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearfield.compute.arrays import Array
from nearfield.compute.blas import serial_blas
from nearfield.recommend.als import System
from nearfield.recommend.factors import zero_factors
from nearfield.recommend.history import tally

DIRECTIONS = 16
_ROUNDS = 4
_RIDGES = 300.0, 5.0  # For the factors, and for the bias.


def _choices(matrix: Any, weights: Array | float = 1.0) -> Any:
    ones = np.repeat(np.broadcast_to(np.float32(weights), matrix.shape[:1]), np.diff(matrix.indptr))
    return sparse.csr_array((ones, matrix.indices, matrix.indptr), shape=matrix.shape)


def item_directions(matrix: Any, rng: np.random.Generator) -> Array:
    """By subspace iteration. Busy users and items are damped, so that they do not take up every direction."""
    chosen = _choices(matrix, np.maximum(np.diff(matrix.indptr), 1) ** np.float32(-0.5))
    damping = (np.maximum(tally(matrix.indices, matrix.shape[1]), 1)[:, None] ** -0.25).astype(np.float32)
    basis = rng.standard_normal((matrix.shape[1], DIRECTIONS + 8), np.float32)
    with serial_blas():
        for _ in range(_ROUNDS):
            basis = np.linalg.svd(damping * (chosen.T @ (chosen @ (damping * basis))), full_matrices=False)[0]
    return damping * basis[:, :DIRECTIONS]


def _features(sums: Array, counts: Array) -> Array:
    units = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-20)
    return (np.column_stack([np.ones(len(sums)), np.log(np.maximum(counts, 1)), units]) * (counts > 0)[:, None]).astype(
        np.float32
    )


def user_features(matrix: Any, directions: Array) -> Array:
    return _features(_choices(matrix) @ directions, np.diff(matrix.indptr))


def item_features(matrix: Any, directions: Array) -> Array:
    chosen = _choices(matrix)
    users = chosen @ directions / np.maximum(np.diff(matrix.indptr), 1)[:, None].astype(np.float32)
    sizes = np.sqrt(np.linalg.norm(chosen.T @ users, axis=0))
    return _features(chosen.T @ users / np.maximum(sizes, 1e-20), tally(matrix.indices, matrix.shape[1]))


class Expectation:
    """One side's expected factors, by ridge regression of its current ones on its features."""

    def __init__(self, features: Array, system: System) -> None:
        self._features, self._kinds = features, (system.fixed == 0, system.fixed > 0)
        self._free, self.table = system.free, zero_factors(len(features), len(system.free))
        self._solvers = []
        with serial_blas():
            for weights, ridge in zip((system.penalties, np.ones(len(features))), _RIDGES, strict=True):
                weighted = features.T * weights
                self._solvers.append(
                    np.linalg.solve(weighted @ features + ridge * np.eye(len(weighted)), weighted).astype(np.float32)
                )

    def update(self, factors: Array) -> None:
        size = len(self._free)
        with serial_blas():
            fits = [
                (solver @ factors[:-1, :size]) * kind for solver, kind in zip(self._solvers, self._kinds, strict=True)
            ]
            self.weights = ((fits[0] + fits[1]) * self._free).astype(np.float32)
            self.table[:, :size] = self._features @ self.weights
