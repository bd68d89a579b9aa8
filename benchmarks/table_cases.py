"""Reading, encoding and writing tables, and whole commands against the scripts that they replace."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from case import Case, mostly_close

SCRIPT_START = """
import sys, numpy as np, pandas as pd
from {library}.{module} import {name}
table = pd.read_csv(sys.argv[1])
X = ((table - table.mean()) / table.std(ddof=0)).to_numpy()
"""
SCRIPTS = {
    "outliers": """
table["outlier_score"] = -LocalOutlierFactor(n_jobs=-1).fit(X).negative_outlier_factor_
table.assign(is_outlier=table["outlier_score"] > 1.5).to_csv(sys.argv[2], index=False)
""",
    "cluster": """
table.assign(cluster=KMeans(8).fit_predict(X)).to_csv(sys.argv[2], index=False)
""",
    "neighbors": """
distances, rows = NearestNeighbors(n_jobs=-1).fit(X).kneighbors()
pairs = dict(row=np.arange(len(X)).repeat(5), rank=np.tile(np.arange(5), len(X)), neighbor=rows.ravel())
pd.DataFrame(dict(pairs, distance=distances.ravel())).to_csv(sys.argv[2], index=False)
""",
}
CLASSES = {
    "outliers": {"module": "neighbors", "name": "LocalOutlierFactor"},
    "cluster": {"module": "cluster", "name": "KMeans"},
    "neighbors": {"module": "neighbors", "name": "NearestNeighbors"},
}
SAME_WORK = {"outliers": ["--method", "lof"], "cluster": ["-k", "8"], "neighbors": []}
ANSWERS = {"outliers": "outlier_score", "cluster": "c0", "neighbors": "distance"}


def scratch(name):
    return Path(os.environ["NEARFIELD_SCRATCH"]) / name


def csv_file(rows, columns):
    """Correlated measurements with six decimals, written in parts to keep them out of the peak memory."""
    path = scratch(f"{rows}x{columns}.csv")
    if not path.exists():
        mixing = datasets.normal(3, columns, dtype=float)
        with path.open("w") as file:
            print(",".join(f"c{number}" for number in range(columns)), file=file)
            for seed, start in enumerate(range(0, rows, 50_000), 1):
                draws = datasets.normal(min(50_000, rows - start), 3 + columns, seed, float)
                np.savetxt(file, draws[:, :3] @ mixing + 0.02 * draws[:, 3:], "%.6f", ",")
    return (path,)


def _sums(frame):
    return lambda: np.asarray(frame).sum(axis=0)


def _read(path):
    import nearfield

    return _sums(nearfield.read_table(path))


def _mixed_frame(rows):
    rng = np.random.default_rng(0)
    numbers = {f"x{i}": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows)) for i in range(5)}
    words = {f"c{i}": pd.array([f"word {j}" for j in range(8)], "str")[rng.integers(8, size=rows)] for i in range(5)}
    return (pd.DataFrame(numbers | words),)


def _encode(frame):
    import nearfield

    X = nearfield.TableEncoder().fit_transform(frame)
    return lambda: X[:1000]


def _encode_with_sklearn(frame):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(StandardScaler(), SimpleImputer()), list(frame.columns[:5])
    words = OneHotEncoder(sparse_output=False, handle_unknown="ignore"), list(frame.columns[5:])
    X = make_column_transformer(numbers, words).fit_transform(frame)
    return lambda: X[:1000]


def _write(write, frame):
    path = scratch(f"{os.getpid()}.csv")
    write(frame, path)
    return lambda: pd.read_csv(path, nrows=1000).iloc[:, :5].fillna(0).to_numpy()


def _write_table(frame, path):
    import nearfield

    nearfield.write_table(frame, path)


def _polars():
    import polars

    return polars


def _command(job, options, library, path):
    out = scratch(f"{os.getpid()}.csv")
    ours = ["-m", "nearfield", job, path, "-o", out, *options]
    theirs = ["-c", SCRIPT_START.format(library=library, **CLASSES[job]) + SCRIPTS[job], path, out]
    subprocess.run([sys.executable, *(ours if library == "nearfield" else theirs)], check=True, capture_output=True)
    return lambda: pd.read_csv(out, nrows=10_000)[ANSWERS[job] if options == SAME_WORK[job] else "c0"].to_numpy()


def _command_case(job, rows, options=None):
    """Without options the command also chooses a method and its settings, which the script does not."""
    options = SAME_WORK[job] if options is None else options
    libraries = {"nearfield": "nearfield", "pandas + sklearnex": "sklearnex", "pandas + sklearn": "sklearn"}
    contestants = {name: partial(_command, job, options, library) for name, library in libraries.items()}
    return Case(
        f"{' '.join([job, *options])} command, {rows:,} x 10", partial(csv_file, rows, 10), contestants, mostly_close
    )


FEATURES = {
    "tables": [
        Case(
            "read CSV, 2M x 10",
            partial(csv_file, 2_000_000, 10),
            {
                "nearfield": _read,
                "pandas": lambda path: _sums(pd.read_csv(path)),
                "polars": lambda path: _sums(_polars().read_csv(path)),
            },
        ),
        Case(
            "encode, 1M x 10", partial(_mixed_frame, 1_000_000), {"nearfield": _encode, "sklearn": _encode_with_sklearn}
        ),
        Case(
            "write CSV, 1M x 10",
            partial(_mixed_frame, 1_000_000),
            {
                "nearfield": partial(_write, _write_table),
                "pandas": partial(_write, partial(pd.DataFrame.to_csv, index=False)),
                "polars": partial(_write, lambda frame, path: _polars().from_pandas(frame).write_csv(path)),
            },
        ),
    ],
    "commands": [
        *(
            _command_case(job, rows, options)
            for job in ("outliers", "cluster")
            for options in (None, [])
            for rows in (1000, 1_000_000)
        ),
        _command_case("neighbors", 500_000),
    ],
}
