"""Where each public name is defined. `load` builds no class that is not in MODELS."""

MODELS = {
    "KNNOutlierDetector": "nearfield.outliers.knn",
    "KNeighborsClassifier": "nearfield.neighbors.classifier",
    "KNeighborsRegressor": "nearfield.neighbors.regressor",
    "LocalOutlierFactor": "nearfield.outliers.lof",
    "NearestNeighbors": "nearfield.neighbors.nearest",
    "TableEncoder": "nearfield.tables.encoder",
}

FUNCTIONS = {
    "load": "nearfield.store.models",
    "read_table": "nearfield.tables.read",
    "save": "nearfield.store.models",
    "write_table": "nearfield.tables.write",
}
