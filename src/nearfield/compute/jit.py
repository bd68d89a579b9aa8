"""The decorators that compile every kernel, and the disk cache behind them.

Kernels run without Numba's reference counting, so they cannot allocate: callers pass in their scratch arrays.
That keeps atomic operations out of the inner loops and shortens compilation.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload

Kernel = Callable[..., Any]

_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _sources_digest() -> str:
    """A hash of every file that holds compiled code."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (source for source in sources if b"compute.jit" in source or b"numba" in source)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


class _Cache(FunctionCache):
    """Numba checks only the file that defines a kernel, which leaves stale code when a callee changes."""

    def __init__(self, function: Kernel) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources_digest()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs the next run a compilation, nothing more.
            super()._save_overload(signature, compiled)


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls. It releases the GIL."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No writable cache folder: compile in every process.
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Kernel) -> Kernel:
    """Compile a function into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


def generic(default: Any) -> Any:
    """An inlined function whose body is chosen at compile time, by the class of its first argument.

    `@function.register(SomeNamedTuple)` adds a body, and the decorated function serves every other argument.
    """
    function = functools.singledispatch(default)

    @functools.wraps(default)
    def choose(*arguments: Any) -> Kernel:
        return function.dispatch(getattr(arguments[0], "instance_class", object))

    overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
    return function
