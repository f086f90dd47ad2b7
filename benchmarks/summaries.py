"""The time of a summary with hundreds of coefficients, and how exactly its intervals end at the cut.

Run it with `python -m benchmarks.summaries`. It uses only the public interface, as earlier releases have it.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression

HEADER = ["case", "coefficients", "seconds", "error in the possibility at an end"]
_CHECKED = 5  # coefficients, whose ends are solved again one at a time
_LEAST_SECONDS = 0.5  # a quicker summary is repeated, and its best time counts


def _multinomial(n_rows: int, n_columns: int, n_classes: int, **options: Any) -> Any:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    logits = X @ random.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return EvidentialLogisticRegression(**options).fit(X, y)


def _ordinal(n_rows: int, n_columns: int) -> Any:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    score = X @ random.normal(size=n_columns) / np.sqrt(n_columns)
    y = np.digitize(score + random.logistic(size=n_rows), [-1.5, -0.5, 0.5, 1.5])
    return EvidentialOrdinalRegression().fit(X, y)


def _category(n_rows: int, n_levels: int) -> Any:
    """Return a fit in which some levels have rows of only one class."""
    random = np.random.default_rng(0)
    x = random.normal(size=n_rows)
    levels = random.integers(n_levels, size=n_rows)
    effects = np.append(0.0, random.normal(size=n_levels - 1))
    y = x + effects[levels] + random.logistic(size=n_rows) > 0
    return EvidentialLogisticRegression().fit(pd.DataFrame({"x": x, "level": pd.Categorical(levels)}), y)


def _models() -> Iterator[tuple[str, Any]]:
    yield "60 × 2, two classes", _multinomial(60, 2, 2)
    yield "2,000 × 50, 10 classes", _multinomial(2000, 50, 10)
    yield "2,000 × 200, two classes", _multinomial(2000, 200, 2)
    yield "2,000 × 200, 5 ordered classes", _ordinal(2000, 200)
    yield "2,000 rows, 150 levels, separated", _category(2000, 150)
    yield "300 × 200, two classes, `l2=1`", _multinomial(300, 200, 2, l2=1.0)
    pixels, digits = load_digits(return_X_y=True)
    model = EvidentialLogisticRegression(l2=1.0).fit(pixels[:600, 16:48] / 16, digits[:600])
    yield "digits, 600 × 32, `l2=1`", model


def _error(model: Any, summary: Any) -> float:
    """Return the largest distance from the cut of the possibility at some intervals' finite ends."""
    table = summary.coefficients
    errors = [0.0]
    for row in table.sample(min(_CHECKED, len(table)), random_state=0).to_dict("records"):
        for end in row["lower"], row["upper"]:
            if np.isfinite(end):
                possibility = model.coefficient_possibility((row["class"], row["term"]), end)
                errors.append(abs(float(possibility) - summary.possibility))
    return max(errors)


def rows() -> Iterator[list[str]]:
    """Yield a row of the table for each case."""
    for name, model in _models():
        seconds: list[float] = []
        while sum(seconds) < _LEAST_SECONDS:
            start = time.process_time()
            summary = model.summary()
            seconds.append(time.process_time() - start)
        yield [name, str(len(summary.coefficients)), f"{min(seconds):.3g}", f"{_error(model, summary):.0e}"]


if __name__ == "__main__":
    print(" | ".join(HEADER))
    for row in rows():
        print(" | ".join(row), flush=True)
