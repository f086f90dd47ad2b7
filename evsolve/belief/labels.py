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
    """Return the classes as a 1-D array of distinct labels, each of the type it came with."""
    if isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a sequence of labels, not {classes!r}.")
    values = [
        label.item() if isinstance(label, np.str_ | np.number | np.bool_) else label for label in classes
    ]
    try:
        n_distinct = len(set(values))
    except TypeError:
        raise InputError("Class labels must be hashable values such as text or numbers.") from None
    if not values or n_distinct < len(values):
        raise InputError("classes must hold at least one label, and no label twice.")

    types = {type(label) for label in values}
    if len(types) == 1 and types <= {str, int, float, bool}:
        return np.array(values)
    # `np.array` would turn [1, "a"] into text and tuples into a second axis.
    return np.fromiter(values, dtype=object, count=len(values))


def positions_of(classes: Labels, labels: Iterable[Any]) -> Ints:
    """Return the position of each label among the classes. An unknown label is an error."""
    known = {label: position for position, label in enumerate(classes)}
    try:
        return np.array([known[label] for label in labels], dtype=np.int64)
    except (KeyError, TypeError):
        unknown = next(label for label in labels if label not in list(known))
        raise InputError(f"{unknown!r} is not one of the classes {classes.tolist()}.") from None


def positions_among(classes: Labels, order: Labels) -> Ints:
    """Return the position among `classes` of each label of `order`, which must hold the same labels."""
    if set(classes) != set(order):
        raise InputError(f"The classes must be the same, but are {order.tolist()} and {classes.tolist()}.")
    return positions_of(classes, order)


def sorting(classes: Labels) -> Ints:
    """Return the positions that sort the labels. Where their types are mixed, numbers come first."""
    labels = classes.tolist()
    positions = range(len(labels))
    try:
        return np.array(sorted(positions, key=lambda position: labels[position]))
    except TypeError:
        return np.array(sorted(positions, key=lambda position: _numbers_then_text(labels[position])))


def _numbers_then_text(label: Any) -> tuple[int, Any]:
    """Return a key by which labels of any types can be compared."""
    if isinstance(label, Real):
        return 0, label
    return 1, str(label)


def natural_order(classes: Labels) -> Labels | None:
    """Return numeric labels from lowest to highest, or None for text: the alphabet's order is a guess."""
    if all(isinstance(label, Real) for label in classes.tolist()):
        return np.sort(classes)
    return None


def flags_of(classes: Labels, subset: Any) -> Bools:
    """Flag the classes that are in a collection of labels. A bare label means the set of that class."""
    bare = isinstance(subset, str | bytes) or not isinstance(subset, Iterable)
    if bare or (isinstance(subset, tuple) and subset in classes.tolist()):
        subset = [subset]
    held = np.zeros(len(classes), dtype=bool)
    held[positions_of(classes, list(subset))] = True
    return held


def set_name(labels: Labels) -> str:
    """Return the name of a set of classes, as in "{a, b}"."""
    return "{" + ", ".join(map(list_item, labels)) + "}"


def finite_floats(values: ArrayLike, name: str) -> Floats:
    """Return a float copy of the argument called `name`, which must hold finite numbers."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numeric, with rows of equal length.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, with no missing value.")
    return array
