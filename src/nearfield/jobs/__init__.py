"""One function for each command: a table in, a `Result` out."""

from nearfield.jobs.clustering import cluster
from nearfield.jobs.detecting import outliers
from nearfield.jobs.predicting import predict
from nearfield.jobs.result import Result
from nearfield.jobs.searching import neighbors

__all__ = ["Result", "cluster", "neighbors", "outliers", "predict"]
