"""How kernels are compiled.

Kernels allocate nothing: callers pass work arrays. That lets reference counting be switched off, which
otherwise costs more than the arithmetic of a small problem.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit, types

from evsolve.simd.pipeline import KernelCompiler, RoutineCompiler

_SHARED = (
    "simd/*.py",
    "model/kernels.py",
    "model/problems.py",
    "solvers/cache.py",
    "solvers/pivoting.py",
    "solvers/normal.py",
    "solvers/damped.py",
    "solvers/newton_step.py",
)
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    dispatcher = njit(cache=True, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    # numba watches only the kernel's own file, and would run stale code after a change to what it calls.
    index = dispatcher._cache._cache_file
    index._source_stamp = index._source_stamp, _shared_sources()
    return dispatcher


@cache
def _shared_sources() -> int:
    package = Path(__file__).parents[1]
    return crc32(b"".join(path.read_bytes() for pattern in _SHARED for path in sorted(package.glob(pattern))))


def routine(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": RoutineCompiler}
    dispatcher: Any = njit(forceinline=forceinline, **options)(function)
    # numba would compile the function anew for each constant passed to it.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: template(tuple(map(types.unliteral, args)), named)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A routine that must not cost a call."""
    return routine(function, forceinline=True)
