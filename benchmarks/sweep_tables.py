"""The sweep's inputs: distributions and forms that the other benchmarks do not use."""

import numpy as np
import pandas as pd


def _duplicates(rng, rows, columns):
    different = max(rows // 20, 30)
    return rng.normal(size=(different, columns))[(different * rng.random(rows) ** 2).astype(int)]


def _one_hot(rng, rows, columns):
    """Two numbers, and categories of five values."""
    X = np.zeros((rows, columns))
    X[:, :2] = rng.normal(size=(rows, min(columns, 2)))
    for first in range(2, columns, 5):
        X[np.arange(rows), first + (min(5, columns - first) * rng.random(rows) ** 2).astype(int)] = 1
    return X


def _sorted(rng, rows, columns):
    """A slow walk, as of sensors, in the order of its first column."""
    X = rng.normal(size=(rows, columns))
    X += 3 * np.sin(np.linspace(0, 1, rows)[:, None] * rng.uniform(2, 20, columns))
    return X[np.argsort(X[:, 0])]


DISTRIBUTIONS = {
    "duplicates": _duplicates,
    "one-hot": _one_hot,
    "heavy tails": lambda rng, rows, columns: rng.standard_t(2, (rows, columns)),
    "sorted": _sorted,
    "far queries": lambda rng, rows, columns: rng.uniform(-2, 2, (rows, columns)),
}
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X,
    "integers": lambda X: np.rint(1000 * X).astype(np.int64),
    "frame": lambda X: pd.DataFrame(X).add_prefix("c"),
}


def table(rows, columns, distribution, form, queries=0):
    """Rows, queries from the same distribution unless they are to be far, and a smooth target with noise."""
    rng = np.random.default_rng(rows + columns)
    X = DISTRIBUTIONS[distribution](rng, rows + queries, columns)
    asked = np.zeros(len(X), bool)
    asked[rng.choice(len(X), queries, replace=False)] = True
    Q, X = X[asked] + 10 * (distribution == "far queries"), X[~asked]
    y = np.sin(X[:, 0]) + np.tanh(X[:, -1]) + rng.normal(0, 0.3, rows)
    return FORMS[form](X), FORMS[form](Q), y


def orders(rows):
    """Ids, words, gaps and amounts with a long tail."""
    rng = np.random.default_rng(rows)
    towns = pd.array([f"town {number}" for number in range(30)], "str")
    return pd.DataFrame(
        {
            "town": towns[(30 * rng.random(rows) ** 2).astype(int)],
            "kind": pd.array(["new", "used", "refurbished"], "str")[rng.integers(3, size=rows)],
            "amount": rng.lognormal(3, 1.5, rows).round(2),
            "weight": np.where(rng.random(rows) < 0.1, np.nan, rng.gamma(2, size=rows).round(3)),
            "units": rng.zipf(2.5, rows),
        }
    )


def ratings(rows):
    """From tastes of rank 3, with a long tail of items."""
    rng = np.random.default_rng(rows)
    users, items = max(rows // 40, 10), max(int(rows**0.5 * 5), 20)
    pairs = pd.DataFrame({"user": rng.integers(users, size=rows), "item": (items * rng.random(rows) ** 2).astype(int)})
    pairs = pairs.drop_duplicates(ignore_index=True).apply(lambda ids: ids.factorize()[0])
    liking = (rng.normal(size=(users, 3))[pairs["user"]] * rng.normal(size=(items, 3))[pairs["item"]]).sum(axis=1)
    return pairs.assign(rating=(3 + 0.5 * liking + rng.normal(0, 0.5, len(pairs))).round().clip(1, 5))
