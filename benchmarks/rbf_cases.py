"""Support vector machines and RBF networks."""

from functools import partial
from importlib import import_module

import datasets
import numpy as np
from case import Case, once

SETS = {
    "noisy 20k x 32": partial(datasets.noisy_classes, 20_000),
    "adult 33k x 108": datasets.adult,
    "letter 20k x 16": datasets.letter,
    "MNIST 10k x 784": datasets.mnist_digits,
}


def _problem(load, kind):
    X, y = load()
    return X, y if kind == "SVC" else (y - y.mean()) / y.std(), 1 / X.var(axis=0).sum()


def _fitted(library, kind, X, y, gamma):
    options = {"nu": 0.1} if kind == "OneClassSVM" else {}
    module = import_module(library if library == "nearfield" else f"{library}.svm")
    return getattr(module, kind)(gamma=gamma, **options).fit(X, y)


def _objective(model, y, gamma):
    """The dual objective in float64, summed over the pairs of classes."""
    from sklearn.metrics.pairwise import rbf_kernel

    vectors, weights, kind = model.support_vectors_, np.asarray(model.dual_coef_), type(model).__name__
    pairs = [(np.arange(len(vectors)), weights[0])]
    if kind == "SVC":
        groups = np.split(np.arange(len(vectors)), np.cumsum(model.n_support_)[:-1].astype(int))
        pairs = [
            (np.r_[groups[i], groups[j]], np.r_[weights[j - 1, groups[i]], weights[i, groups[j]]])
            for j in range(len(groups))
            for i in range(j)
        ]
    total = 0.0
    for rows, beta in pairs:
        for part in np.array_split(np.arange(len(rows)), 1 + len(rows) // 2000):
            total += beta[part] @ rbf_kernel(vectors[rows[part]], vectors[rows], gamma) @ beta / 2
    if kind == "SVR":
        return total + 0.1 * np.abs(weights).sum() - weights[0] @ y[model.support_]
    return total - np.abs(weights).sum() * (kind == "SVC")


def _fit(library, kind, X, y, gamma):
    model = _fitted(library, kind, X, y, gamma)
    return lambda: once("objective", lambda: _objective(model, y, gamma))


def _predict(library, kind, X, y, gamma):
    return once("model", lambda: _fitted(library, kind, X, y, gamma)).predict(X)


def _same_objective(ours, theirs):
    return ours <= theirs + 1e-5 * abs(theirs)


def _same_answers(ours, theirs):
    return np.isclose(ours, theirs, atol=0.01).mean() > 0.99  # Rows on a one-class margin are inliers here.


def _svm_cases():
    for kind in ("SVC", "SVR", "OneClassSVM"):
        libraries = ("nearfield", "sklearn" if kind == "OneClassSVM" else "sklearnex")  # intelex has no one-class SVM.
        for name, load in SETS.items():
            for step, work, agree in (("fit", _fit, _same_objective), ("predict", _predict, _same_answers)):
                contestants = {library: partial(work, library, kind) for library in libraries}
                yield Case(f"{kind} {step}, {name}", partial(_problem, load, kind), contestants, agree)


def _surface(rows, count, given):
    X = datasets.normal(rows + 10_000, 16, dtype=np.float64)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * datasets.normal(len(X), 1, seed=1)[:, 0]
    return X[:rows], y[:rows], X[rows:], y[rows:], X[:count].copy() if given else count


def _network(X, y, queries, truth, centres):
    from nearfield import RBFNetworkRegressor

    return np.std(RBFNetworkRegressor(centres, gamma=0.02, alpha=0.001).fit(X, y).predict(queries) - truth)


def _pipeline(library, X, y, queries, truth, centres):
    from sklearn.metrics.pairwise import rbf_kernel

    if isinstance(centres, int):
        centres = import_module(f"{library}.cluster").KMeans(centres, random_state=0).fit(X).cluster_centers_
    ridge = import_module(f"{library}.linear_model").Ridge(0.001).fit(rbf_kernel(X, centres, 0.02), y)
    return np.std(ridge.predict(rbf_kernel(queries, centres, 0.02)) - truth)


def _network_case(rows, count, given=False, peers=("sklearn", "sklearnex")):
    return Case(
        f"RBF network, {rows // 1000:,}k x 16, {count:,} {'given' if given else 'K-Means'} centres",
        partial(_surface, rows, count, given),
        {"nearfield": _network} | {peer: partial(_pipeline, peer) for peer in peers},
        lambda ours, theirs: ours <= 1.01 * theirs,
    )


FEATURES = {
    "svm": list(_svm_cases()),
    "network": [
        _network_case(5000, 100),
        _network_case(100_000, 500),
        _network_case(100_000, 500, given=True),
        _network_case(1_000_000, 1000, peers=()),
    ],
}
