"""Turn the target of `fit` into observations, each with a row of X, a class and a weight."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.wording import message, option
from evsolve.belief.labels import Labels
from evsolve.errors import InputError
from evsolve.tables import inputs
from evsolve.tables.labels import encode_labels
from evsolve.tables.trials import outcome_counts


class Labelled(NamedTuple):
    """Observations of positive weight. A row with trials gives one for each outcome."""

    source: Ints  # the row of X from which each observation comes
    codes: Ints  # the position of its class among `classes`
    weights: Floats
    classes: Labels
    declared: bool  # whether the user gave the order of the classes, by a list or by the target's type

    def with_positive_weight(self) -> "Labelled":
        """Return the observations without those of weight zero."""
        if self.weights.all():
            return self
        kept = self.weights > 0
        return self._replace(source=self.source[kept], codes=self.codes[kept], weights=self.weights[kept])


def labelled(
    n_rows: int,
    y: Any,
    weights: Floats,
    trials: Any,
    classes: Any,
    max_total: float = inputs.MAX_TOTAL_WEIGHT,
) -> Labelled:
    """Return the observations of positive weight. A class that has none is absent, unless it is declared.

    The weights times the trials may sum to at most `max_total`.
    """
    if trials is not None:
        return _from_trials(n_rows, y, weights, trials, classes, max_total)

    labels, codes = encode_labels(y, classes)
    _check_length(n_rows, len(codes))
    declared = classes is not None
    observations = Labelled(np.arange(n_rows), codes, weights, labels, declared).with_positive_weight()
    if declared:
        return observations

    if len(observations.codes) < n_rows:  # a class may have lost all its rows
        labels, codes = encode_labels(labels[observations.codes])
        observations = observations._replace(classes=labels, codes=codes)
    categories = ordered_categories(y)
    if categories is None:
        return observations
    order = np.argsort(categories.get_indexer(labels))
    new_codes = np.argsort(order)
    return observations._replace(classes=labels[order], codes=new_codes[codes], declared=True)


def _from_trials(
    n_rows: int, successes: Any, weights: Floats, trials: Any, classes: Any, max_total: float
) -> Labelled:
    """Return two observations for each row, its failures and its successes, weighted by their counts."""
    counts = outcome_counts(successes, trials)
    outcomes = [0, 1] if classes is None else classes
    labels, _ = encode_labels(outcomes, outcomes)
    _check_length(n_rows, len(counts))
    if len(labels) != 2:
        template = "With {} there are two classes: failure, then success."
        raise InputError(message(template, option("trials", ...)))
    weighted_counts = counts * weights[:, None]
    observations = Labelled(
        source=np.arange(n_rows).repeat(2),
        codes=np.tile([0, 1], n_rows),
        weights=inputs.checked_weights(weighted_counts.ravel(), 2 * n_rows, max_total),
        classes=labels,
        declared=classes is not None,
    )
    return observations.with_positive_weight()


def _check_length(n_rows: int, n_targets: int) -> None:
    if n_targets != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {n_targets}.")


def ordered_categories(y: Any) -> pd.Index | None:
    """Return the classes from lowest to highest if the target's type holds an order, or else None.

    An ordered pandas categorical does, and so do a polars `Enum` and an ordered Arrow dictionary.
    """
    if isinstance(y, np.ndarray):
        return None
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if isinstance(y, pd.DataFrame):
        y = y.iloc[:, 0]
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype) and getattr(dtype.pyarrow_dtype, "ordered", False):
        dtype = y.array.__arrow_array__().to_pandas().dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return dtype.categories
    return None
