"""The target as observations: each one's source row, class and weight."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.wording import option
from evsolve.belief.labels import Labels
from evsolve.errors import InputError
from evsolve.tables import inputs
from evsolve.tables.labels import encode_labels
from evsolve.tables.trials import outcome_counts


class Labelled(NamedTuple):
    source: Ints
    codes: Ints
    weights: Floats
    classes: Labels
    declared: bool


def labelled(n_rows: int, y: Any, weights: Floats, trials: Any, classes: Any) -> Labelled:
    """The observations of positive weight. A class that has none is absent, unless it is declared."""
    source, declared = np.arange(n_rows), classes is not None
    if trials is None:
        labels, codes = encode_labels(y, classes)
        length = len(codes)
    else:
        counts = outcome_counts(y, trials)
        outcomes = [0, 1] if classes is None else classes
        labels, length = encode_labels(outcomes, outcomes)[0], len(counts)
    if length != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {length}.")
    if trials is not None:
        if len(labels) != 2:
            raise InputError(f"With {option('trials', ...)} there are two classes: failure, then success.")
        source, codes = source.repeat(2), np.tile([0, 1], n_rows)
        weights = inputs.checked_weights((counts * weights[:, None]).ravel(), 2 * n_rows)
    if not weights.all():
        source, codes, weights = source[weights > 0], codes[weights > 0], weights[weights > 0]
        if not declared and trials is None:
            labels, codes = encode_labels(labels[codes])
    categories = ordered_categories(y)
    if not declared and trials is None and categories is not None:
        order = np.argsort(categories.get_indexer(labels))
        return Labelled(source, np.argsort(order)[codes], weights, labels[order], declared=True)
    return Labelled(source, codes, weights, labels, declared)


def ordered_categories(y: Any) -> pd.Index | None:
    """The classes from lowest to highest, if the target's type holds an order.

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
