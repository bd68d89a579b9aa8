"""Holds BLAS and LAPACK to one thread, so that our threads can each call them and results do not depend on theirs."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (Its BLAS must be loaded before the controller looks for it.)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_holds: list[Any] = []  # The limit is the whole process's: the first holder sets it, and the last lifts it.


@contextmanager
def serial_blas() -> Iterator[None]:
    with _lock:
        _holds.append(_holds[0] if _holds else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _holds.pop()
            if not _holds:
                limit.restore_original_limits()
