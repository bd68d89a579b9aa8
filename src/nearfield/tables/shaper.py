"""`FeatureShaper`: the step between the encoder and a model that measures distances."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from nearfield.checks import LARGEST_VALUE, State, saved_array
from nearfield.compute.arrays import Array, sample_rows

_HEAVY_TAILS = 6  # Kurtosis. A normal distribution has 3.


class FeatureShaper(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Pulls in long tails, which would squeeze the other rows together, and weighs each feature.

    Parameters
    ----------
    weights : array of shape (n_features,), optional
    tame : bool
        A feature with heavy tails and more than two values becomes asinh((x - median) / width), where the width is twice
        the usual distance from the median. It keeps its standard deviation.
    """

    def __init__(self, weights: Any = None, *, tame: bool = True) -> None:
        self.weights, self.tame = weights, tame

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=np.float64)
        weights = np.ones(X.shape[1]) if self.weights is None else check_array(self.weights, ensure_2d=False)
        if weights.shape != X.shape[1:]:
            raise ValueError(f"weights has shape {weights.shape}, but X has {X.shape[1]} features.")
        sample = X[sample_rows(len(X), 20_000)].T
        shapes = np.array([_taming(values) if self.tame else (0, 0, 1) for values in sample], np.float64)
        self.medians_, self.widths_, self.factors_ = shapes[:, 0], shapes[:, 1], shapes[:, 2] * weights
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False, copy=True)
        for feature in np.flatnonzero(self.widths_):
            X[:, feature] = np.arcsinh((X[:, feature] - self.medians_[feature]) / self.widths_[feature])
        X *= self.factors_
        return X

    def _export_state(self) -> State:
        return {"shapes": np.array([self.medians_, self.widths_, self.factors_])}

    def _import_state(self, state: State) -> None:
        shapes = saved_array(state, "shapes", np.float64, (3, self.n_features_in_), -LARGEST_VALUE, LARGEST_VALUE)
        self.medians_, self.widths_, self.factors_ = shapes


def _taming(values: Array) -> tuple[float, float, float]:
    """The median, the width and the factor. A width of 0 leaves the feature as it is."""
    spread = values.std()
    is_binary = not ((values > values.min()) & (values < values.max())).any()
    if is_binary or not np.square(np.square((values - values.mean()) / spread)).mean() > _HEAVY_TAILS:
        return 0.0, 0.0, 1.0
    median = np.median(values)
    width = 2 * np.median(np.abs(values[values != median] - median))
    return median, width, spread / np.arcsinh((values - median) / width).std()
