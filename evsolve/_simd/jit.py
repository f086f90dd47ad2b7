"""How kernels are compiled: by plain `njit`, with a quicker compiler on the numba releases that it knows.

Kernels allocate nothing: callers pass work arrays. That lets reference counting be switched off, which
otherwise costs more than the arithmetic of a small problem.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
from numba import njit, types
from numba.extending import overload

from evsolve._simd.lanes import WIDTH
from evsolve._simd.machine_code import KernelFiles
from evsolve.errors import EvsolveError

QUICK_RELEASES = {(0, 68)}
QUICK = tuple(numba.version_info.short) in QUICK_RELEASES
_DISABLED = bool(getattr(numba.config, "DISABLE_JIT", False))

# Savings that numba does not document. Each is asked for only where numba has it.
_KNOWN_OPTIONS = dir(getattr(getattr(njit(lambda: None), "targetdescr", None), "options", None))
_KERNEL_SAVINGS = {"_nrt": False, "no_cfunc_wrapper": True}
_ROUTINE_SAVINGS = _KERNEL_SAVINGS | {"no_cpython_wrapper": True}


def _options(for_python: bool) -> dict[str, Any]:
    savings = _KERNEL_SAVINGS if for_python else _ROUTINE_SAVINGS
    options: dict[str, Any] = {name: value for name, value in savings.items() if name in _KNOWN_OPTIONS}
    if QUICK:
        from evsolve._simd.pipeline import KernelCompiler, RoutineCompiler

        options["pipeline_class"] = KernelCompiler if for_python else RoutineCompiler
    return options | {"error_model": "numpy"}


def _refusing(function: Callable[..., Any]) -> Any:
    """Lanes exist only in machine code. The error waits for a call, so that importing still works."""

    @wraps(function)
    def refuse(*_: Any, **__: Any) -> None:
        raise EvsolveError("evsolve's models run only as compiled code; unset NUMBA_DISABLE_JIT.")

    vars(refuse)["py_func"] = function
    return refuse


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    if _DISABLED:
        return _refusing(function)
    dispatcher: Any = njit(nogil=True, **_options(for_python=True))(function)
    settings = [getattr(numba.config, name, None) for name in ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")]
    dispatcher._cache = KernelFiles(function, (QUICK, WIDTH, settings), getattr(dispatcher, "_cache", None))
    return dispatcher


def routine(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """Compile a function that only kernels call."""
    if _DISABLED:
        return _refusing(function)
    dispatcher: Any = njit(forceinline=forceinline, **_options(for_python=False))(function)
    # numba would compile the function anew for each constant passed to it.
    if template := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda args, *rest: template(tuple(map(types.unliteral, args)), *rest)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A routine that must not cost a call."""
    return routine(function, forceinline=True)


def by_type(declaration: Callable[..., Any]) -> Any:
    """Declare a routine that is chosen, while compiling, by the NamedTuple class of its first argument.

    `@declared.register(SomeTuple)`, above `@routine` or `@inlined`, supplies the one for that class.
    A kernel that calls it is compiled and kept separately for each class, when it first meets that class.
    """
    routines: dict[type, Any] = {}

    def register(owner: type) -> Callable[[Any], Any]:
        # numba tells NamedTuples apart by their bare names, and would run one's code on the other.
        if any(
            other.__name__ == owner.__name__ and other.__module__ != owner.__module__ for other in routines
        ):
            raise TypeError(f"{declaration.__name__} already serves another class named {owner.__name__}.")

        def add(chosen: Any) -> Any:
            routines[owner] = chosen
            return chosen

        return add

    options: Any = _options(for_python=False) | {"forceinline": True}

    @overload(declaration, jit_options=options)
    def choose(*arguments):  # type: ignore[no-untyped-def]  # numba compares this signature with forward's
        chosen = routines.get(getattr(arguments[0], "instance_class", object))

        def forward(*arguments):  # type: ignore[no-untyped-def]
            return chosen(*arguments)

        # Symbols are named after the function, and two declarations must not share one.
        forward.__module__, forward.__qualname__ = declaration.__module__, declaration.__qualname__
        return forward if chosen else None

    vars(declaration)["register"] = register
    return declaration
