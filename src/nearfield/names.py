"""Where each public name is defined."""

MODELS = {
    "KNNOutlierDetector": "nearfield.outliers.knn",
    "KNeighborsClassifier": "nearfield.neighbors.classifier",
    "KNeighborsRegressor": "nearfield.neighbors.regressor",
    "LocalOutlierFactor": "nearfield.outliers.lof",
    "NearestNeighbors": "nearfield.neighbors.nearest",
}

FUNCTIONS: dict[str, str] = {}
