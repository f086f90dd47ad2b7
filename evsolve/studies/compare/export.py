"""Write a model's problems for solvers in any language."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.checks import checked_count
from evsolve._util.files import atomic_path
from evsolve.errors import InputError
from evsolve.reports.page import output_folder, write_tables
from evsolve.studies.compare.instances import Posed, instances_of
from evsolve.studies.compare.problems import MAX_PROBLEMS


def export(model: Any, X: Any = None, *, out: str | os.PathLike[str], n_problems: int = 20) -> pd.DataFrame:
    """Write the fit and the problems that `compare` would pose, as CBF files and as plain arrays.

    Parameters
    ----------
    model, X : a fitted model and its rows, or a problem file alone.
    out, n_problems : the folder to write in; how many exact problems, and as many approximate ones.

    Returns
    -------
    The table `problems.csv`: each problem's name, and certified bounds on its possibility and objective.
    """
    instances, count = instances_of(model, X, []), checked_count("n_problems", n_problems, most=MAX_PROBLEMS)
    if len(instances) != 1:
        raise InputError("Export one problem file at a time.")
    folder, posed = output_folder(out), Posed.of(*next(iter(instances.values())), count)
    fit, likelihood = posed.sample.fit, posed.sample.fit.likelihood
    arrays = {"design": likelihood.design, "counts": likelihood.counts, "l1": likelihood.l1_weights[None]}
    arrays["prior"] = np.column_stack([likelihood.root, likelihood.shift])
    names, sizes = [], []
    for name, kind, number in posed.each():
        matrix, bounds = posed.constraints(kind, number)
        arrays[name] = np.column_stack([matrix, bounds])
        names.append(name)
        sizes.append(matrix.shape[1])
        if kind == "normal" or fit.family.conic:
            _write(
                folder / f"{name}.cbf",
                f"# {name}: the first {sizes[-1]} variables are the point.\n" + _cbf(posed, kind, number),
            )
    for name, array in arrays.items():
        _write(folder / f"{name}.csv", "".join(",".join(map(repr, row)) + "\n" for row in array.tolist()))

    table, least = posed.problems.assign(variables=sizes), -fit.log_likelihood
    table.insert(0, "name", names)
    offset = np.where(table["problem"] == "normal", 0.0, least)
    table["objective_lower"], table["objective_upper"] = (
        offset - np.log(table[end]) for end in ("upper", "lower")
    )
    write_tables(folder, {"problems": table})
    about = {"about": posed.model.description, "model": fit.family.name, "blocks": likelihood.blocks}
    _write(
        folder / "model.json",
        json.dumps(about | {"gaps": fit.family.n_gaps, "least_loss": least}, indent=1) + "\n",
    )
    return table


def _cbf(posed: Posed, kind: str, number: int) -> str:
    from evsolve.programs.cbf import cbf_lines
    from evsolve.programs.normal import NormalProgram
    from evsolve.programs.standalone import standalone_program

    if kind == "normal":
        root, bounds = posed.constraints(kind, number)
        normal = NormalProgram(len(root) + 1, 1)
        normal.root.value, normal.violation.value = root, -bounds[:, None]
        return (
            "\n".join(cbf_lines(normal.problem.objective.expr, normal.problem.constraints, normal.w[:, 0]))
            + "\n"
        )
    program = standalone_program(posed.sample.fit, *posed.row_constraints(kind, number))
    return "\n".join(cbf_lines(*program)) + "\n"


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
