"""The built-in examples and the generators of simulated data. The target is always the last column."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import listing, quote
from evsolve.errors import InputError, LimitError
from evsolve.tables.labels import MAX_CLASSES

PREFIX = "example:"
MAX_SIMULATED_CELLS = 250_000_000


def load_example(name: str) -> pd.DataFrame:
    """Return the table called `example:NAME`."""
    if name not in EXAMPLES:
        raise InputError(f"There is no example {quote(name)}; the examples are {listing(EXAMPLES)}.")
    return EXAMPLES[name]()


def simulate(rows: int, features: int, classes: int, seed: int = 0) -> pd.DataFrame:
    """Draw equally frequent, overlapping Gaussian classes: columns x1, x2, ... and y = 1, ..., `classes`.

    The class means lie about 1.4 standard deviations apart whatever the number of features, so the
    classes are separable only where rows are few.
    """
    if features < 1 or not 2 <= classes <= min(rows, MAX_CLASSES) or seed < 0:
        raise InputError(
            f"A simulation needs a feature, 2 to {MAX_CLASSES} classes, a row for each and a seed >= 0."
        )
    if rows * features > MAX_SIMULATED_CELLS:
        raise LimitError(f"A simulation is limited to {MAX_SIMULATED_CELLS:,} values: ask for fewer rows.")
    random = np.random.default_rng(seed)
    means = random.standard_normal((classes, features)) / np.sqrt(features)
    codes = random.permutation(rows) % classes
    return _gaussian_classes(random, codes, means, variances=np.ones(classes))


def simul2(rows: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Draw the two-class data of Denœux (2024), Section 5.1."""
    random = np.random.default_rng(seed)
    means = np.array([np.zeros(10), np.ones(10)])
    codes = random.integers(2, size=rows)
    return _gaussian_classes(random, codes, means, variances=np.array([1.0, 3.0]))


def simul4(rows: int = 300, seed: int = 0) -> pd.DataFrame:
    """Draw the four-class data of Denœux (2024), Section 5.1."""
    random = np.random.default_rng(seed)
    means = np.tile([[0.0, 0.0], [0.5, 0.5], [0.0, 0.5], [0.5, 0.0]], 10)
    codes = random.integers(4, size=rows)
    return _gaussian_classes(random, codes, means, variances=np.array([0.5, 1.0, 2.0, 3.0]))


def _gaussian_classes(
    random: np.random.Generator, codes: Ints, means: Floats, variances: Floats
) -> pd.DataFrame:
    """Draw a row for each class code, from a spherical Gaussian with that class's mean and variance."""
    n_features = means.shape[1]
    values = random.standard_normal((len(codes), n_features))
    values *= np.sqrt(variances)[codes, None]
    values += means[codes]
    names = [f"x{j + 1}" for j in range(n_features)]
    return pd.DataFrame(values, columns=names).assign(y=codes + 1)


def _wine() -> pd.DataFrame:
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    features = wine.data.rename(columns={"od280/od315_of_diluted_wines": "od280_od315"})
    return features.astype({"magnesium": "int64", "proline": "int64"}).assign(cultivar=wine.target + 1)


def _iris() -> pd.DataFrame:
    from sklearn.datasets import load_iris

    iris = load_iris()
    names = [name.removesuffix(" (cm)").replace(" ", "_") for name in iris.feature_names]
    return pd.DataFrame(iris.data, columns=names).assign(species=iris.target_names[iris.target])


EXAMPLES: dict[str, Callable[[], pd.DataFrame]] = {
    "wine": _wine,
    "iris": _iris,
    "simul2": simul2,
    "simul4": simul4,
}
