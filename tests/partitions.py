"""Arrays as Dask holds them."""

import dask.array as da
import numpy as np


def spread(X, parts=5, seed=0):
    """In partitions of uneven length, of which the first, the last and one between are empty."""
    borders = np.sort(np.random.default_rng(seed).integers(len(X) + 1, size=parts - 1))
    lengths = np.diff([0, *borders, len(X)]).tolist()
    return da.from_array(X, chunks=((0, lengths[0], 0, *lengths[1:], 0), *X.shape[1:]))
