"""Measure how often intervals hold the truth, for docs/method.md and docs/calibration.md.

python -m benchmarks.levels
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import evsolve
from benchmarks import cases
from benchmarks.pages import DOCS, markdown, write_page
from evsolve.inference.profiles.cut import Cut

SIZES = (15, 30, 100)
SAMPLES = 4000
SIMULATIONS = 999
TRUTH = np.array([-0.5, 1.0, 0.5])  # the intercept and two slopes, of which the first is tested


def probability_coverage():
    tables = []
    for name, case in ("two classes", cases.generated(300, 2, 2)), ("wine2", cases.instance("wine2")):
        found = evsolve.coverage(case.fit(), training_sizes=[30, 100, 1000], repetitions=500, n_jobs=-1)
        tables.append(found.readable().assign(truth=name).set_index("truth").reset_index())
    return (
        pd.concat(tables).drop(columns="separated").sort_values(["truth", "interval", "rows"], kind="stable")
    )


def one_sample(n_rows, seed):
    """Return whether each 95% interval holds the true slope, and whether the sample is separated."""
    random = np.random.default_rng([n_rows, seed])
    X = random.normal(size=(n_rows, 2))
    y = random.logistic(size=n_rows) < TRUTH[0] + X @ TRUTH[1:]
    model = evsolve.EvidentialLogisticRegression(classes=[False, True], random_state=seed).fit(X, y)
    calibrated = model.coefficient_possibility("x0", TRUTH[1], calibrated=True, simulations=SIMULATIONS)
    profile = model.coefficient_possibility("x0", TRUTH[1])
    wald = np.nan
    if model.model_.fit.regular:
        wald = model.coefficient_possibility("x0", TRUTH[1], mode="normal") >= Cut.of().possibility
    return calibrated >= 0.05, profile >= Cut.of().possibility, wald, model.separated_


def coefficient_levels():
    records = []
    for n_rows in SIZES:
        found = np.array(Parallel(-1)(delayed(one_sample)(n_rows, seed) for seed in range(SAMPLES)), float)
        records.append([n_rows, *(f"{share:.3f}" for share in np.nanmean(found, axis=0))])
    return pd.DataFrame(records, columns=["rows", "calibrated", "profile", "Wald", "share separated"])


if __name__ == "__main__":
    write_page(DOCS / "calibration.md", {"levels": markdown(coefficient_levels())})
    write_page(DOCS / "method.md", {"coverage": markdown(probability_coverage())})
