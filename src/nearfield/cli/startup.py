"""On a small file, starting and ending the process is most of a command's time."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

_swapping = threading.Lock()


class _Postponed(ModuleType):
    """Stands in for a module until something is taken from it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", "__path__"):
            raise AttributeError(name)
        with _swapping:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def quickly() -> Iterator[None]:
    """For the whole life of the process."""
    # Imports make half a million objects and no garbage, which Python would look through again and again.
    gc.set_threshold(500_000)
    ending: dict[str, Any] = {}
    atexit.register(_skip_teardown, ending)  # The first to be registered is the last to run.
    try:
        yield
    except SystemExit as end:
        ending["status"] = end.code
        raise


def _skip_teardown(ending: dict[str, Any]) -> None:
    """Every file is closed by now, and Python would only go on to free each object in turn."""
    with suppress(OSError, ValueError):  # Then Python reports the stream as it usually does.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if isinstance(ending.get("status"), int):
            os._exit(ending["status"])


def postpone_unused() -> None:
    """scikit-learn's base imports these, which few commands use."""
    import numpy

    for name in ("scipy.stats", "scipy.optimize", "scipy.special"):
        sys.modules.setdefault(name, _Postponed(name))
    for name in ("f2py", "testing"):
        setattr(numpy, name, sys.modules.setdefault(f"numpy.{name}", _Postponed(f"numpy.{name}")))
