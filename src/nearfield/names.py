"""Where each public name is defined. `load` builds no class that is not in MODELS."""

MODELS = {
    "CBLOF": "nearfield.outliers.cblof",
    "DBSCAN": "nearfield.cluster.dbscan",
    "FeatureShaper": "nearfield.tables.shaper",
    "ImplicitALS": "nearfield.recommend.implicit",
    "KMeans": "nearfield.cluster.kmeans",
    "KNNOutlierDetector": "nearfield.outliers.knn",
    "KNeighborsClassifier": "nearfield.neighbors.classifier",
    "KNeighborsRegressor": "nearfield.neighbors.regressor",
    "LSTMForecaster": "nearfield.forecast.forecaster",
    "LocalOutlierFactor": "nearfield.outliers.lof",
    "MatrixFactorization": "nearfield.recommend.explicit",
    "MostPopular": "nearfield.recommend.popular",
    "NearestNeighbors": "nearfield.neighbors.nearest",
    "OPTICS": "nearfield.cluster.optics",
    "OneClassSVM": "nearfield.rbf.one_class",
    "OutlierDetector": "nearfield.outliers.detector",
    "QLearning": "nearfield.reinforce.qlearning",
    "RBFNetworkClassifier": "nearfield.rbf.network",
    "RBFNetworkRegressor": "nearfield.rbf.network",
    "RankedRatings": "nearfield.recommend.ranked",
    "SVC": "nearfield.rbf.svc",
    "SVR": "nearfield.rbf.svm",
    "SelfOrganizingMap": "nearfield.cluster.som",
    "TableEncoder": "nearfield.tables.encoder",
}

OTHERS = {
    "MDP": "nearfield.reinforce.mdp",
    "load": "nearfield.store.models",
    "read_table": "nearfield.tables.read",
    "save": "nearfield.store.models",
    "write_table": "nearfield.tables.write",
}
