"""Holds BLAS and LAPACK to one thread, so that our threads can each call them and results do not depend on theirs."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  (Its BLAS must be loaded before the controller looks for it.)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so the first to ask both sets and lifts it.

    Ask before handing work to the pool: threadpoolctl obeys only the first thread that used it, for as long as that
    thread lives.
    """
    if not _lock.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _lock.release()
