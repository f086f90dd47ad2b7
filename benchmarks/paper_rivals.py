"""The paper's data against rivals: the kernel study, and tables of paired differences."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.pages import markdown
from evsolve._util.arrays import Floats
from evsolve.studies.accuracy.curves import RIVAL, Interval
from evsolve.studies.accuracy.results import Study
from evsolve.studies.accuracy.run import study
from evsolve.studies.accuracy.variants import TUNED
from evsolve.tables.dataset import Dataset

KERNEL = "rbf"
PROCESS = "Gaussian process"
KERNEL_REPETITIONS = 30
KERNEL_TEST_ROWS = 100

Case = tuple[str, Study, int]  # a name, the study and one of its training sizes
Method = tuple[str, str]  # a rule or a rival, and its mode
Comparisons = dict[str, tuple[Method, Method]]  # by column: ours, and the method that is taken from it


def gaussian_process(n_features: int) -> Any:
    """Return scikit-learn's classifier, which tunes its kernel by the marginal likelihood."""
    # From a length of 1, many columns make the kernel vanish, and the search would not move.
    curved = 1.0 * RBF(np.sqrt(n_features))
    # Our models have intercepts. Without this one, the process does far worse on some of the data.
    intercept = ConstantKernel()
    return make_pipeline(StandardScaler(), GaussianProcessClassifier(curved + intercept))


def kernel_study(dataset: Dataset, **options: Any) -> Study:
    """Run the tuned linear model, the RBF model and a Gaussian process, each on all the columns."""
    process = gaussian_process(dataset.features.shape[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # separable samples send the scale to its bound
        return study(
            dataset,
            components=None,
            l2="auto",
            soft_targets=False,
            variants={KERNEL: {"kernel": KERNEL}},
            rivals={"laplace": None, PROCESS: process},
            test_rows=KERNEL_TEST_ROWS,
            **options,
        )


def cell(differences: Floats) -> str:
    """Format a mean difference in percent, with its half-width; bold if the interval excludes zero."""
    gap = Interval.of(100 * differences)
    mean = f"**{gap.mean:+z.2f}**" if gap.sign else f"{gap.mean:+z.2f}"
    return f"{mean} ± {gap.upper - gap.mean:.2f}"


def rival_parts(cases: list[Case], kernel_cases: list[Case]) -> dict[str, str]:
    """Return the page's tables against rivals, by the name of their place."""
    _, first, _ = cases[0]
    ranking = [rule for mode, rule in first.methods if mode == RIVAL]
    choosing = [rule for mode, rule in first.set_methods if mode == RIVAL]

    def against(rivals: list[str], rule: str, mode: str) -> Comparisons:
        return {rival: ((rule, mode), (rival, RIVAL)) for rival in rivals}

    def around_kernel(rule: str) -> Comparisons:
        return {
            "kernel less process": ((rule, KERNEL), (PROCESS, RIVAL)),
            "kernel less linear": ((rule, KERNEL), (rule, "exact")),
            "linear less process": ((rule, "exact"), (PROCESS, RIVAL)),
            "linear less its Laplace": ((rule, "exact"), ("laplace", RIVAL)),
        }

    tuned_areas = against(ranking, "pessimistic", TUNED)
    tuned_areas["the paper's model"] = (("pessimistic", TUNED), ("pessimistic", "exact"))
    tuned_areas["its own plug-in"] = (("pessimistic", TUNED), ("plug-in", TUNED))
    kernel_areas = around_kernel("pessimistic")
    kernel_areas["kernel less its plug-in"] = (("pessimistic", KERNEL), ("plug-in", KERNEL))
    kernel_sets = around_kernel("pignistic")
    kernel_sets["kernel's plug-in less process"] = (("plug-in", KERNEL), (PROCESS, RIVAL))
    return {
        "rivals": _table(cases, against(ranking, "pessimistic", "exact"), _area),
        "tuned": _table(cases, tuned_areas, _area),
        "sets": _table(cases, against(choosing, "pignistic", TUNED), _u80),
        "set-counts": _set_counts(cases, choosing),
        "kernel": _table(kernel_cases, kernel_areas, _area),
        "kernel-sets": _table(kernel_cases, kernel_sets, _u80),
    }


def _area(result: Study, size: int, method: Method) -> Floats:
    return result.area_samples(size, *method)


def _u80(result: Study, size: int, method: Method) -> Any:
    return result.set_samples(size, *method).u80


def _table(cases: list[Case], comparisons: Comparisons, measure: Callable[..., Floats]) -> str:
    """Tabulate the differences in each case, and count the wins."""
    columns = {"data": [name for name, _, _ in cases] + ["wins / ties / losses"]}
    for heading, (ours, theirs) in comparisons.items():
        differences = [
            measure(result, size, ours) - measure(result, size, theirs) for _, result, size in cases
        ]
        winning_sign = -1 if measure is _area else 1
        signs = [Interval.of(difference).sign for difference in differences]
        counts = [signs.count(sign) for sign in (winning_sign, 0, -winning_sign)]
        columns[heading] = [*map(cell, differences), " / ".join(map(str, counts))]
    return markdown(pd.DataFrame(columns))


def _set_counts(cases: list[Case], rivals: list[str]) -> str:
    """Count the wins, ties and losses of every way to choose sets, under each score."""
    differences = pd.concat(
        result.rival_differences[result.rival_differences["training_size"] == size]
        for _, result, size in cases
    )
    differences = differences[differences["measure"].isin(["u65", "u80"]) & (differences["mode"] != "normal")]
    records = []
    for (mode, rule, score), rows in differences.groupby(["mode", "rule", "measure"], sort=False):
        record = {"model": TUNED if mode == TUNED else "paper's", "sets by": rule, "score": score}
        for rival in rivals:
            verdicts = rows.loc[rows["rival"] == rival, "verdict"].tolist()
            record[rival] = " / ".join(str(verdicts.count(word)) for word in ("better", "undecided", "worse"))
        records.append(record)
    return markdown(pd.DataFrame(records))
