"""What a second thread gains on large work: `python benchmarks/threads.py [WORD ...]`.

Alone is the time in the two-thread run for which only one thread works, as a share of the one-thread run. All serial
steps together take no more than that.
"""

import os
import statistics
import sys
import time

os.environ.pop("OPENBLAS_CORETYPE", None)  # A preset kernel slows BLAS.

import datasets
import numpy as np
import sweep_tables

import nearfield

ROUNDS = 7


def fit(name, load, *arguments, **options):
    return load, lambda threads, *data: getattr(nearfield, name)(*arguments, n_jobs=threads, **options).fit(*data)


def search(rows, columns, queries):
    def work(threads, X):
        nearfield.NearestNeighbors(n_neighbors=10, n_jobs=threads).fit(X).kneighbors(X[:queries])

    return lambda: (datasets.normal(rows, columns),), work


def blobs(rows, columns):
    return lambda: (datasets.blobs(rows, columns),)


def classes(rows):
    return lambda: datasets.noisy_classes(rows)


def ratings():
    table = sweep_tables.ratings(3_000_000)
    return table[["user", "item"]], table["rating"]


def top_items(threads, model):
    model.set_params(n_jobs=threads).recommend()


def waves():
    return (np.sin(np.arange(200 * 400) / 4).reshape(200, 400) + datasets.normal(200, 400) / 3,)


WORK = {
    "search, 2M x 3": search(2_000_000, 3, 2_000_000),
    "search, 10k queries in 200k x 128": search(200_000, 128, 10_000),
    "LOF, 1M x 4": fit("LocalOutlierFactor", blobs(1_000_000, 4)),
    "OutlierDetector, 300k x 8": fit("OutlierDetector", blobs(300_000, 8)),
    "DBSCAN, 3M x 3": fit("DBSCAN", blobs(3_000_000, 3), 0.15),
    "K-Means, 1M x 32, k=200": fit("KMeans", blobs(1_000_000, 32), 200, random_state=0, max_iter=30),
    "map, 300k x 16": fit("SelfOrganizingMap", blobs(300_000, 16)),
    "SVC, 50k x 32": fit("SVC", classes(50_000)),
    "SVR, 30k x 32": fit("SVR", classes(30_000)),
    "RBF network, 300k x 32, 500 centres": fit("RBFNetworkRegressor", classes(300_000), 500, gamma=0.02, alpha=0.01),
    "ALS, 3M ratings": fit("MatrixFactorization", ratings, 64, n_iter=10, regularization=2.0),
    "SGD, 3M ratings": fit("MatrixFactorization", ratings, 64, solver="sgd", n_iter=20, regularization=2.0),
    "ImplicitALS, 3M clicks": fit("ImplicitALS", ratings, 64, n_iter=10, regularization=10.0, alpha=4.0),
    "top 10, 75k users": (
        lambda: (nearfield.MatrixFactorization(64, n_iter=2, regularization=2.0).fit(*ratings()),),
        top_items,
    ),
    "LSTM, 200 series of 400": fit("LSTMForecaster", waves, 12),
}


def timed(work, threads, data):
    wall, busy = time.perf_counter(), time.process_time()
    work(threads, *data)
    return time.perf_counter() - wall, time.process_time() - busy


def main():
    print("| Work | One thread, s | Two | Gain | Alone |\n" + "|---" * 5 + "|")
    for name, (load, work) in WORK.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        data = load()
        timed(work, 2, data)
        runs = [(timed(work, 1, data)[0], *timed(work, 2, data)) for _ in range(ROUNDS)]
        one, two, busy = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {one:.2f} | {two:.2f} | {one / two:.2f} | {max(2 * two - busy, 0) / one:.0%} |", flush=True)


if __name__ == "__main__":
    main()
