"""Kernels call LAPACK with the integers that SciPy declares, whether of 32 or of 64 bits."""

import numpy as np
import pytest
import scipy

from evsolve import EvsolveError
from evsolve._simd import lapack
from tests._simd.test_compiling import python

# It puts a routine with integers of the given width in the place of SciPy's, and then factorises a matrix.
STAND_IN = """
import ctypes, os
import numpy as np
from scipy.linalg import cython_lapack

name = os.environ["INTEGER"]
pointer = ctypes.POINTER({"int": ctypes.c_int32, "int64_t": ctypes.c_int64}[name])
calls = []

@ctypes.CFUNCTYPE(None, ctypes.c_char_p, pointer, ctypes.POINTER(ctypes.c_double), pointer, pointer)
def dpotrf(triangle, size, entries, length, status):
    calls.append((triangle[:1], size[0], length[0]))
    if calls[-1] == (b"L", 401, 416):
        block = np.ctypeslib.as_array(entries, (416, 416))[:401, :401]
        status[0] = 0 if block[0, 0] > 0 else 1
        block[:] = np.sqrt(np.abs(block))

signature = f"void (char *, {name} *, double *, {name} *, {name} *)".encode()
capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
capsule = capsule(("PyCapsule_New", ctypes.pythonapi))
cython_lapack.__pyx_capi__["dpotrf"] = capsule(ctypes.cast(dpotrf, ctypes.c_void_p), signature, None)

from evsolve._simd.cholesky import factorise, lapack_arguments
from evsolve._simd.jit import kernel
from typing import NamedTuple

class Work(NamedTuple):
    matrix: np.ndarray
    arguments: np.ndarray

@kernel
def factorised(work):
    return factorise(work.matrix, 401, 1e-9, work.arguments)

matrix = 4 * np.eye(416)
assert factorised(Work(matrix, lapack_arguments())) and matrix[400, 400] == 0.5
assert not factorised(Work(-np.eye(416), lapack_arguments()))
assert calls == [(b"L", 401, 416)] * 2, calls
print("loaded" if factorised.stats.cache_hits else "compiled")
"""


@pytest.mark.quick
def test_the_installed_scipy_declares_a_known_integer():
    assert lapack.declared_signature().startswith("void (char *, ")
    assert lapack.INTEGER in (np.int32, np.int64)


@pytest.mark.parametrize(("name", "expected"), [("int", np.int32), ("int64_t", np.int64)])
def test_the_width_is_read_from_the_signature(name, expected):
    assert lapack.integer_type(f"void (char *, {name} *, d *, {name} *, {name} *)") == expected


@pytest.mark.parametrize(("wide", "expected"), [(False, np.int32), (True, np.int64)])
def test_an_alias_has_the_width_of_the_build(wide, expected, monkeypatch):
    settings = {"Build Dependencies": {"blas": {"cython blas ilp64": wide}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: settings)
    assert (
        lapack.integer_type("void (char *, __pyx_t_5scipy_6linalg_13cython_lapack_blas_int *, d *)")
        == expected
    )


def test_an_unknown_integer_is_refused():
    with pytest.raises(EvsolveError, match="'short'"):
        lapack.integer_type("void (char *, short *, d *, short *, short *)")


@pytest.mark.slow
def test_each_width_works_and_keeps_its_own_kernel(tmp_path):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    outcomes = []
    for name in "int", "int64_t", "int64_t":
        run = python("import stand_in", tmp_path, INTEGER=name, NUMBA_CACHE_DIR=str(tmp_path / "kernels"))
        assert run.returncode == 0, run.stderr
        outcomes.append(run.stdout.strip())
    assert outcomes == ["compiled", "compiled", "loaded"]
