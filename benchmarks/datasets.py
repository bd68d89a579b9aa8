"""The benchmarks' inputs. Public sets are read from NEARFIELD_DATA, by default `../shared/data`."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_blobs, make_classification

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


def _standardised(X):
    X = np.asarray(X, float)
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def noisy_classes(rows, columns=32):
    X, y = make_classification(rows, columns, n_informative=columns // 2, flip_y=0.1, random_state=0)
    return _standardised(X), y


def adult():
    table = pd.read_csv(FOLDER / "tables/adult-train.csv.gz", header=None)
    numbers, words = table.select_dtypes("number"), table.iloc[:, :-1].select_dtypes(exclude="number")
    return np.ascontiguousarray(np.c_[_standardised(numbers), pd.get_dummies(words)], float), table[14].factorize()[0]


def letter():
    table = pd.read_csv(FOLDER / "tables/letter-recognition.data")
    return _standardised(table.iloc[:, 1:]), table.iloc[:, 0].factorize()[0]


def mnist_digits():
    with gzip.open(FOLDER / "vectors/t10k-labels-idx1-ubyte.gz") as file:
        return mnist().astype(float) / 255, np.frombuffer(file.read(), np.uint8, offset=8).astype(int)
