"""Counts and their labels, from a sequence, a mapping or a pandas Series."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief.labels import Labels, as_labels, finite_floats, natural_order, positions_of
from evsolve.errors import InputError, LimitError

MAX_CLASSES = 1000
MAX_TOTAL = 10**15  # floats hold every whole number up to here


def read_counts(counts: Any, classes: Iterable[Any] | None, ordered: bool) -> tuple[Labels, Floats]:
    """The classes and their counts. Labelled counts are matched to `classes`, absent ones counting 0."""
    labelled = hasattr(counts, "items")
    values = _checked_values([value for _, value in counts.items()] if labelled else counts)
    if labelled:
        named = as_labels(counts.keys())
        if classes is None:
            classes = _rising_order(counts, named) if ordered else named
        labels = as_labels(classes)
        values = np.bincount(positions_of(labels, named.tolist()), values, len(labels)).astype(float)
    else:
        labels = as_labels(range(len(values)) if classes is None else classes)
        if len(labels) != len(values):
            raise InputError(f"There are {len(values)} counts but {len(labels)} classes.")
    if len(labels) < 2:
        raise InputError("At least two classes are needed; give a count of 0 for a class that was not seen.")
    if len(labels) > MAX_CLASSES:
        raise LimitError(f"There are {len(labels):,} classes, past the limit of {MAX_CLASSES:,}; merge some.")
    return labels, values


def _checked_values(counts: Any) -> Floats:
    values = finite_floats(counts, "counts")
    if values.ndim != 1:
        raise InputError(f"counts must hold one number for each class, but has shape {values.shape}.")
    if (values < 0).any():
        raise InputError(f"Counts cannot be negative, but one is {values.min():g}.")
    for fraction in values[values != np.floor(values)]:
        raise InputError(f"Counts must be whole numbers, not proportions or weights, but one is {fraction}.")
    if not values.any():
        raise InputError("The counts are all zero; at least one observation is needed.")
    if values.max() > MAX_TOTAL or values.sum() > MAX_TOTAL:
        raise LimitError(f"The counts add up to more than the limit of {MAX_TOTAL:.0e}.")
    return values


def declared_order(counts: Any, named: Labels) -> Labels | None:
    """The labels' own order where they have one, since `value_counts` and `Counter` do not keep it."""
    keys = counts.keys() if hasattr(counts, "items") else None
    if keys is not None and getattr(keys, "ordered", False):
        return as_labels(label for label in keys.categories if label in set(named))
    return natural_order(named)


def _rising_order(counts: Any, named: Labels) -> Iterable[Any]:
    if getattr(counts.keys(), "ordered", False):
        return counts.keys().categories
    if (order := natural_order(named)) is None:
        raise InputError(
            "The classes are text, which has no order; list them from lowest to highest with classes=."
        )
    return order
