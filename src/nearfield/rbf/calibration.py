"""Turns a classifier's scores into probabilities."""

from collections.abc import Callable

import numpy as np

from nearfield.compute.arrays import Array


def sharpness(log_shares: Callable[[float], Array], codes: Array, weights: Array) -> float:
    """The factor on the scores that makes held-out labels likeliest. `log_shares` gives rows x classes for a factor.

    As in Platt (1999), the labels are doubted a little, so that a clean split does not claim certainty.
    """
    from scipy.optimize import minimize_scalar  # Slow to import, and only classifiers need it.

    doubt = 1 / (len(codes) + 2)

    def loss(exponent: float) -> float:
        logs = log_shares(float(np.exp(exponent)))
        own = logs[np.arange(len(codes)), codes]
        return -float(((own * (1 - doubt) + logs.mean(axis=1) * doubt) * weights).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 10), options={"xatol": 0.01}).x))


def agreeing(shares: Array, winners: Array) -> Array:
    """Where another class is as probable as the winner, the winner takes the first place from it, by a hair."""
    rows = np.flatnonzero(shares.argmax(axis=1) != winners)
    leaders, own = shares[rows].argmax(axis=1), winners[rows]
    top = shares[rows, leaders]
    shares[rows, leaders] = shares[rows, own]
    shares[rows, own] = np.nextafter(top, 1)
    return shares
