"""The command line, and the rest of what users call."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import cases, yardsticks
from benchmarks.timing import duration, figure, seconds
from evsolve._simd import machine_code
from evsolve.solvers.external.conic import solver_options

WINE = "example:wine --target cultivar --features alcohol,malic_acid"
LARGE_SHAPE = (100_000, 10, 3)  # rows, features, classes
# They run in this order, in one folder. Each with a TABLE runs on Wine, and then on the large table.
COMMANDS = (
    "--help",
    "counts 91 49 37 43",
    "reproduce",
    "predict example:wine --target cultivar",
    "counts SOURCE --column TARGET",
    "fit TABLE --out saved.evsolve",
    "predict saved.evsolve --at ROWS",
    "predict TABLE --at ROWS --l1 1",
    "predict TABLE --at ROWS --mode normal --solver osqp",
    "predict TABLE --at ROWS --interval",
    "predict TABLE --at ROWS --model ordinal --interval",
    "predict TABLE --at ROWS --kernel rbf",
    "summary TABLE",
    "summary TABLE --calibrated",
    "effects TABLE --along COLUMN",
    "plot overview TABLE --out plot.png",
    "plot effects TABLE --along COLUMN --out plot.png",
    "plot forest TABLE --out plot.png",
    "coverage TABLE",
    "validate TABLE",
    "study TABLE",
    "export TABLE --problems 2 --out problems",
    "compare TABLE",
)
_WORDS_FOR_WINE = {
    "TABLE": WINE,
    "SOURCE": "example:wine",
    "ROWS": "example:wine",
    "TARGET": "cultivar",
    "COLUMN": "alcohol",
}
_WORDS_FOR_LARGE = {
    "TABLE": "large.csv --target y",
    "SOURCE": "large.csv",
    "ROWS": "rows.csv",
    "TARGET": "y",
    "COLUMN": "x0",
}
_SHARED_OUT = (
    "predict drawn.csv --target y --out out.csv",
    "study example:wine --target cultivar --repetitions 250",
    f"coverage {WINE} --repetitions 3000",
)
_SHARED_SHAPE = (3000, 10, 4)
_LARGE_ROWS = 20  # to predict; `own_rows` predicts them all
_PATIENCE = 15  # seconds for one command on the large table
_REFUSED = 2  # the exit status of a mistake, or of input past a limit


def _run(arguments, folder, patience=None, **environment):
    """Return the seconds that Python takes with these arguments. Raise if it fails or takes too long."""
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=folder,
        env=os.environ | environment,
        start_new_session=True,
    ) as process:
        try:
            process.wait(patience)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)  # its workers too
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start


def _once(arguments, **environment):
    """Return the seconds that Python takes with these arguments, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        return _run(arguments, folder, **environment)


def _evsolve(command, **environment):
    return _once(["-m", "evsolve", *command.split()], **environment)


def _write_table(path, X, y):
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)


def _kernel_files():
    return {path for folder in machine_code.folders() for path in folder.glob("*.kernel")}


def _cell(command, folder, patience=None):
    """Time one run of a command that compiles nothing, or say why it gave no result."""
    kernels = _kernel_files()
    try:
        cell = duration(_run(["-m", "evsolve", *command.split()], folder, patience))
    except subprocess.TimeoutExpired:
        cell = f"over {patience} s"
    except subprocess.CalledProcessError as error:
        if error.returncode != _REFUSED or patience is None:
            raise
        cell = "refused"
    if _kernel_files() != kernels:
        return _cell(command, folder, patience)
    return cell


def _spelled(command, words):
    return " ".join(words.get(word, word) for word in command.split())


def start_up():
    imports = seconds(lambda: _once(["-c", "import cvxpy, pandas, sklearn"]), budget=4)
    later = seconds(lambda: _evsolve(f"predict {WINE}"), budget=6)
    with tempfile.TemporaryDirectory() as empty:
        first = _evsolve(f"predict {WINE}", NUMBA_CACHE_DIR=empty)
    runs = {"import cvxpy, pandas and scikit-learn": imports, "the README's Wine command": later}
    for run, taken in (runs | {"its first run, compiling": first}).items():
        yield {"run": run, "time": duration(taken), "ratio": figure(taken / imports)}


def gains_from_cores():
    """Time commands that predict or repeat, on one core and on all that they take by default."""
    for command in _SHARED_OUT:
        with tempfile.TemporaryDirectory() as folder:
            X, y, _ = cases.drawn(*_SHARED_SHAPE)
            _write_table(f"{folder}/drawn.csv", X, y)
            arguments = ["-m", "evsolve", *command.split()]
            _run(arguments, folder)  # compiles whatever is missing
            alone = _run([*arguments, "--n-jobs", "1"], folder)
            by_default = _run(arguments, folder)
        yield {
            "command": f"`evsolve {command}`",
            "`--n-jobs 1`": duration(alone),
            "by default": duration(by_default),
            "speed-up": figure(alone / by_default),
        }


def own_rows():
    """Time `evsolve predict` on every row of its training table."""
    for classes in 2, 3:
        taken = []
        for rows in 10_000, 100_000:
            with tempfile.TemporaryDirectory() as folder:
                X, y, _ = cases.drawn(rows, 10, classes)
                path = f"{folder}/t.csv"
                _write_table(path, X, y)
                taken.append(_once(["-m", "evsolve", "predict", path, "--target", "y", "--out", "out.csv"]))
        yield {
            "classes": classes,
            "10,000 rows": duration(taken[0]),
            "100,000 rows": duration(taken[1]),
            "ratio": figure(taken[1] / taken[0]),
        }


def other_commands():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        X, y, new_rows = cases.drawn(*LARGE_SHAPE)
        _write_table(f"{large}/large.csv", X, y)
        pd.DataFrame(new_rows[:_LARGE_ROWS]).add_prefix("x").to_csv(f"{large}/rows.csv", index=False)
        for command in COMMANDS:
            on_wine = _spelled(command, _WORDS_FOR_WINE)
            on_large = _spelled(command, _WORDS_FOR_LARGE)
            row = {"command": f"`evsolve {command}`", "small": _cell(on_wine, small), "large": ""}
            if on_large != on_wine:
                row["large"] = _cell(on_large, large, _PATIENCE)
            yield row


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
