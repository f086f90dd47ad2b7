"""The time that effects take, and how often their intervals cover beside those of the delta method.

`python -m benchmarks.effects times` prints the times, beside marginaleffects' if R has it, nnet and MASS.
`python -m benchmarks.effects coverage` prints the table of docs/effects.md.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from threadpoolctl import threadpool_limits

from benchmarks.pages import markdown
from benchmarks.plain_effects import Cumulative, Multinomial, PlainEffect
from benchmarks.timing import duration, figure, seconds
from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression

FORMULA = "y ~ arm * x0 + x1 + x2"
_R_TIMING = """
suppressMessages(library(marginaleffects))
rows <- read.csv("{path}")
rows$y <- factor(rows$y)
model <- {fit}
once <- function() system.time(avg_comparisons(model, variables = "{column}"))[["elapsed"]]
invisible(once())
cat(median(replicate({repeats}, once())))
"""
_R_FITS = {
    "logistic": "glm({}, binomial, rows)",
    "multinomial": "nnet::multinom({}, rows, Hess = TRUE, trace = FALSE)",
    "ordinal": "MASS::polr({}, rows, Hess = TRUE)",
}
# Each real table's outcome, terms and treatment.
_REAL = {
    "sex2": ("case", "age + oc + vic + vicl + vis + dia", "dia"),
    "endometrial": ("HG", "NV + PI + EH", "NV"),
}
# Each setting is the number of rows, the share treated, the intercept, and the treatment's log odds ratio.
SETTINGS = {
    "200 rows": (200, 0.5, -0.5, 1.0),
    "40 rows": (40, 0.5, -0.5, 1.0),
    "100 rows, a rare outcome": (100, 0.5, -3.0, 1.0),
    "100 rows, 8 treated, a strong effect": (100, 0.08, -0.5, 2.5),
}
_SLOPES = np.array([0.8, -0.5])
_IRLS_ROUNDS = 25  # the limit and the tolerance of R's glm
_IRLS_TOLERANCE = 1e-8


def trial(n_rows, separated=False):
    """Return a simulated trial. If `separated`, everyone in a rare subgroup x2 has the event."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(n_rows, 3)), columns=["x0", "x1", "x2"])
    frame["arm"] = np.arange(n_rows) % 2
    frame["y"] = (frame["arm"] + frame["x0"] + generator.logistic(size=n_rows) > 0.5).astype(int)
    if separated:
        frame["x2"] = (np.arange(n_rows) % 31 == 0).astype(int)
        frame["y"] |= frame["x2"]
    return frame


def graded_trial(n_rows):
    """Return a simulated trial whose outcome has three ordered classes."""
    frame = trial(n_rows)
    noise = np.random.default_rng(1).logistic(size=n_rows)
    return frame.assign(y=np.digitize(frame["arm"] + frame["x0"] + noise, [-0.3, 1.3]))


class Case(NamedTuple):
    """A table whose outcome is y, and the model and the column of 0s and 1s whose differences are timed."""

    name: str
    frame: pd.DataFrame
    model: str = "logistic"
    formula: str = FORMULA
    column: str = "arm"


def cases():
    """Yield the simulated trials, and the real tables that the folder EVSOLVE_DATA holds."""
    for n_rows in 300, 10_000, 100_000:
        yield Case(f"{n_rows:,} rows", trial(n_rows))
    for n_rows in 300, 10_000, 100_000:
        yield Case(f"{n_rows:,} rows, separated", trial(n_rows, separated=True))
    for model in "multinomial", "ordinal":
        for n_rows in 300, 10_000:
            yield Case(f"{n_rows:,} rows, 3 classes, {model}", graded_trial(n_rows), model)
    for name, (outcome, terms, column) in _REAL.items():
        path = Path(os.environ.get("EVSOLVE_DATA", ""), f"{name}.csv")
        if path.exists():
            frame = pd.read_csv(path).rename(columns={outcome: "y"})
            yield Case(f"{name}, {len(frame)} rows, separated", frame, "logistic", f"y ~ {terms}", column)


