"""Rows of wide tables under l1, through the public interface alone."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import RBFSampler

from benchmarks.timing import duration, once, with_error
from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression

_NEW_ROWS = 3
_INFORMATIVE = 10  # columns


class Lasso(NamedTuple):
    name: str
    features: np.ndarray  # the training rows, then those to predict
    codes: np.ndarray
    options: dict[str, Any]
    estimator: type = EvidentialLogisticRegression


def drawn(n_rows, n_columns, n_classes, **options):
    """Return standard normal columns, of which only a few bear on the class."""
    random = np.random.default_rng(0)
    features = random.normal(size=(n_rows + _NEW_ROWS, n_columns))
    logits = features[:, :_INFORMATIVE] @ random.normal(size=(_INFORMATIVE, n_classes))
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return Lasso("drawn", features, codes, options)


def ordered(n_rows, n_columns, n_classes, **options):
    """Return such columns with equally frequent ordered classes."""
    random = np.random.default_rng(0)
    features = random.normal(size=(n_rows + _NEW_ROWS, n_columns))
    scores = features[:, :_INFORMATIVE].sum(axis=1) + random.logistic(size=len(features))
    codes = scores.argsort().argsort() * n_classes // len(scores)
    return Lasso("drawn, ordinal", features, codes, options, EvidentialOrdinalRegression)


def digits(n_rows, n_columns, n_classes, **options):
    """Return images of the first digits, as random Fourier features."""
    pixels, codes = load_digits(n_class=n_classes, return_X_y=True)
    rows = slice(n_rows + _NEW_ROWS)
    features = RBFSampler(gamma=0.05, n_components=n_columns, random_state=0).fit_transform(pixels[rows] / 16)
    return Lasso("digits as Fourier features", features, codes[rows], options)


def documents(n_rows, n_words, **options):
    """Return the TF-IDF of documents whose words follow Zipf's law, with other rates in each class."""
    random = np.random.default_rng(0)
    codes = np.arange(n_rows + _NEW_ROWS) % 2
    rates = 10 * np.exp(random.normal(0, 0.5, (2, n_words))) / np.arange(1, n_words + 1)
    features = TfidfTransformer().fit_transform(random.poisson(rates[codes])).toarray()
    return Lasso("drawn documents", features, codes, options)


def lasso_cases():
    for l1 in 30, 3, 0.1, 0.001:
        yield drawn(80, 600, 2, l1=l1)
    yield drawn(80, 600, 2, l1=3, l2=1)
    yield drawn(80, 600, 2, l1=3)._replace(name="drawn, probit", estimator=EvidentialProbitRegression)
    yield ordered(80, 400, 4, l1=3)
    yield documents(200, 800, l1=0.3)
    yield drawn(80, 200, 3, l1=3)
    yield digits(200, 300, 5, l1=0.1)
    for l1 in 30, 10, 1:
        yield drawn(1000, 300, 2, l1=l1)


def lasso_row(case):
    """Time the fit, the first row, which prepares what all rows share, and then each further row."""
    training = slice(-_NEW_ROWS)
    model = case.estimator(**case.options)
    fit, _ = once(lambda: model.fit(case.features[training], case.codes[training]))
    rows = case.features[-_NEW_ROWS:]
    first, _ = once(lambda: model.predict_belief(rows[:1]))
    taken, belief = once(lambda: model.predict_belief(rows[1:]))
    n_rows, n_columns = case.features[training].shape
    options = [f"`{name}={value}`" for name, value in case.options.items()]
    return {
        "case": ", ".join([f"{case.name} ({n_rows:,} × {n_columns:,}, {len(model.classes_)})", *options]),
        "slopes that are not zero": np.count_nonzero(model.coef_),
        "fit": duration(fit),
        "the first row": duration(first),
        "each further row": with_error(taken / len(rows[1:]), np.max(belief.summary_stderr[:2])),
    }


def lasso_rows():
    small = drawn(20, 70, 2, l1=1)
    probit = small._replace(estimator=EvidentialProbitRegression)
    for case in small, probit, ordered(20, 70, 4, l1=1), drawn(20, 30, 3, l1=1):
        lasso_row(case)  # loads the kernels
    yield from map(lasso_row, lasso_cases())
