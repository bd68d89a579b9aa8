"""Random tables of the kinds that break neighbour search."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st


def _clusters(rng, shape):
    return rng.normal(size=shape) + 1e6 * rng.normal(size=(4, shape[1]))[rng.integers(4, size=shape[0])]


def _one_far_row(rng, shape):
    X = rng.normal(size=shape)
    X[rng.integers(len(X))] *= 1e30
    return X


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1.7e9 * (np.arange(shape[1]) == 0),
    "lattice": lambda rng, shape: rng.integers(4, size=shape).astype(float),
    "decimals": lambda rng, shape: rng.integers(8, size=shape) / 10,
    "mostly zero": lambda rng, shape: rng.integers(1, 3, size=shape) * (rng.random(shape) < 0.1) * 1.0,
    "equal": lambda rng, shape: np.full(shape, 2.5),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(size=shape) ** 3,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-60,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e60,
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "clusters": _clusters,
    "one far row": _one_far_row,
}


@st.composite
def tables(draw, kinds=tuple(KINDS), rows=(2, 7, 31, 33, 65, 200, 1100), columns=(1, 2, 3, 9, 40)):
    """Training rows, and queries of which some are training rows."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, width = draw(st.sampled_from(rows)), draw(st.sampled_from(columns))
    data = KINDS[draw(st.sampled_from(kinds))](rng, (count + draw(st.sampled_from([1, 5, 70])), width))
    return data[:count], data[count - 2 :]


def tastes(users=200, items=60, seed=0):
    """Even users mostly choose even items and like them, and odd users odd ones."""
    rng = np.random.default_rng(seed)
    is_own = np.arange(users)[:, None] % 2 == np.arange(items) % 2
    rows, columns = np.nonzero(rng.random(is_own.shape) < np.where(is_own, 0.55, 0.15))
    ratings = (np.where(is_own[rows, columns], 4.3, 2) + rng.normal(0, 0.5, len(rows))).round().clip(1, 5)
    return pd.DataFrame({"user": [f"u{row}" for row in rows], "item": columns, "rating": ratings})
