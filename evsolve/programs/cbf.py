"""A cvxpy program in the Conic Benchmark Format, version 3."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

_MARK = 1e17  # no datum is so large, so rows with these constants show where cvxpy put the point
_EXPONENTIAL = np.array([2, 1, 0])  # cvxpy's cone is y exp(x / y) <= z; the format lists z, y, x


def cbf_lines(loss: cp.Expression, constraints: list[cp.Constraint], point: cp.Expression) -> Iterator[str]:
    """Minimise `loss`. The file's first variables are `point`, and the next is the objective."""
    head = cp.Variable(point.size + 1)
    marks = _MARK * np.arange(1, head.size + 1)
    stated = [head == marks, head[:-1] == point, loss <= head[-1], *constraints]
    data = cp.Problem(cp.Minimize(head[-1]), stated).get_problem_data(cp.SCS, ignore_dpp=True)[0]
    matrix, constants, cones = sparse.csr_array(data["A"]), data["b"], data["dims"]

    marked = np.abs(constants) >= _MARK
    first = matrix[np.flatnonzero(marked)[np.argsort(np.abs(constants[marked]))]].nonzero()[1]
    columns = np.append(first, np.setdiff1d(np.arange(matrix.shape[1]), first))
    rows = np.flatnonzero(~marked)
    if cones.exp:
        rows[-3 * cones.exp :] = rows[-3 * cones.exp :].reshape(-1, 3)[:, _EXPONENTIAL].ravel()
    entries, constants = sparse.coo_array(-matrix[rows][:, columns]), constants[rows]  # cvxpy has b - A x
    entries.eliminate_zeros()
    listed = [("L=", cones.zero - head.size), ("L+", cones.nonneg), *(("Q", size) for size in cones.soc)]
    listed = [cone for cone in listed if cone[1]] + [("EXP", 3)] * cones.exp

    yield from ("VER", "3", "", "OBJSENSE", "MIN", "", "VAR", f"{len(columns)} 1", f"F {len(columns)}", "")
    yield from ("CON", f"{len(rows)} {len(listed)}", *(f"{name} {size}" for name, size in listed), "")
    yield from ("OBJACOORD", "1", f"{point.size} 1.0", "", "ACOORD", str(entries.nnz))
    yield from map("{} {} {!r}".format, entries.row.tolist(), entries.col.tolist(), entries.data.tolist())
    nonzero = np.flatnonzero(constants)
    yield from ("", "BCOORD", str(len(nonzero)))
    yield from map("{} {!r}".format, nonzero.tolist(), constants[nonzero].tolist())
