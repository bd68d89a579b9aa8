"""Neighbour search, kNN and the outlier detectors. Every timing includes building the index."""

from functools import partial

import datasets
import numpy as np
from case import THREADS, Case, estimator, mostly_close

LIBRARIES = ("nearfield", "sklearn", "sklearnex")


def _estimator_search(library, algorithm, X, Q, k, **options):
    model = estimator(library, "NearestNeighbors")(n_neighbors=k, algorithm=algorithm, n_jobs=THREADS, **options)
    return model.fit(X).kneighbors(Q)[0][:, -1]


def _scipy(X, Q, k, p=2):
    from scipy.spatial import KDTree

    tree = KDTree(X, balanced_tree=False, compact_nodes=False)
    return tree.query(Q, k, p=p, workers=THREADS)[0].reshape(len(Q), k)[:, -1]


def _pykdtree(X, Q, k):
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(Q, k)[0].reshape(len(Q), k)[:, -1]


def _napf(X, Q, k):
    from napf import KDT

    return np.sqrt(KDT(X, nthread=THREADS).knn_search(Q, k, nthread=THREADS)[0][:, -1])


def _faiss(X, Q, k):
    import faiss

    return np.sqrt(faiss.knn(Q.astype(np.float32, copy=False), X.astype(np.float32, copy=False), k)[0][:, -1])


OURS = {"nearfield": partial(_estimator_search, "nearfield", "auto")}
TREES = {
    "napf": _napf,
    "pykdtree": _pykdtree,
    "scipy": _scipy,
    "sklearnex tree": partial(_estimator_search, "sklearnex", "kd_tree"),
    "sklearn tree": partial(_estimator_search, "sklearn", "kd_tree"),
}
SCANS = {
    "faiss": _faiss,
    "sklearnex brute": partial(_estimator_search, "sklearnex", "brute"),
    "sklearn brute": partial(_estimator_search, "sklearn", "brute"),
}


def _all_points(name, load, k=10, peers=TREES):
    def arguments():
        X = load()
        return X, X, k

    return Case(name, arguments, OURS | peers)


def _queries(rows, columns, queries):
    def arguments():
        return datasets.normal(rows, columns), datasets.normal(queries, columns, seed=1), 10

    return Case(f"{queries // 1000}k queries in normal {rows // 1000}k x {columns}", arguments, OURS | SCANS)


def _with_metric(name, load, **options):
    case = _all_points(name, load, peers={})
    case.contestants = {library: partial(_estimator_search, library, "auto", **options) for library in LIBRARIES}
    if "p" in options:
        case.contestants["scipy"] = partial(_scipy, **options)
    return case


def _one_at_a_time(library, X, Q):
    model = estimator(library, "NearestNeighbors")(n_neighbors=10).fit(X)
    return np.array([model.kneighbors(query[None])[0][0, -1] for query in Q])


def _radius(library, X, radius):
    model = estimator(library, "NearestNeighbors")(radius=radius, n_jobs=THREADS).fit(X)
    return np.array([len(rows) for rows in model.radius_neighbors(X)[1]])


def _napf_radius(X, radius):
    from napf import KDT

    found = KDT(X, nthread=THREADS).radius_search(X, radius**2, False, nthread=THREADS)[0]
    return np.array([len(rows) for rows in found])


def _predict(name, library, X, y, Q):
    jobs = THREADS if len(X) > 1000 else None  # scikit-learn's threads cost more than small work.
    return estimator(library, name)(n_jobs=jobs).fit(X, y).predict(Q)


