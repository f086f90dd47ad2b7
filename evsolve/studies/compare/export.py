"""Write a model's problems for solvers in any language."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_count
from evsolve._util.files import atomic_path
from evsolve.errors import InputError
from evsolve.reports.page import output_folder, write_tables
from evsolve.studies.compare.instances import Posed, instances_of
from evsolve.studies.compare.problems import MAX_PROBLEMS


def export(model: Any, X: Any = None, *, out: str | os.PathLike[str], n_problems: int = 20) -> pd.DataFrame:
    """Write the problems that `compare` would pose, for solvers in any language.

    Each problem is written as plain arrays and, where it is conic, as a file in the Conic Benchmark
    Format (CBF). `compare(..., answers=...)` scores what another program makes of them.

    Parameters
    ----------
    model : estimator or path
        One of evsolve's estimators, fitted. Or, without `X`, a problem file.
    X : array-like or DataFrame of shape (n_rows, n_features), optional
        The rows at which the model poses its problems.
    out : path
        The folder to write in. It is created if need be.
    n_problems : int, default 20
        How many exact problems, and as many approximate ones, to write beside the fit.

    Returns
    -------
    pandas.DataFrame
        The table `problems.csv`: each problem's name, and certified bounds on its possibility and objective.

    Examples
    --------
    >>> import numpy as np
    >>> import evsolve
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(50, 1))
    >>> y = X[:, 0] + random.logistic(size=50) > 0
    >>> model = evsolve.EvidentialLogisticRegression().fit(X, y)
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     problems = evsolve.export(model, X, out=folder, n_problems=2)
    >>> problems["problem"].tolist()
    ['fit', 'exact', 'exact', 'normal', 'normal']
    """
    from evsolve.studies.compare.cbf_files import CbfFiles

    instances = instances_of(model, X, notes=[])
    count = checked_count("n_problems", n_problems, most=MAX_PROBLEMS)
    if len(instances) != 1:
        raise InputError("Export one problem file at a time.")
    folder = output_folder(out)
    fitted, rows = next(iter(instances.values()))
    posed = Posed.of(fitted, rows, count)

    _write_model(folder, posed)
    cbf_files = CbfFiles(posed)
    names = []
    n_variables = []
    presolved = []
    for name, kind, number in posed.each():
        matrix, bounds = posed.constraints(kind, number)
        names.append(name)
        n_variables.append(matrix.shape[1])
        presolved.append(posed.presolve_of_cbf(kind, number) is not None)
        _write_array(folder / f"{name}.csv", np.column_stack([matrix, bounds]))
        if kind == "normal" or posed.sample.fit.family.conic:
            heading = f"# {name}: the first {matrix.shape[1]} variables are the point.\n"
            _write(folder / f"{name}.cbf", [heading, *cbf_files.text(kind, number)])

    table = _problems_table(posed, names, n_variables).assign(presolved=presolved)
    write_tables(folder, {"problems": table})
    return table


def _write_model(folder: Path, posed: Posed) -> None:
    """Write what the fit and all the exact problems share: the likelihood and the penalties."""
    fit = posed.sample.fit
    likelihood = fit.likelihood
    _write_array(folder / "design.csv", likelihood.design)
    _write_array(folder / "counts.csv", likelihood.counts)
    _write_array(folder / "l1.csv", likelihood.l1_weights[None])
    _write_array(folder / "prior.csv", np.column_stack([likelihood.root, likelihood.shift]))
    about = {
        "about": posed.model.description,
        "model": fit.family.name,
        **likelihood.layout.description(),
        "least_loss": -fit.log_likelihood,
    }
    _write(folder / "model.json", [json.dumps(about, indent=1), "\n"])


def _problems_table(posed: Posed, names: list[str], n_variables: list[int]) -> pd.DataFrame:
    """Return the certified answers, with each problem's name and the bounds on its objective."""
    table = posed.problems.assign(variables=n_variables)
    table.insert(0, "name", names)
    # The possibility is exp(least objective - objective). An approximate problem's least objective is zero.
    least = np.where(table["problem"] == "normal", 0.0, -posed.sample.fit.log_likelihood)
    table["objective_lower"] = least - np.log(table["upper"])
    table["objective_upper"] = least - np.log(table["lower"])
    return table


def _write_array(path: Path, array: Floats) -> None:
    """Write a matrix as CSV, without a header and with every digit."""
    lines = (",".join(map(repr, row.tolist())) + "\n" for row in array)
    _write(path, lines)


def _write(path: Path, pieces: Iterable[str]) -> None:
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)
