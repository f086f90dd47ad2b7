"""A cvxpy program in the Conic Benchmark Format, version 3."""

from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from evsolve._util.arrays import Floats
from evsolve.programs.running import canon_backend

_MARK = 1e17  # no datum is so large, so rows with these constants show where cvxpy put the point
_EXPONENTIAL = np.array([2, 1, 0])  # cvxpy's cone is y exp(x / y) <= z; the format lists z, y, x


class _ConicForm(NamedTuple):
    """The constraints `matrix @ variables + constants` in a product of cones."""

    matrix: sparse.coo_array
    constants: Floats
    cones: list[tuple[str, int]]  # the format's name and the size of each, in the order of the rows


def cbf_lines(loss: cp.Expression, constraints: list[cp.Constraint], point: cp.Expression) -> Iterator[str]:
    """Yield the lines of a file that minimises `loss`. Its variables begin: `point`, the objective."""
    matrix, constants, cones = _conic_form(loss, constraints, point)
    n_rows, n_variables = matrix.shape
    yield from ("VER", "3", "")
    yield from ("OBJSENSE", "MIN", "")
    yield from ("VAR", f"{n_variables} 1", f"F {n_variables}", "")

    yield from ("CON", f"{n_rows} {len(cones)}")
    for name, size in cones:
        yield f"{name} {size}"
    yield from ("", "OBJACOORD", "1", f"{point.size} 1.0", "")

    yield from ("ACOORD", str(matrix.nnz))
    yield from map("{} {} {!r}".format, matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist())

    nonzero = np.flatnonzero(constants)
    yield from ("", "BCOORD", str(len(nonzero)))
    yield from map("{} {!r}".format, nonzero.tolist(), constants[nonzero].tolist())


def _conic_form(loss: cp.Expression, constraints: list[cp.Constraint], point: cp.Expression) -> _ConicForm:
    """Let cvxpy compile the program, and move the point and the objective to its first variables."""
    # cvxpy does not say where it puts a variable, so each leading one gets a marked row, dropped below.
    leading = cp.Variable(point.size + 1)
    objective = leading[-1]
    marks = _MARK * np.arange(1, leading.size + 1)
    stated = [leading == marks, leading[:-1] == point, loss <= objective, *constraints]
    problem = cp.Problem(cp.Minimize(objective), stated)
    data, _, _ = problem.get_problem_data(cp.SCS, ignore_dpp=True, canon_backend=canon_backend(problem))
    matrix = sparse.csr_array(data["A"])
    constants = data["b"]
    sizes = data["dims"]

    marked = np.abs(constants) >= _MARK
    marked_rows = np.flatnonzero(marked)[np.argsort(np.abs(constants[marked]))]
    _, leading_columns = matrix[marked_rows].nonzero()
    other_columns = np.setdiff1d(np.arange(matrix.shape[1]), leading_columns)
    columns = np.append(leading_columns, other_columns)

    rows = np.flatnonzero(~marked)
    if sizes.exp:
        exponential_rows = slice(-3 * sizes.exp, None)
        rows[exponential_rows] = rows[exponential_rows].reshape(-1, 3)[:, _EXPONENTIAL].ravel()
    entries = sparse.coo_array(-matrix[rows][:, columns])  # cvxpy has b - A x
    entries.eliminate_zeros()

    cones = [("L=", sizes.zero - leading.size), ("L+", sizes.nonneg)]
    cones += [("Q", size) for size in sizes.soc]
    cones += [("EXP", 3)] * sizes.exp
    return _ConicForm(entries, constants[rows], [(name, size) for name, size in cones if size > 0])
