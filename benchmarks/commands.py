"""The command line, and the rest of what users call."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import cases, yardsticks
from benchmarks.timing import duration, figure, seconds
from evsolve.solvers.external.conic import solver_options

WINE = "example:wine --target cultivar --features alcohol,malic_acid"
COMMANDS = (
    "--help",
    "predict example:wine --target cultivar",
    f"predict {WINE} --l1 1",
    f"predict {WINE} --mode normal --solver osqp",
    f"predict {WINE} --interval",
    f"predict {WINE} --model ordinal --interval",
    f"summary {WINE}",
    f"summary {WINE} --calibrated",
    f"coverage {WINE}",
    f"export {WINE} --out problems",
    f"validate {WINE}",
    f"compare {WINE}",
    f"study {WINE}",
    "counts 91 49 37 43",
    f"plot overview {WINE} --out wine.png",
    "reproduce",
)


def _once(arguments, **environment):
    """Return the seconds that Python takes with these arguments, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments],
            check=True,
            capture_output=True,
            cwd=folder,
            env=os.environ | environment,
        )
        return time.perf_counter() - start


def _evsolve(command, **environment):
    return _once(["-m", "evsolve", *command.split()], **environment)


def start_up():
    imports = seconds(lambda: _once(["-c", "import cvxpy, pandas, sklearn"]), budget=4)
    later = seconds(lambda: _evsolve(f"predict {WINE}"), budget=6)
    with tempfile.TemporaryDirectory() as empty:
        first = _evsolve(f"predict {WINE}", NUMBA_CACHE_DIR=empty)
    runs = {"import cvxpy, pandas and scikit-learn": imports, "the README's Wine command": later}
    for run, taken in (runs | {"its first run, compiling": first}).items():
        yield {"run": run, "time": duration(taken), "ratio": figure(taken / imports)}


def own_rows():
    """Time `evsolve predict` on every row of its training table."""
    for classes in 2, 3:
        taken = []
        for rows in 10_000, 100_000:
            with tempfile.TemporaryDirectory() as folder:
                X, y, _ = cases.drawn(rows, 10, classes)
                path = f"{folder}/t.csv"
                pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)
                taken.append(_once(["-m", "evsolve", "predict", path, "--target", "y", "--out", "out.csv"]))
        yield {
            "classes": classes,
            "10,000 rows": duration(taken[0]),
            "100,000 rows": duration(taken[1]),
            "ratio": figure(taken[1] / taken[0]),
        }


def other_commands():
    for command in COMMANDS:
        taken = min(_evsolve(command) for _ in range(2))  # the first may compile
        yield {"command": f"`evsolve {command.replace(WINE, 'WINE')}`", "time": duration(taken)}


def program_overhead(case):
    """Time the `ecos` path, its certificates included, against a bare DPP loop at the same tolerance."""
    model = case.fit(solver="ecos")
    x = case.rows(1)
    plain = yardsticks.Plain(case.features, case.codes, case.soft)
    probabilities = model.predict_proba(x)[0]
    # Draws near the fitted probabilities, so that no problem is dismissed without a solve.
    noise = np.random.default_rng(0).normal(size=(40 // case.n_classes, case.n_classes))
    u = probabilities * np.exp(0.2 * noise)
    u /= u.sum(axis=1, keepdims=True)
    problems = [(k, point) for point in u for k in range(len(point)) if k != (probabilities / point).argmax()]
    own = seconds(lambda: model.class_possibility(x, u), budget=1) / len(problems)
    options = solver_options("ECOS", model.model_.predictor.chain().solvers[0].backend.tolerances[0])
    bare = np.median([yardsticks.ecos(plain, x, problems, 0.0, np.inf, **options)[0] for _ in range(3)])
    return {
        "case": case.label,
        "bare DPP loop": duration(bare),
        '`solver="ecos"`': duration(own),
        "ratio": figure(own / bare),
    }


def first_calls(name):
    """Time what is done once for a fitted model, with the kernels already loaded."""
    case = cases.instance(name)
    row = case.rows(1)
    model = case.fit()
    lasso = case.fit(l1=1.0)
    fit = seconds(case.fit)
    later = seconds(lambda: model.predict_belief(row))
    first = seconds(lambda: case.fit().predict_belief(row)) - fit
    return {
        "case": case.label,
        "fit": duration(fit),
        "first row": duration(first),
        "the same row again": duration(later),
        "`summary()`": duration(seconds(model.summary)),
        "the row with `l1=1`": duration(seconds(lambda: lasso.predict_belief(row))),
    }
