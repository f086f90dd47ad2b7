"""SciPy's LAPACK routine for Cholesky factors, and the width of the integers that it takes."""

import ctypes
from typing import Any

import numpy as np
import scipy
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address
from scipy.linalg import cython_lapack

from evsolve.errors import EvsolveError

_C_INTEGERS = {"int": np.intc, "int32_t": np.int32, "int64_t": np.int64, "npy_int64": np.int64}


def declared_signature() -> str:
    """Return the C signature of `dpotrf`, which Cython gives as the name of the routine's capsule."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    name: bytes = name_of(vars(cython_lapack)["__pyx_capi__"]["dpotrf"])
    return name.decode()


def integer_type(signature: str) -> np.dtype[Any]:
    """Return the type of the integers in a signature such as `void (char *, int *, ...)`."""
    name = signature.split(",")[1].strip(" *")
    if name.endswith("blas_int"):  # SciPy's own alias, whose width its build settings give
        settings = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
        name = "int64_t" if settings["cython blas ilp64"] else "int"
    if name not in _C_INTEGERS:
        raise EvsolveError(
            f"This SciPy's LAPACK takes integers of the unknown type {name!r}; upgrade evsolve."
        )
    return np.dtype(_C_INTEGERS[name])


INTEGER = integer_type(declared_signature())

# A named symbol, unlike an address, lets the compiled kernel be kept on disk. The pointers have no type, so
# the width enters a kernel only as the type of an array passed to it, and each width has its own kept code.
binding.add_symbol("evsolve_dpotrf", get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))
dpotrf: Any = types.ExternalFunction("evsolve_dpotrf", types.void(*[types.voidptr] * 5))