def _labelled(rows, columns):
    X = datasets.blobs(rows * 3 // 2, columns)
    return X[:rows], (np.sin(X[:rows, 0]) > 0).astype(int), X[rows:]


def _lof(library, X):
    jobs = THREADS if len(X) > 1000 else None
    return -estimator(library, "LocalOutlierFactor")(20, n_jobs=jobs).fit(X).negative_outlier_factor_


def _lof_on_napf(X):
    """The textbook formula in NumPy, on the fastest tree."""
    from napf import KDT

    squares, rows = (part[:, 1:] for part in KDT(X, nthread=THREADS).knn_search(X, 21, nthread=THREADS))
    distances = np.sqrt(squares)
    lrd = 1 / np.maximum(distances[:, -1][rows], distances).mean(axis=1)
    return lrd[rows].mean(axis=1) / lrd


def _knn_detector(X):
    return estimator("nearfield", "KNNOutlierDetector")().fit(X).outlier_scores_


def _pyod(X):
    from pyod.models.knn import KNN

    return KNN(n_jobs=THREADS).fit(X).decision_scores_


def _each(function, *first):
    return {library: partial(function, *first, library) for library in LIBRARIES}


def _single(columns):
    def arguments():
        return datasets.normal(100_000, columns, dtype=float), datasets.normal(1000, columns, 1, float)

    return Case(f"1,000 single queries in 100k x {columns}", arguments, _each(_one_at_a_time))


_LOF = _each(_lof) | {"napf + NumPy": _lof_on_napf}

FEATURES = {
    "search": [
        _all_points("blobs 1M x 3", partial(datasets.blobs, 1_000_000, 3)),
        _all_points("blobs 200k x 8", partial(datasets.blobs, 200_000, 8)),
        _all_points("blobs 50k x 32", partial(datasets.blobs, 50_000, 32), peers=TREES | SCANS),
        _all_points("cover 286k x 10", datasets.cover),
        _all_points("lidar 120k x 3", datasets.lidar),
        _all_points("cities 145k x 2", datasets.cities),
        _queries(100_000, 32, 10_000),
        _queries(100_000, 128, 10_000),
        _queries(60_000, 784, 5_000),
        _all_points("MNIST 10k x 784", datasets.mnist, peers=SCANS),
        _all_points("k=1, blobs 200k x 3", partial(datasets.blobs, 200_000, 3), k=1),
        _all_points("k=500, blobs 50k x 3", partial(datasets.blobs, 50_000, 3), k=500),
        _all_points("k=500, normal 20k x 64", partial(datasets.normal, 20_000, 64), k=500, peers=SCANS),
        _single(3),
        _single(64),
        Case(
            "radius, blobs 200k x 3", lambda: (datasets.blobs(200_000, 3), 0.3), _each(_radius) | {"napf": _napf_radius}
        ),
    ],
    "metrics": [
        _with_metric("Manhattan, blobs 50k x 8", partial(datasets.blobs, 50_000, 8), p=1),
        _with_metric("Chebyshev, blobs 50k x 8", partial(datasets.blobs, 50_000, 8), p=np.inf),
        _with_metric("Minkowski 1.5, blobs 20k x 8", partial(datasets.blobs, 20_000, 8), p=1.5),
        _with_metric("cosine, normal 20k x 64", partial(datasets.normal, 20_000, 64), metric="cosine"),
        _with_metric("cosine, sparse 10k x 30k", partial(datasets.word_counts, 10_000), metric="cosine"),
        _with_metric("haversine, cities", lambda: np.radians(datasets.cities()), metric="haversine"),
    ],
    "knn": [
        Case("classify, blobs 100k x 8", partial(_labelled, 100_000, 8), _each(_predict, "KNeighborsClassifier")),
        Case("regress, blobs 100k x 8", partial(_labelled, 100_000, 8), _each(_predict, "KNeighborsRegressor")),
        Case("classify, 200 x 8", partial(_labelled, 200, 8), _each(_predict, "KNeighborsClassifier"), repeats=100),
    ],
    "outliers": [
        Case("LOF, cover 286k x 10", lambda: (datasets.cover(),), _LOF, mostly_close),
        Case("LOF, 200 x 8", lambda: (datasets.blobs(200, 8),), _LOF, repeats=100),
        Case("kNN distance, cover", lambda: (datasets.cover(),), {"nearfield": _knn_detector, "pyod": _pyod}),
        Case("LOF, blobs 10M x 3", lambda: (datasets.blobs(10_000_000, 3),), {"nearfield": _LOF["nearfield"]}),
    ],
}
