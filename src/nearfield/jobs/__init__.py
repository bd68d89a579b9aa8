"""One function for each command: a table in, a `Result` out. Each is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearfield.jobs.clustering import cluster as cluster
    from nearfield.jobs.deciding import qlearn as qlearn
    from nearfield.jobs.detecting import outliers as outliers
    from nearfield.jobs.forecasting import forecast as forecast
    from nearfield.jobs.learning import classify as classify
    from nearfield.jobs.learning import regress as regress
    from nearfield.jobs.predicting import predict as predict
    from nearfield.jobs.recommending import recommend as recommend
    from nearfield.jobs.result import Result as Result
    from nearfield.jobs.searching import neighbors as neighbors
    from nearfield.jobs.warming import warmup as warmup

_MODULES = {
    "Result": "result",
    "classify": "learning",
    "cluster": "clustering",
    "forecast": "forecasting",
    "neighbors": "searching",
    "outliers": "detecting",
    "predict": "predicting",
    "qlearn": "deciding",
    "recommend": "recommending",
    "regress": "learning",
    "warmup": "warming",
}
__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nearfield.jobs' has no attribute {name!r}")
    return getattr(import_module(f"nearfield.jobs.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
