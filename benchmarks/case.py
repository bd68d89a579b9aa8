"""What a benchmark row consists of."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

THREADS = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def close(ours, theirs):
    """Loose enough for peers that work in float32."""
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-3 * np.abs(ours).mean())


def mostly_close(ours, theirs):
    """The peers break ties at the k-th distance arbitrarily, and that moves a few scores."""
    return np.isclose(ours, theirs, rtol=1e-3).mean() > 0.99


@dataclass
class Case:
    """Each contestant takes the arguments from `load`, and returns an array for `agree` to compare.

    It may return a function instead, which gives that array once the clock has stopped.
    """

    name: str
    load: Callable[[], tuple]
    contestants: dict[str, Callable]
    agree: Callable = close
    repeats: int = 1  # Calls in one timing, for work too short to time alone.


def estimator(library, name):
    """A class from nearfield, or from a library with scikit-learn's layout."""
    return getattr(import_module(library if library == "nearfield" else f"{library}.neighbors"), name)


_known = {}


def once(key, compute):
    """What a contestant's process works out in its warm-up call, which is not timed, and then keeps."""
    if key not in _known:
        _known[key] = compute()
    return _known[key]
