"""The sources' published numbers beside those that evsolve computes.

The paper is Denœux (2024), "Uncertainty quantification in logistic regression using random fuzzy sets and
belief functions"; the lecture is his "Multinomial predictive belief function" (2023). Published numbers are
kept as text, so that they show their printed digits.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evsolve.belief.labels import set_name
from evsolve.belief.subsets import members
from evsolve.errors import InputError
from evsolve.inference.counts import count_intervals, from_counts
from evsolve.inference.fitted_model import FittedModel
from evsolve.tables.dataset import load_dataset

AGES = (20, 50, 70)
WINE = {"alcohol": 12.85, "malic_acid": 1.60}
POINTS_U = ((0.164, 0.536, 0.300), (0.444, 0.499, 0.057))
_PATIENTS = {"neurotic": 91, "depressed": 49, "schizophrenic": 37, "personality disorder": 43}
_RAIN = {"<0.75": 48, "0.75-1.25": 17, "1.25-1.75": 19, "1.75-2.25": 11, "2.25-2.75": 6, ">=2.75": 9}


@dataclass(frozen=True)
class Reproduction:
    """One published table beside our values.

    `rows` has a label, then pairs of columns: the published text (or "") and the computed number.
    """

    title: str
    rows: pd.DataFrame
    remark: str


def _beside(
    heading: str, labels: Iterable[object], columns: Mapping[str, tuple[str, Iterable[float]]]
) -> pd.DataFrame:
    """Lay out each column's published and computed numbers side by side.

    Published numbers are separated by spaces, with a dash for one that the source does not give.
    """
    frame = pd.DataFrame({heading: list(labels)})
    for name, (published, computed) in columns.items():
        frame[f"{name}: source"] = ["" if text == "-" else text for text in published.split()]
        frame[f"{name}: evsolve"] = list(computed)
    return frame


def wine_model() -> FittedModel:
    """Fit the paper's model of three cultivars on two features."""
    data = load_dataset("example:wine", target="cultivar", features=list(WINE))
    return FittedModel.train(data.features, data.target, tol=2e-4)


def chdage_model(path: str | os.PathLike[str]) -> FittedModel:
    """Fit the paper's model of coronary heart disease by age, from the CHDAGE table at `path`."""
    data = load_dataset(os.fspath(path), target="chd", features=["age"])
    if len(data.target) != 100 or len(data.classes) != 2:
        raise InputError(f"{os.fspath(path)!r} is not CHDAGE, which has 100 rows and two classes.")
    return FittedModel.train(data.features, data.target)


def table_1(model: FittedModel) -> Reproduction:
    """Reproduce the masses of disease and its absence at three ages."""
    rows = pd.DataFrame({"age": AGES})
    exact = model.in_mode("exact").beliefs(rows).mass[:, 1:].ravel()
    normal = model.in_mode("normal").beliefs(rows).mass[:, 1:].ravel()
    labels = [f"age {age}, m({name})" for age in AGES for name in ("{0}", "{1}", "{0, 1}")]
    columns = {
        "exact": ("0.904 0.0201 0.0764 0.363 0.481 0.155 0.0393 0.841 0.120", exact),
        "normal": ("0.898 0.0209 0.0814 0.366 0.480 0.155 0.0405 0.835 0.125", normal),
    }
    return Reproduction(
        "Table 1 of the paper: coronary heart disease by age",
        _beside("mass", labels, columns),
        "Class 0 is the absence of disease, and class 1 its presence.",
    )


def example_6(model: FittedModel) -> Reproduction:
    """Reproduce the possibility of each cultivar at two draws of u."""
    exact = model.in_mode("exact").class_possibility(WINE, POINTS_U).ravel()
    normal = model.in_mode("normal").class_possibility(WINE, POINTS_U).ravel()
    labels = [f"u = {u}, class {k}" for u in POINTS_U for k in model.classes]
    columns = {
        "exact": ("1 0.929 0.245 5.48e-05 0.0313 1", exact),
        "normal": ("1 0.928 0.264 5.35e-05 0.0188 1", normal),
    }
    return Reproduction(
        "Example 6 of the paper: the wine with alcohol 12.85 and malic acid 1.60",
        _beside("possibility", labels, columns),
        "The paper gives this wine in standard units, which changes no result. It prints u rounded to three "
        "digits; we start from the printed u, and so differ slightly.",
    )


