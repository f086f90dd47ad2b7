"""Time everything and rewrite the tables of docs/performance.md: python -m benchmarks [PART ...]."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import (
    cases,
    categories,
    commands,
    counts,
    effects,
    fitting,
    hard,
    jumps,
    kernels,
    lasso,
    models,
    scaling,
    shortcuts,
    solves,
    summaries,
    wide,
)
from benchmarks.pages import DOCS, markdown, write_page
from benchmarks.timing import duration, figure
from evsolve.errors import InputError
from evsolve.studies.compare.run import processor_name

PACKAGES = ("numpy", "scipy", "numba", "cvxpy", "ecos", "osqp", "scikit-learn", "statsmodels")


def instances(names):
    for name in names:
        try:
            yield cases.instance(name)
        except InputError as error:
            print(f"Skipping {name}: {error}", file=sys.stderr)


def solver_tables():
    generated = (cases.generated(*shape) for shape in cases.SHAPES)
    for case in (*instances(cases.DESIGN), *generated):
        trial = solves.Trial(case)
        yield "exact", solves.exact_problems(trial)
        yield "normal", solves.normal_problems(trial)
        yield "rows", solves.whole_rows(trial)
        yield "limit", solves.machine_limit(trial)
    for case in instances(cases.SEPARATED):
        yield "rows", solves.whole_rows(solves.Trial(case))


def hard_tables():
    cases.generated(6, 3, 3).fit(l1=1.0).predict_belief(np.zeros((1, 3)))  # loads the kernels
    wide.load_kernels()
    yield from (("hard", hard.hard_row(case)) for case in hard.hard_cases())
    yield from (("long", hard.long_table(classes)) for classes in (2, 3, 6))


def one_table(name, rows):
    """Return a part that fills one table with what the function `rows` yields."""
    return lambda: ((name, row) for row in rows())


def summary_tables():
    for cells in summaries.rows():
        yield "summaries", dict(zip(summaries.HEADER, cells, strict=True))


def model_tables():
    yield from (
        ("peers", row) for row in (*models.survey_against_peers(), *models.refits_against_statsmodels())
    )
    yield from (("models", row) for n_rows in (100, 1500) for row in models.rows_by_model(n_rows))


def fit_tables():
    for shape in fitting.SHAPES:
        yield "fit", fitting.fit_against_peers(cases.generated(*shape))


def scaling_tables():
    for case, count in (
        (cases.instance("wine2"), 3000),
        (cases.instance("simul4"), 1000),
        (cases.generated(300, 8, 2), 20_000),
    ):
        yield "jobs", scaling.two_jobs(case, count)
    yield from (("cores", row) for row in commands.gains_from_cores())
    yield from (("tenfold", row) for row in scaling.tenfold())


def command_tables():
    yield from (("start", row) for row in commands.start_up())
    yield from (("commands", row) for row in commands.other_commands())
    yield from (("own rows", row) for row in commands.own_rows())
    for case in cases.generated(50, 2, 3), cases.instance("wine2"), cases.instance("simul4"):
        yield "programs", commands.program_overhead(case)
    for name in "wine2", "simul4", "simulated":
        yield "first", commands.first_calls(name)


def count_tables():
    for row in counts.time_against_plain().itertuples():
        cells = {
            "total": f"{row.n:,}",
            "evsolve": duration(row.evsolve_s),
            "plain LP and QP": duration(row.plain_s),
            "largest difference": f"{row.mass_gap:.0e}",
            "speed-up": figure(row.speed_up),
        }
        yield "counts", cells


PARTS = {
    "solvers": solver_tables,
    "hard": hard_tables,
    "wide": one_table("wide", wide.wide_rows),
    "lasso": one_table("lasso", lasso.lasso_rows),
    "categories": one_table("categories", categories.level_rows),
    "jumps": one_table("jumps", jumps.jumps),
    "kernels": one_table("kernels", kernels.kernel_fits),
    "effects": one_table("effects", effects.times),
    "summaries": summary_tables,
    "models": model_tables,
    "fit": fit_tables,
    "scaling": scaling_tables,
    "commands": command_tables,
    "counts": count_tables,
    "shortcuts": one_table("shortcuts", shortcuts.gains),
}


def machine():
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"{processor_name()}, {os.cpu_count()} cores; BLAS kernels: {', '.join(sorted(kernels))}. "
        f"Python {platform.python_version()}, {packages}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    chosen = parser.parse_args().parts or list(PARTS)
    if set(chosen) - set(PARTS):
        parser.error(f"choose parts from {', '.join(PARTS)}")
    for part in chosen:
        tables = {}
        with threadpool_limits(1):
            for name, row in PARTS[part]():
                print(name, *row.values(), sep=" | ", file=sys.stderr)
                tables.setdefault(name, []).append(row)
        blocks = {name: markdown(pd.DataFrame(rows)) for name, rows in tables.items()}
        blocks["machine"] = machine()
        write_page(DOCS / "performance.md", blocks)


main()
