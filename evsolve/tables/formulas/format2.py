"""Functions that occur only in models from files of format 2, where they differ from R's.

Each gives plain numbers, so that such a model keeps the columns with which it was saved.
"""

from functools import partial
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.tables.formulas import bases
from evsolve.tables.formulas.functions import BASES, COMPARISONS, Function, elementwise
from evsolve.tables.formulas.values import MAX_COLUMNS, Learnt, column, numbers

PREFIX = "format2."
TESTS = {**COMPARISONS, "&": np.logical_and, "|": np.logical_or}


def _transform(learnt: Learnt, /, name: str, x: Any, keywords: list[str], *values: Any) -> Floats:
    """Call one of formulaic's transforms unchanged. The last of `values` belong to `keywords`."""
    n_positional = len(values) - len(keywords)
    named = dict(zip(keywords, values[n_positional:], strict=True))
    positional = values[:n_positional]
    # The degree and df, which set the number of columns, are the first and the third setting.
    sizes = [*positional[0:1], *positional[2:3], named.get("df"), named.get("degree")]
    if name not in BASES or any(np.max(size) > MAX_COLUMNS for size in sizes if size is not None):
        raise ValueError(f"it must be a basis of at most {MAX_COLUMNS} columns")
    if not np.isfinite(column(x)).all():
        return column(x)  # the caller names the rows
    if name == "bs":
        named.setdefault("extrapolation", "extend")
    basis = bases.transform(name, learnt, column(x), *positional, **named)
    spans_constant = named.get("include_intercept") or (name in ("cr", "cc") and not named.get("constraints"))
    if spans_constant:
        return basis[:, 1:]
    return basis


PLAIN: dict[str, Function] = {
    PREFIX + "numbers": numbers,
    **{PREFIX + test.__name__: partial(elementwise, test) for test in TESTS.values()},
}
LEARNING: dict[str, Function] = {PREFIX + "transform": _transform}
