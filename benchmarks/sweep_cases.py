"""The sweep's grid. Each method has its shapes, and the distributions and forms take turns across all of them."""

import itertools
from functools import partial
from importlib import import_module

import cluster_cases
import decision_cases
import forecast_cases
import numpy as np
import recommend_cases
import search_cases
import sweep_commands
import sweep_tables
import table_cases
from case import THREADS, Case, mostly_close, once
from scipy import sparse

USUAL = ("nearfield", "sklearnex", "sklearn")
_turns = zip(itertools.cycle(sweep_tables.DISTRIBUTIONS), itertools.cycle(sweep_tables.FORMS))


def build(library, module, name, rows, *arguments, **options):
    kind = getattr(import_module(library if library == "nearfield" else f"{library}.{module}"), name)
    if module == "neighbors" or name == "DBSCAN":  # scikit-learn's threads cost more than small work.
        options["n_jobs"] = THREADS if rows > 1000 else None
    return kind(*arguments, **options)


def floats(X):
    X = np.asarray(X)
    return np.ascontiguousarray(X, X.dtype if X.dtype.kind == "f" else float)


def radius_of(X, k=8):
    """Found in the warm-up call: about k different rows lie within it."""

    def find():
        from sklearn.neighbors import NearestNeighbors

        rows = floats(X).astype(float)
        rows = np.unique(rows, axis=0) if len(rows) <= 200_000 else rows
        distances = (
            NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows).kneighbors(rows[:: 1 + len(rows) // 50])[0]
        )
        return 1.0001 * float(np.quantile(distances[:, -1], 0.3)) + 1e-9

    return once("radius", find)


def gamma_of(X):
    return once("gamma", lambda: float(1 / floats(X).var(axis=0).sum()))


def kneighbors(library, X, Q, y):
    if library in ("napf", "pykdtree", "scipy", "faiss"):
        return (search_cases.TREES | search_cases.SCANS)[library](floats(X), floats(Q), 10)
    return build(library, "neighbors", "NearestNeighbors", len(X), n_neighbors=10).fit(X).kneighbors(Q)[0][:, -1]


def radius_neighbors(library, X, Q, y):
    found = build(library, "neighbors", "NearestNeighbors", len(X)).fit(X).radius_neighbors(Q, radius_of(X))[1]
    return lambda: np.array([len(rows) for rows in found])


def kneighbors_graph(library, X, Q, y):
    graph = build(library, "neighbors", "NearestNeighbors", len(X)).fit(X).kneighbors_graph(mode="distance")
    return lambda: np.asarray(graph.sum(axis=1)).ravel()


def radius_neighbors_graph(library, X, Q, y):
    return np.diff(
        build(library, "neighbors", "NearestNeighbors", len(X)).fit(X).radius_neighbors_graph(Q, radius_of(X)).indptr
    )


def knn_predict_proba(library, X, Q, y):
    return build(library, "neighbors", "KNeighborsClassifier", len(X)).fit(X, (y > 0).astype(int)).predict_proba(Q)


def knn_regress(library, X, Q, y):
    return build(library, "neighbors", "KNeighborsRegressor", len(X), weights="distance").fit(X, y).predict(Q)


def lof(library, X, Q, y):
    return build(library, "neighbors", "LocalOutlierFactor", len(X)).fit(X).negative_outlier_factor_


def lof_score_samples(library, X, Q, y):
    return once(
        "model", lambda: build(library, "neighbors", "LocalOutlierFactor", len(X), novelty=True).fit(X)
    ).score_samples(Q)


def knn_distance(library, X, Q, y):
    return (search_cases._knn_detector if library == "nearfield" else search_cases._pyod)(X)


def cblof(library, X, Q, y):
    if library == "nearfield":
        return import_module(library).CBLOF(random_state=0).fit(X).outlier_scores_
    return import_module("pyod.models.cblof").CBLOF(beta=1.01, alpha=0.8, random_state=0).fit(X).decision_scores_


def default_detector(library, X, Q, y):
    if library == "nearfield":
        return import_module(library).OutlierDetector().fit_predict(X)
    return import_module("sklearn.ensemble").IsolationForest(random_state=0).fit_predict(X)


def dbscan(library, X, Q, y):
    if library == "dbscan":
        return import_module("dbscan").DBSCAN(floats(X), eps=radius_of(X), min_samples=5)[0] < 0
    return build(library, "cluster", "DBSCAN", len(X), radius_of(X), min_samples=5).fit(X).labels_ < 0


def optics(library, X, Q, y):
    return build(library, "cluster", "OPTICS", len(X)).fit(X).core_distances_


def _kmeans(library, X):
    start = once(
        "start", lambda: floats(X)[:: len(X) // 20][:20] * (1 + np.arange(20, dtype=np.float32)[:, None] / 1e3)
    )
    return build(library, "cluster", "KMeans", len(X), 20, init=start, n_init=1, max_iter=15, tol=0).fit(X)


def kmeans_from_a_start(library, X, Q, y):
    return np.array([_kmeans(library, X).inertia_])


def kmeans(library, X, Q, y):
    return np.array([build(library, "cluster", "KMeans", len(X), 12, random_state=0).fit(X).inertia_])


def kmeans_predict(library, X, Q, y):
    return once("model", lambda: _kmeans(library, Q)).predict(X)


def kmeans_transform(library, X, Q, y):
    return once("model", lambda: _kmeans(library, Q)).transform(X)[:1000]


def som(library, X, Q, y):
    return (cluster_cases._som if library == "nearfield" else cluster_cases._minisom)(floats(X))


def svc(library, X, Q, y):
    return build(library, "svm", "SVC", len(X), gamma=gamma_of(X)).fit(X, np.digitize(y, [-0.5, 0.5])).predict(Q)


def svr(library, X, Q, y):
    return build(library, "svm", "SVR", len(X), gamma=gamma_of(X)).fit(X, y).predict(Q).round(1)


def one_class_svm(library, X, Q, y):
    return build(library, "svm", "OneClassSVM", len(X), gamma=gamma_of(X), nu=0.1).fit(X).score_samples(Q)


def rbf_network(library, X, Q, y):
    count, gamma = min(len(X) // 5, 200), gamma_of(X)
    if library == "nearfield":
        return np.std(
            import_module(library).RBFNetworkRegressor(count, gamma=gamma, alpha=0.01).fit(X, y).predict(X) - y
        )
    from sklearn.metrics.pairwise import rbf_kernel

    features = rbf_kernel(
        X, build(library, "cluster", "KMeans", len(X), count, random_state=0).fit(X).cluster_centers_, gamma
    )
    return np.std(build(library, "linear_model", "Ridge", len(X), 0.01).fit(features, y).predict(features) - y)


def no_worse(ours, theirs):
    return bool(np.all(ours <= 1.02 * theirs + 1e-9))


def unlike(ours, theirs):
    """The methods differ by design, so only their time is compared."""
    return True


TINY, FLAT, SMALL, WIDE = (100, 1), (100, 1536), (1000, 20), (3000, 384)
# For each method: its libraries, the test of its answers, and its shapes.
ROW_METHODS = {
    kneighbors: (
        USUAL,
        mostly_close,
        [TINY, FLAT, SMALL, WIDE, (30_000, 50), (20_000, 1536), (200_000, 6), (100_000, 256), (10**6, 3), (10**7, 1)],
    ),
    radius_neighbors: (USUAL, mostly_close, [(100, 3), WIDE, (200_000, 4)]),
    kneighbors_graph: (USUAL, mostly_close, [(100, 8), (20_000, 100), (300_000, 2)]),
    radius_neighbors_graph: (USUAL, mostly_close, [SMALL, (100_000, 3)]),
    knn_predict_proba: (USUAL, mostly_close, [(100, 4), SMALL, (50_000, 12), (10_000, 768)]),
    knn_regress: (USUAL, mostly_close, [TINY, (30_000, 30), (10**6, 2)]),
    lof: (USUAL, mostly_close, [(100, 5), FLAT, SMALL, WIDE, (30_000, 12), (500_000, 2)]),
    lof_score_samples: (USUAL, mostly_close, [(100, 10), (20_000, 64), (100_000, 3)]),
    knn_distance: (("nearfield", "pyod"), mostly_close, [(100, 7), WIDE, (100_000, 5)]),
    cblof: (("nearfield", "pyod"), unlike, [(100, 7), (10_000, 200), (500_000, 8)]),
    default_detector: (("nearfield", "IsolationForest"), unlike, [(100, 4), (5000, 300), (500_000, 7)]),
    dbscan: (USUAL, mostly_close, [TINY, SMALL, WIDE, (20_000, 12), (100_000, 3), (2_000_000, 2)]),
    optics: (("nearfield", "sklearn"), mostly_close, [(100, 2), (2000, 40)]),
    kmeans_from_a_start: (USUAL, no_worse, [(100, 2), FLAT, SMALL, (20_000, 1536), (300_000, 40), (10**7, 2)]),
    kmeans: (USUAL, no_worse, [(100, 3), SMALL, (30_000, 100), (2_000_000, 5)]),
    kmeans_predict: (USUAL, unlike, [(100, 6), (50_000, 500), (3_000_000, 8)]),
    kmeans_transform: (USUAL, unlike, [(100, 30), (50_000, 300), (10**6, 4)]),
    som: (("nearfield", "minisom"), no_worse, [(100, 4), (3000, 50)]),
    svc: (USUAL, mostly_close, [TINY, FLAT, SMALL, WIDE, (20_000, 5)]),
    svr: (USUAL, unlike, [(100, 3), (3000, 60), (15_000, 2)]),
    one_class_svm: (("nearfield", "sklearn"), unlike, [(100, 2), (10_000, 30)]),
    rbf_network: (USUAL, no_worse, [(100, 2), WIDE, (100_000, 6)]),
}


def repeats(cells):
    return max(1, min(20, 200_000 // cells))


def row_cases():
    for method, (libraries, agree, shapes) in ROW_METHODS.items():
        for (rows, columns), (distribution, form) in zip(shapes, _turns, strict=False):
            others = {kneighbors: ("napf", "pykdtree", "scipy") if columns <= 20 else ("faiss",)}
            others[dbscan] = ("dbscan",) * (2 <= columns <= 6)
            names = libraries[0], *others.get(method, ()), *libraries[1:]
            queries = min(rows, 2000 if columns > 20 or distribution == "far queries" else 200_000)
            yield Case(
                f"{method.__name__}, {rows:,} x {columns}, {distribution}, {form}",
                partial(sweep_tables.table, rows, columns, distribution, form, queries),
                {name: partial(method, name) for name in names},
                agree,
                repeats(rows * columns),
            )


def encode(library, frame):
    if library == "nearfield":
        return import_module(library).TableEncoder().fit_transform(frame).shape
    from sklearn import compose, impute, pipeline, preprocessing

    numbers = pipeline.make_pipeline(preprocessing.StandardScaler(), impute.SimpleImputer()), list(frame.columns[2:])
    words = preprocessing.OneHotEncoder(sparse_output=False), list(frame.columns[:2])
    return compose.make_column_transformer(numbers, words).fit_transform(frame).shape


def _saved(frame, suffix):
    path = table_cases.scratch(f"orders{len(frame)}{suffix}")
    if not path.exists():
        (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


def read(suffix, library, frame):
    name = "read_table" if library == "nearfield" else f"read_{suffix[1:]}"
    return getattr(import_module(library), name)(_saved(frame, suffix)).shape


def write(suffix, library, frame):
    path = table_cases.scratch(f"{library}{suffix}")
    if library == "nearfield":
        import_module(library).write_table(frame, path)
    elif library == "pandas":
        getattr(frame, f"to_{suffix[1:]}")(path, index=False)
    else:
        getattr(import_module(library).from_pandas(frame), f"write_{suffix[1:]}")(path)
    return frame.shape


def _recommender(library, ratings):
    matrix = once(
        "matrix", lambda: sparse.csr_matrix((ratings["rating"], (ratings["user"], ratings["item"])), dtype=np.float32)
    )
    return recommend_cases._LIBRARIES[library][0](matrix), matrix


def implicit_fit(library, ratings):
    return _recommender(library, ratings)[1].shape


def recommend(count, library, ratings):
    model, matrix = once("model", lambda: _recommender(library, ratings))
    users = np.arange(min(count, matrix.shape[0]))
    model.recommend(users, 5) if library == "nearfield" else model.recommend(users, matrix[users], 5)
    return matrix.shape


def similar_items(library, ratings):
    model, matrix = once("model", lambda: _recommender(library, ratings))
    model.similar_items(np.arange(matrix.shape[1]), 5)
    return matrix.shape


def ratings_fit(library, ratings):
    fit = {"nearfield": partial(recommend_cases._ours, "als", 10), "cmfrec": recommend_cases._cmfrec}[library]
    fit(ratings, ratings)
    return ratings.shape


def frame_cases():
    files = ("nearfield", "polars", "pandas")
    grid = [
        ("encode", encode, sweep_tables.orders, ("nearfield", "sklearn"), (100, 20_000, 3_000_000)),
        ("read CSV", partial(read, ".csv"), sweep_tables.orders, files, (100, 3_000_000)),
        ("read Parquet", partial(read, ".parquet"), sweep_tables.orders, files, (100, 3_000_000)),
        ("write CSV", partial(write, ".csv"), sweep_tables.orders, files, (100, 10**6)),
        ("write Parquet", partial(write, ".parquet"), sweep_tables.orders, files, (100, 10**6)),
        ("ImplicitALS.fit", implicit_fit, sweep_tables.ratings, ("nearfield", "implicit"), (100, 10**6)),
        ("recommend for one", partial(recommend, 1), sweep_tables.ratings, ("nearfield", "implicit"), (10**5,)),
        ("recommend for all", partial(recommend, 10**9), sweep_tables.ratings, ("nearfield", "implicit"), (100, 10**6)),
        ("similar_items", similar_items, sweep_tables.ratings, ("nearfield", "implicit"), (10**6,)),
        ("MatrixFactorization.fit", ratings_fit, sweep_tables.ratings, ("nearfield", "cmfrec"), (100, 500_000)),
    ]
    for name, work, load, libraries, sizes in grid:
        for rows in sizes:
            contestants = {library: partial(work, library) for library in libraries}
            yield Case(
                f"{name}, {rows:,} rows",
                lambda load=load, rows=rows: (load(rows),),
                contestants,
                tuple.__eq__,
                repeats(50 * rows),
            )


def sequence_cases():
    for is_training, shape in (
        (True, (8, 20, 16)),
        (True, (500, 30, 48)),
        (False, (1, 200, 32)),
        (False, (3000, 24, 96)),
    ):
        yield Case(
            "LSTM {}, batch {}, {} steps, {} units".format("training step" if is_training else "inference", *shape),
            partial(forecast_cases._problem, *shape),
            {
                "nearfield": partial(forecast_cases._ours, is_training),
                "PyTorch": partial(forecast_cases._torch, is_training),
            },
            repeats=5,
        )
    for states in (100, 50_000):
        contestants = {"nearfield": decision_cases._our_solve, "QuantEcon": decision_cases._quantecon}
        yield Case(
            f"MDP.solve, {states:,} states",
            partial(decision_cases._problem, 20, states),
            contestants,
            repeats=repeats(100 * states),
        )


def save_and_load(library, X, Q, y):
    """And answer a query, since a loaded model may build its index only then."""
    model = once("model", lambda: build(library, "neighbors", "KNeighborsRegressor", len(X)).fit(X, y))
    path = table_cases.scratch(f"{library}.model")
    if library == "nearfield":
        import_module(library).save(model, path)
        return import_module(library).load(path).predict(Q)
    import_module("joblib").dump(model, path)
    return import_module("joblib").load(path).predict(Q)


def file_cases():
    for rows in (100, 10**6):
        yield Case(
            f"save and load, {rows:,} x 5",
            partial(sweep_tables.table, rows, 5, "heavy tails", "float64", 10),
            {name: partial(save_and_load, name) for name in ("nearfield", "sklearn")},
            mostly_close,
            repeats(50 * rows),
        )


CASES = [*row_cases(), *frame_cases(), *sequence_cases(), *file_cases(), *sweep_commands.CASES]
