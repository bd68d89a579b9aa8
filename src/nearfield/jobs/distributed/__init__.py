"""The jobs behind `--scheduler`: a `Folder` in, a `Result` out whose table is `Answers`.

Choices are made on a sample, by the code of the one-machine job. Fits, counts and answers cover every row.
"""

from nearfield.jobs.distributed.clustering import cluster
from nearfield.jobs.distributed.detecting import outliers
from nearfield.jobs.distributed.learning import classify, regress
from nearfield.jobs.distributed.predicting import predict

__all__ = ["classify", "cluster", "outliers", "predict", "regress"]
