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
_TARGET = getattr(njit(lambda: None), "targetdescr", None)
_KNOWN_OPTIONS = dir(getattr(_TARGET, "options", None))
_KERNEL_SAVINGS = {"_nrt": False, "no_cfunc_wrapper": True}
_ROUTINE_SAVINGS = _KERNEL_SAVINGS | {"no_cpython_wrapper": True}
_SETTINGS_THAT_CHANGE_CODE = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def _options(for_python: bool) -> dict[str, Any]:
    """Return the arguments of `njit` for a kernel, which Python calls, or for a routine."""
    savings = _KERNEL_SAVINGS if for_python else _ROUTINE_SAVINGS
    options: dict[str, Any] = {name: value for name, value in savings.items() if name in _KNOWN_OPTIONS}
    if QUICK:
        from evsolve._simd.pipeline import KernelCompiler, RoutineCompiler

        options["pipeline_class"] = KernelCompiler if for_python else RoutineCompiler
    return options | {"error_model": "numpy"}


def _refusing(function: Callable[..., Any]) -> Any:
    """Replace a function that cannot be compiled by one that raises, since lanes exist only in machine code.

    The error waits for a call, so that importing still works.
    """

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
    settings = [getattr(numba.config, name, None) for name in _SETTINGS_THAT_CHANGE_CODE]
    variant = (QUICK, WIDTH, settings)
    dispatcher._cache = KernelFiles(function, variant, getattr(dispatcher, "_cache", None))
    return dispatcher


def routine(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """Compile a function that only kernels call."""
    if _DISABLED:
        return _refusing(function)
    dispatcher: Any = njit(forceinline=forceinline, **_options(for_python=False))(function)
    call_template = getattr(dispatcher, "get_call_template", None)
    if call_template is None:
        return dispatcher

    def without_literals(argument_types: Any, *rest: Any) -> Any:
        """Forget the values of constants, or numba would compile the function anew for each."""
        return call_template(tuple(map(types.unliteral, argument_types)), *rest)

    dispatcher.get_call_template = without_literals
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a routine into each of its callers, so that it costs no call."""
    return routine(function, forceinline=True)


def by_type(declaration: Callable[..., Any]) -> Any:
    """Declare a routine that is chosen, while compiling, by the NamedTuple class of its first argument.

    `@declared.register(SomeTuple)`, above `@routine` or `@inlined`, supplies the one for that class.
    A kernel that calls it is compiled and kept separately for each class, when it first meets that class.
    """
    routines: dict[type, Any] = {}

    def register(owner: type) -> Callable[[Any], Any]:
        # numba tells NamedTuples apart by their bare names, and would run one's code on the other.
        for other in routines:
            if other.__name__ == owner.__name__ and other.__module__ != owner.__module__:
                raise TypeError(
                    f"{declaration.__name__} already serves another class named {owner.__name__}."
                )

        def add(chosen: Any) -> Any:
            routines[owner] = chosen
            return chosen

        return add

    options: Any = _options(for_python=False) | {"forceinline": True}

    @overload(declaration, jit_options=options)
    def choose(*arguments):  # type: ignore[no-untyped-def]  # numba compares this signature with forward's
        chosen = routines.get(getattr(arguments[0], "instance_class", object))
        if chosen is None:
            return None  # numba then reports a typing error

        def forward(*arguments):  # type: ignore[no-untyped-def]
            return chosen(*arguments)

        # Symbols are named after the function, and two declarations must not share one.
        forward.__module__ = declaration.__module__
        forward.__qualname__ = declaration.__qualname__
        return forward

    vars(declaration)["register"] = register
    return declaration