def table_2(model: FittedModel) -> Reproduction:
    """Reproduce the mass, belief and plausibility of every set of cultivars for one wine."""
    row = pd.DataFrame([WINE])
    exact = model.in_mode("exact").beliefs(row)[0]
    normal = model.in_mode("normal").beliefs(row)[0]
    names = [set_name(model.classes[held]) for held in members(3)[1:]]
    labels = [f"{quantity}({name})" for quantity in ("m", "Bel", "Pl") for name in names]
    published = {
        "exact": "0.142 0.464 0.102 0.133 0.0244 0.0895 0.0449 0.142 0.464 0.708 0.133 0.2993 0.6865 1"
        + " -" * 7,
        "normal": "0.144 0.460 0.102 0.134 0.0249 0.0883 0.0462 0.144 0.460 0.707 0.134 0.3033 0.6826 1 "
        "0.317 0.697 0.866 0.293 0.5398 0.8557 1",
    }
    columns = {}
    for mode, belief in {"exact": exact, "normal": normal}.items():
        tables = (belief.mass, belief.belief_table(), belief.plausibility_table())
        columns[mode] = (published[mode], np.concatenate([table[1:] for table in tables]))
    return Reproduction(
        "Table 2 of the paper: the prediction for the same wine",
        _beside("quantity", labels, columns),
        "The paper's 5,000 random draws leave noise of about 0.007; our standard errors are at most "
        f"{max(exact.stderr.max(), exact.belief_stderr.max()):.4f}. Its exact plausibilities are "
        "not transcribed here; each is 1 - Bel of the other classes.",
    )


def _intervals(title: str, counts: dict[str, int], lower: str, upper: str) -> Reproduction:
    """Reproduce a table of simultaneous confidence intervals for class proportions."""
    intervals = count_intervals(list(counts.values()))
    labels = [f"{k + 1}: {name} ({count})" for k, (name, count) in enumerate(counts.items())]
    columns = {"lower": (lower, intervals.lower), "upper": (upper, intervals.upper)}
    return Reproduction(title, _beside("class (count)", labels, columns), "Goodman's intervals at 95%.")


def psychiatric() -> list[Reproduction]:
    """Reproduce the lecture's example with unordered classes."""
    counts = list(_PATIENTS.values())
    sets = [1, 2, 3, 4, 5, 6, 13, 14, 15]  # those that the lecture shows, by their places in binary order
    belief = from_counts(counts, classes=[1, 2, 3, 4])
    columns = {
        "lower P": (
            "0.33 0.16 0.50 0.11 0.45 0.28 0.70 0.50 1",
            count_intervals(counts).lower_probability()[sets],
        ),
        "Bel": ("0.33 0.14 0.50 0.097 0.45 0.28 0.66 0.48 1", belief.belief_table()[sets]),
        "m": ("0.33 0.14 0.021 0.097 0.020 0.036 0.038 0.019 0", belief.mass[sets]),
    }
    return [
        _intervals(
            "The lecture's psychiatric patients", _PATIENTS, "0.33 0.16 0.11 0.14", "0.50 0.30 0.24 0.27"
        ),
        Reproduction(
            "The lecture's belief function for the patients",
            _beside("set", [set_name(belief.classes[held]) for held in members(4)[sets]], columns),
            "The linear program has many optima, whose beliefs all sum to "
            f"{belief.belief_table().sum():.5f}. "
            "The lecture shows one of them. evsolve returns the one nearest to the lower probability, which "
            "depends on neither the solver nor the order of the classes.",
        ),
    ]


def rain() -> list[Reproduction]:
    """Reproduce the lecture's example with ordered classes."""
    belief = from_counts(list(_RAIN.values()), ordered=True, classes=range(1, 7))
    runs = [(k, k) for k in range(1, 7)] + [(1, 4), (1, 5), (2, 5), (2, 6)]
    labels = [f"m({first})" if first == last else f"m({first} to {last})" for first, last in runs]
    # In binary order, the set of the classes `first` to `last` has exactly those bits on.
    masses = [belief.mass[2**last - 2 ** (first - 1)] for first, last in runs]
    published = "0.32 0.085 0.098 0.047 0.020 0.035 0.13 0.11 0.012 0.14 0.055 0.317"
    return [
        _intervals(
            "The lecture's January rain in Arizona, in inches",
            _RAIN,
            "0.32 0.085 0.098 0.047 0.020 0.035",
            "0.56 0.27 0.29 0.20 0.14 0.18",
        ),
        Reproduction(
            "The lecture's belief function for the rain",
            _beside(
                "quantity",
                [*labels, "Bel(at least 2.25)", "Pl(at least 2.25)"],
                {"value": (published, [*masses, *map(float, belief.at_least(5))])},
            ),
            "The lecture's plausibility is a sum of rounded masses.",
        ),
    ]


def comparisons(wine: FittedModel, chdage: FittedModel | None) -> list[Reproduction]:
    """Return every reproduction. Table 1 is left out without the CHDAGE model."""
    found = []
    if chdage is not None:
        found.append(table_1(chdage))
    return [*found, example_6(wine), table_2(wine), *psychiatric(), *rain()]