def marginaleffects_seconds(case):
    """Return the median time of `avg_comparisons`, or None without R and its packages."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trial.csv"
        case.frame.to_csv(path, index=False)
        script = _R_TIMING.format(
            path=path.as_posix(),
            fit=_R_FITS[case.model].format(case.formula),
            column=case.column,
            repeats=11 if len(case.frame) < 1000 else 3,
        )
        done = subprocess.run(
            ["Rscript", "-e", script.strip().replace("\n", "; ")], capture_output=True, text=True
        )
    return None if done.returncode else float(done.stdout)


def times():
    """Yield a row for each case: the time of its risk differences with their intervals and tests."""
    for case in cases():
        estimator = EvidentialOrdinalRegression if case.model == "ordinal" else EvidentialLogisticRegression
        model = estimator(formula=case.formula).fit(case.frame)
        call = partial(model.effects, case.column, contrast="difference")
        ours = seconds(call)
        theirs = marginaleffects_seconds(case)
        yield {
            "table": case.name,
            "evsolve": duration(ours),
            "marginaleffects": duration(theirs) if theirs else "not installed",
            "speed-up": figure(theirs / ours) if theirs else "",
            "difference from SLSQP": f"{_error(case, model, call()):.0e}",
        }


def _error(case, model, table):
    """Return the largest distance of an end from SLSQP's, which starts from the fit and from the origin."""
    frame = case.frame
    tables = [frame, *(frame.assign(**{case.column: value}) for value in (1, 0))]
    X, *at = map(model.model_.encode, tables)
    n_classes = len(model.classes_)
    plain_model = Multinomial(n_classes, X.shape[1])
    if case.model == "ordinal":
        plain_model = Cumulative(n_classes, X.shape[1], "logit")
    errors = []
    for line in table.to_dict("records"):
        plain = PlainEffect(plain_model, X, np.eye(n_classes)[frame["y"]], line["class"], *at, "difference")
        coef, loss = plain.fit()
        ends = plain.ends(loss, [coef, plain_model.origin()])
        errors.append(np.abs(np.subtract([line["lower"], line["upper"]], ends)).max())
    return max(errors)


def risk_difference(X, coef):
    """Return the mean difference that the column after the intercept makes, and its gradient."""
    treated = X.copy()
    untreated = X.copy()
    treated[:, 1] = 1
    untreated[:, 1] = 0
    with_it = expit(treated @ coef)
    without = expit(untreated @ coef)
    gradient = (with_it * (1 - with_it)) @ treated - (without * (1 - without)) @ untreated
    return (with_it - without).mean(), gradient / len(X)


def delta_interval(X, y):
    """Return the delta method's 95% interval, from a fit that stops where R's glm would."""
    coef = np.zeros(X.shape[1])
    deviance = np.inf
    for _ in range(_IRLS_ROUNDS):
        fitted = expit(X @ coef)
        covariance = np.linalg.pinv((X.T * (fitted * (1 - fitted))) @ X)
        coef = coef + covariance @ X.T @ (y - fitted)
        previous = deviance
        deviance = 2 * np.logaddexp(0, np.where(y, -1, 1) * (X @ coef)).sum()
        if abs(previous - deviance) < _IRLS_TOLERANCE * (deviance + 0.1):
            break
    estimate, gradient = risk_difference(X, coef)
    margin = ndtri(0.975) * np.sqrt(gradient @ covariance @ gradient)
    return estimate - margin, estimate + margin


def coverage(repetitions):
    """Yield a row for each setting: how often each 95% interval holds the sample's true risk difference."""
    for seed, (name, (n_rows, share, intercept, effect)) in enumerate(SETTINGS.items()):
        generator = np.random.default_rng(seed)
        coef = np.array([intercept, effect, *_SLOPES])
        arm = np.arange(n_rows) < share * n_rows
        covered = []
        widths = []
        n_separated = 0
        for _ in range(repetitions):
            X = np.column_stack([np.ones(n_rows), arm, generator.normal(size=(n_rows, len(_SLOPES)))])
            y = (generator.uniform(size=n_rows) < expit(X @ coef)).astype(int)
            model = EvidentialLogisticRegression(classes=[0, 1]).fit(X[:, 1:], y)
            ours = model.effects(0, contrast="difference")[["lower", "upper"]].to_numpy()[0]
            lower, upper = np.array([ours, delta_interval(X, y)]).T
            truth, _ = risk_difference(X, coef)
            covered.append((lower <= truth) & (truth <= upper))
            widths.append(upper - lower)
            n_separated += model.separated_
        shares = np.mean(covered, axis=0)
        mean_widths = np.mean(widths, axis=0)
        yield {
            "sample": name,
            "separated": f"{n_separated / repetitions:.0%}",
            "likelihood covers": f"{shares[0]:.3f}",
            "delta method covers": f"{shares[1]:.3f}",
            "mean widths": f"{mean_widths[0]:.2f}, {mean_widths[1]:.2f}",
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["times", "coverage"])
    parser.add_argument("--repetitions", type=int, default=500)
    options = parser.parse_args()
    with threadpool_limits(1):
        rows = times() if options.part == "times" else coverage(options.repetitions)
        print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
