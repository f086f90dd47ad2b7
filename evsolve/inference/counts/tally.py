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
    """Return the classes and their counts, from the arguments of `from_counts`."""
    if hasattr(counts, "items"):
        labels, values = _labelled_counts(counts, classes, ordered)
    else:
        labels, values = _listed_counts(counts, classes)
    if len(labels) < 2:
        raise InputError("At least two classes are needed; give a count of 0 for a class that was not seen.")
    if len(labels) > MAX_CLASSES:
        raise LimitError(f"There are {len(labels):,} classes, past the limit of {MAX_CLASSES:,}; merge some.")
    return labels, values


def _labelled_counts(counts: Any, classes: Iterable[Any] | None, ordered: bool) -> tuple[Labels, Floats]:
    """Read a mapping or a Series. Its counts are matched to `classes`, and an absent class counts 0."""
    given = _checked_values([value for _, value in counts.items()])
    named = as_labels(counts.keys())
    if classes is not None:
        labels = as_labels(classes)
    elif ordered:
        labels = as_labels(_rising_order(counts, named))
    else:
        labels = named
    values = np.zeros(len(labels))
    values[positions_of(labels, named.tolist())] = given
    return labels, values


def _listed_counts(counts: Any, classes: Iterable[Any] | None) -> tuple[Labels, Floats]:
    """Read a sequence, which `classes` names entry by entry."""
    values = _checked_values(counts)
    if classes is None:
        classes = range(len(values))
    labels = as_labels(classes)
    if len(labels) != len(values):
        raise InputError(f"There are {len(values)} counts but {len(labels)} classes.")
    return labels, values


def _checked_values(counts: Any) -> Floats:
    """Return the counts as floats. They must be whole, not negative, and not all zero."""
    values = finite_floats(counts, "counts")
    if values.ndim != 1:
        raise InputError(f"counts must hold one number for each class, but has shape {values.shape}.")
    if (values < 0).any():
        raise InputError(f"Counts cannot be negative, but one is {values.min():g}.")
    fractions = values[values != np.floor(values)]
    if len(fractions):
        raise InputError(
            f"Counts must be whole numbers, not proportions or weights, but one is {fractions[0]}."
        )
    if not values.any():
        raise InputError("The counts are all zero; at least one observation is needed.")
    if values.max() > MAX_TOTAL or values.sum() > MAX_TOTAL:
        raise LimitError(f"The counts add up to more than the limit of {MAX_TOTAL:.0e}.")
    return values


def declared_order(counts: Any, named: Labels) -> Labels | None:
    """Return the labels in their own order, if they have one: `value_counts` and `Counter` do not keep it."""
    categories = _ordered_categories(counts)
    if categories is None:
        return natural_order(named)
    present = set(named)
    return as_labels(label for label in categories if label in present)


def _rising_order(counts: Any, named: Labels) -> Iterable[Any]:
    """Return the classes from lowest to highest, with any ordered categories that have no count."""
    categories = _ordered_categories(counts)
    if categories is not None:
        return categories
    order = natural_order(named)
    if order is None:
        raise InputError(
            "The classes are text, which has no order; list them from lowest to highest with classes=."
        )
    return order


def _ordered_categories(counts: Any) -> Iterable[Any] | None:
    """Return the categories of a Series whose index is an ordered categorical, and otherwise None."""
    if hasattr(counts, "items") and getattr(counts.keys(), "ordered", False):
        return counts.keys().categories
    return None
