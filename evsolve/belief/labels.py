"""Class labels and numeric arguments, as users give them."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.text import list_item
from evsolve.errors import InputError

Labels = NDArray[Any]


def as_labels(classes: Iterable[Any]) -> Labels:
    """A 1-D array of distinct labels, each of the type it came with."""
    if isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a sequence of labels, not {classes!r}.")
    values = [
        label.item() if isinstance(label, np.str_ | np.number | np.bool_) else label for label in classes
    ]
    try:
        distinct = len(set(values))
    except TypeError:
        raise InputError("Class labels must be hashable values such as text or numbers.") from None
    if not values or distinct < len(values):
        raise InputError("classes must hold at least one label, and no label twice.")
    # NumPy would turn [1, "a"] into text and tuples into a second axis.
    if {type(label) for label in values} in ({str}, {int}, {float}, {bool}):
        return np.array(values)
    return np.fromiter(values, dtype=object, count=len(values))


def positions_of(classes: Labels, labels: Iterable[Any]) -> Ints:
    """Where each label stands among the classes."""
    known = {label: position for position, label in enumerate(classes)}
    try:
        return np.array([known[label] for label in labels], dtype=np.int64)
    except (KeyError, TypeError):
        unknown = next(label for label in labels if label not in list(known))
        raise InputError(f"{unknown!r} is not one of the classes {classes.tolist()}.") from None


def positions_among(classes: Labels, order: Labels) -> Ints:
    """As `positions_of`, for the same labels in another order."""
    if set(classes) != set(order):
        raise InputError(f"The classes must be the same, but are {order.tolist()} and {classes.tolist()}.")
    return positions_of(classes, order)


def sorting(classes: Labels) -> Ints:
    """The positions that sort the labels. Where their types are mixed, numbers come before the rest."""
    labels = classes.tolist()
    try:
        return np.array(sorted(range(len(labels)), key=labels.__getitem__))
    except TypeError:
        keys = [(0, label, "") if isinstance(label, Real) else (1, 0, str(label)) for label in labels]
        return np.array(sorted(range(len(labels)), key=keys.__getitem__))


def natural_order(classes: Labels) -> Labels | None:
    """Numbers rise by themselves. Text has no order: the alphabet's would be a guess."""
    return np.sort(classes) if all(isinstance(label, Real) for label in classes.tolist()) else None


def flags_of(classes: Labels, subset: Any) -> Bools:
    """(K,) flags of a collection of labels; a bare label stands for the set of that class."""
    bare = isinstance(subset, str | bytes) or not isinstance(subset, Iterable)
    if bare or (isinstance(subset, tuple) and subset in classes.tolist()):
        subset = [subset]
    held = np.zeros(len(classes), dtype=bool)
    held[positions_of(classes, list(subset))] = True
    return held


def set_name(labels: Labels) -> str:
    return "{" + ", ".join(map(list_item, labels)) + "}"


def finite_floats(values: ArrayLike, name: str) -> Floats:
    """A float copy of an argument that must hold finite numbers."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numeric, with rows of equal length.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, with no missing value.")
    return array
