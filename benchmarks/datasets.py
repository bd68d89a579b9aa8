"""The benchmarks' inputs. Public sets are read from NEARFIELD_DATA, by default `../shared/data`."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_blobs

FOLDER = Path(os.environ.get("NEARFIELD_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def blobs(rows, columns):
    return make_blobs(rows, columns, centers=20, random_state=0)[0]


def normal(rows, columns, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((rows, columns), dtype)


def word_counts(rows, words=30_000, length=60):
    """Documents whose words follow Zipf's law."""
    rng = np.random.default_rng(0)
    columns = (words ** rng.random(rows * length)).astype(np.int32)
    owners = np.arange(rows, dtype=np.int32).repeat(length)
    return sparse.csr_matrix((rng.random(rows * length), (owners, columns)), shape=(rows, words))


def cover():
    X = np.load(FOLDER / "outliers/cover.npz")["X"].astype(float)
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def lidar():
    values = np.fromfile(FOLDER / "geo/street_lidar.pcd", "<f4", 479_912, offset=190)
    return values.reshape(-1, 4)[:, :3].astype(float)


def cities():
    return pd.read_csv(FOLDER / "geo/cities1000.csv.gz")[["lat", "lon"]].to_numpy().copy()


def mnist():
    with gzip.open(FOLDER / "vectors/t10k-images-idx3-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def labelled(name):
    """A clustering benchmark, with -1 for noise."""
    return np.loadtxt(FOLDER / f"clusters/{name}.data.gz"), np.loadtxt(FOLDER / f"clusters/{name}.labels0.gz", int) - 1
