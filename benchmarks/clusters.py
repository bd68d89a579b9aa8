"""Tables larger than the workers' memory: `python benchmarks/clusters.py [--gigabytes 4.2] [--dask-ml PYTHON]`.

Two workers are capped at 1 GB each. Every run has a fresh client process and cluster, and reads a folder of Parquet
files. It is timed after a warm-up on a small folder.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS, FILE_ROWS, K, ITERATIONS = list("abcd"), 2**19, 32, 10
os.environ.pop("OPENBLAS_CORETYPE", None)  # A preset kernel slows the peer.


def write_blobs(folder, gigabytes):
    """Shuffled rows, so that nearly each must move to another partition of space."""
    folder.mkdir()
    centres = np.random.default_rng(0).uniform(-30, 30, (50, len(COLUMNS)))
    files = max(2, round(gigabytes * 1e9 / 8 / len(COLUMNS) / FILE_ROWS))
    for number in range(files):
        rng = np.random.default_rng(number + 1)
        X = centres[rng.integers(len(centres), size=FILE_ROWS)] + rng.normal(size=(FILE_ROWS, len(COLUMNS)))
        pq.write_table(pa.table(list(X.T), COLUMNS), folder / f"part-{number:05}.parquet", use_dictionary=False)
    return files * FILE_ROWS


def lloyd(X, start, rows):
    from nearfield import KMeans, distributed

    return distributed.fit(KMeans(K, init=start, max_iter=ITERATIONS, tol=0), X).cluster_centers_.sum()


def dask_ml_lloyd(X, start, rows):
    from dask_ml.cluster import KMeans

    return KMeans(K, init=start, max_iter=ITERATIONS, tol=0).fit(X).cluster_centers_.sum()


def default_fit(X, start, rows):
    from nearfield import KMeans, distributed

    return distributed.fit(KMeans(50, random_state=0), X).inertia_ / rows


def dbscan(X, start, rows):
    """eps shrinks as the rows grow, so that each keeps its number of neighbours."""
    from nearfield import DBSCAN, distributed

    return (distributed.fit(DBSCAN(20 * rows**-0.25, min_samples=10), X).labels_ < 0).mean().compute()


def lof(X, start, rows):
    from nearfield import LocalOutlierFactor, distributed

    return distributed.fit(LocalOutlierFactor(), X).outlier_scores_.mean().compute()


def prediction(X, start, rows):
    from nearfield import RBFNetworkRegressor, distributed

    return distributed.predict(RBFNetworkRegressor.from_weights(start, np.ones(K), 0, 0.1), X).mean().compute()


WORK = {each.__name__: each for each in (lloyd, dask_ml_lloyd, default_fit, dbscan, lof, prediction)}


def read(path):
    return np.column_stack(pq.read_table(path, use_threads=False).columns)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(name, small, folder):
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    def once(folder):
        files = sorted(Path(folder).iterdir())
        X = da.concatenate([da.from_delayed(dask.delayed(read)(f), (FILE_ROWS, len(COLUMNS)), float) for f in files])
        start, begun = read(files[0])[:K].copy(), time.perf_counter()
        answer = WORK[name](X, start, len(X))
        return time.perf_counter() - begun, float(answer)

    ports = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **ports) as cluster,
        Client(cluster) as client,
    ):
        first = set(client.nthreads())
        once(small)
        found = *once(folder), peak_megabytes(), max(client.run(peak_megabytes).values())
        print(json.dumps([*found, len(first - set(client.nthreads()))]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=list(WORK), help=", ".join(WORK))
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.42, 4.2])
    parser.add_argument("--dask-ml", metavar="PYTHON", help="the interpreter of an environment that has dask-ml")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    pythons = {name: options.dask_ml if name == "dask_ml_lloyd" else sys.executable for name in options.only}
    print("| Work | Rows | Seconds | Answer | Client, MB | Worker, MB | Workers lost |\n" + "|---" * 7 + "|")
    for gigabytes in options.gigabytes:
        with tempfile.TemporaryDirectory() as scratch:
            small, folder = Path(scratch, "small"), Path(scratch, "table")
            rows, runs = [write_blobs(small, 0), write_blobs(folder, gigabytes)][1], {}
            for name in [name for name in pythons if pythons[name]] * options.rounds:
                code = f"import clusters; clusters.measure({name!r}, {str(small)!r}, {str(folder)!r})"
                done = subprocess.run(
                    [pythons[name], "-c", code], cwd=Path(__file__).parent, capture_output=True, text=True
                )
                if done.returncode:
                    sys.exit(done.stderr)
                runs.setdefault(name, []).append(json.loads(done.stdout))
            for name, figures in runs.items():
                seconds, answer, client, worker, lost = map(statistics.median, zip(*figures, strict=True))
                print(
                    f"| {name} | {rows:,} | {seconds:.1f} | {answer:.6g} | {client:.0f} | {worker:.0f} | {lost} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
