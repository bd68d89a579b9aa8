"""The decorators that compile every kernel, and the disk cache behind them.

Kernels run without Numba's reference counting, so they cannot allocate: callers pass in their scratch arrays.
That keeps atomic operations out of the inner loops and shortens compilation.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral
from numba.extending import overload

from nearfield.compute.progress import note_compiling

Kernel = Callable[..., Any]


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

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which kernels without its runtime do not need."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs the next run a compilation, nothing more.
            super()._save_overload(signature, compiled)


class _Announcing(Compiler):
    def define_pipelines(self) -> Any:
        note_compiling()
        return super().define_pipelines()


class _OnlyLinked(JITCodeLibrary):
    """Code that is optimised and made into machine code as a part of its callers, and not once more by itself."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = self._codegen._function_pass_manager()
        for function in module.functions:
            if not function.is_declaration:
                passes[0].run(function, passes[1])
                passes = self._codegen._function_pass_manager()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Inlining(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _OnlyLinked(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED: Any = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _Inlining, **_OPTIONS}


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls. It releases the GIL."""
    compiled: Any = numba.njit(nogil=True, pipeline_class=_Announcing, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No writable cache folder: compile in every process.
        compiled._cache = _Cache(function)
    return compiled


def cache_folder() -> Path | None:
    """Where compiled code is kept, if anywhere."""
    place = kernel(note_compiling).stats.cache_path  # type: ignore[attr-defined]
    return place and Path(place).parents[int(place.endswith("__pycache__"))]


def inline(function: Kernel) -> Kernel:
    """Compile a function into the kernels that call it. Python cannot call it."""
    compiled: Any = numba.njit(**_INLINED)(function)
    template = compiled.get_call_template
    # Numba would compile it again for each constant that is passed, which inlining takes care of anyway.
    compiled.get_call_template = lambda arguments, named: template(tuple(map(unliteral, arguments)), named)
    return compiled


def inline_overload(function: Any) -> Any:
    """Numba's `overload`, for a body that is compiled into its callers."""
    return overload(function, jit_options=_INLINED, strict=False)


def generic(default: Any) -> Any:
    """An inlined function whose body is chosen at compile time, by the class of its first argument.

    `@function.register(SomeNamedTuple)` adds a body, and the decorated function serves every other argument.
    """
    function = functools.singledispatch(default)

    @functools.wraps(default)
    def choose(*arguments: Any) -> Kernel:
        return function.dispatch(getattr(arguments[0], "instance_class", object))

    inline_overload(function)(choose)
    return function
