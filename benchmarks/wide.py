"""Rows of wide tables and of weak ridges, through the public interface alone."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import RBFSampler

from benchmarks.timing import duration, once, with_error
from evsolve import EvidentialLogisticRegression


class Wide(NamedTuple):
    name: str
    features: np.ndarray  # the training rows, then those to predict
    codes: np.ndarray
    n_training: int
    options: dict[str, Any]


def drawn(n_rows, n_columns, n_classes, n_new, **options):
    """Return standard normal columns, with logits whose standard deviation is 1."""
    random = np.random.default_rng(0)
    features = random.normal(size=(n_rows + n_new, n_columns))
    logits = features @ random.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return Wide("drawn", features, codes, n_rows, options)


def digits(n_rows, n_classes, n_new, n_fourier=None, **options):
    """Return images of the first digits, as pixels or as random Fourier features."""
    pixels, codes = load_digits(n_class=n_classes, return_X_y=True)
    features = pixels[: n_rows + n_new] / 16
    if n_fourier is None:
        varying = np.ptp(features[:n_rows], axis=0) > 0
        return Wide("digits", features[:, varying], codes, n_rows, options)
    features = RBFSampler(gamma=0.05, n_components=n_fourier, random_state=0).fit_transform(features)
    return Wide("digits as Fourier features", features, codes, n_rows, options)


def wide_cases():
    yield drawn(48, 384, 8, 4, l2=0.05)
    yield digits(100, 2, 8, n_fourier=2048, l2=0.1)
    yield digits(35, 7, 4, l2=1.0, standardize=True)
    yield digits(35, 7, 4, l2=0.1, standardize=True)
    yield digits(35, 7, 4, l2=0.001, standardize=True)
    yield drawn(2000, 1200, 2, 8, l2=0.1)
    yield drawn(2000, 500, 4, 4, l2=1.0)
    yield drawn(2000, 200, 16, 2, l2=1.0)
    yield digits(600, 5, 4, n_fourier=300, l2=0.03)
    yield digits(1000, 10, 2, n_fourier=512, l2=0.03)


def wide_row(case):
    """Time the fit, the first row, which prepares what all rows share, and then each further row."""
    training = slice(case.n_training)
    model = EvidentialLogisticRegression(**case.options)
    fit, _ = once(lambda: model.fit(case.features[training], case.codes[training]))
    first_row, *rows = case.features[case.n_training :]
    first, _ = once(lambda: model.predict_belief([first_row]))
    taken, belief = once(lambda: model.predict_belief(np.array(rows)))
    shape = f"{case.n_training:,} × {case.features.shape[1]:,}, {len(model.classes_)}"
    options = [f"`{name}={value}`" for name, value in case.options.items()]
    return {
        "case": ", ".join([f"{case.name} ({shape})", *options]),
        "fit": duration(fit),
        "the first row": duration(first),
        "each further row": with_error(taken / len(rows), np.max(belief.summary_stderr[:2])),
    }


def load_kernels():
    """Run small cases that take the paths of the large ones, so that no time includes compiling."""
    for case in (
        drawn(40, 10, 2, 2, l2=1.0),
        drawn(300, 150, 4, 2, l2=1e-3),
        drawn(8, 3, 3, 2),
        drawn(200, 125, 16, 2, l2=1.0),
        drawn(30, 30, 3, 2, l1=1.0),
    ):
        wide_row(case)


def wide_rows():
    load_kernels()
    yield from map(wide_row, wide_cases())
