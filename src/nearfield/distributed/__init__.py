"""The same models and kernels on Dask arrays and frames. Nothing here is an algorithm: it only schedules theirs."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError('This needs Dask. In a clone of nearfield, run: pip install ".[dask]"')

from nearfield.distributed.fitting import fit
from nearfield.distributed.predicting import predict

__all__ = ["fit", "predict"]
