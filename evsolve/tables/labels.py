"""Turn any class labels into the codes 0 to K - 1."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evsolve._util.arrays import Bools, Ints
from evsolve._util.messages import listing, name_rows, quote
from evsolve._util.wording import option
from evsolve.errors import InputError, LimitError

MAX_CLASSES = 64
_HEAD = 4096  # rows in which an identifier or a measurement shows itself, before all are hashed


def encode_labels(y: Any, classes: Any = None, name: str | None = None) -> tuple[NDArray[Any], Ints]:
    """Return the classes and each row's position among them.

    The classes are sorted as in scikit-learn, unless `classes` declares them: then they keep that
    order, and need not all occur. `name` is the target column's name for messages.
    """
    name = getattr(y, "name", None) if name is None else name
    target = "The target" if name is None else f"The target column {quote(name)}"
    labels = y.reset_index(drop=True) if isinstance(y, pd.Series) else _vector(y, target)

    def rows(mask: Bools) -> str:
        return name_rows((y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(mask)))[mask])

    if len(labels) > _HEAD:
        _factorize(labels[:_HEAD], target)
    codes, distinct = _factorize(labels, target)
    if not len(codes):
        raise InputError(f"{target} has no rows.")
    if codes.min() < 0:
        raise InputError(f"{target} is missing (NaN) in {rows(codes < 0)}: fill it in or drop those rows.")
    frame = _sorted_classes(distinct, target) if classes is None else checked_classes(classes)
    positions = {label: at for at, label in enumerate(frame.tolist())}
    recode = np.array([positions.get(label, -1) for label in distinct.tolist()], dtype=np.int64)
    if recode.min() < 0:
        stray = int(recode.argmin())
        raise InputError(
            f"{target} has {quote(distinct[stray])} in {rows(codes == stray)}, "
            f"which is not among the declared classes {listing(frame, MAX_CLASSES)}."
        )
    return frame, recode[codes]


def _vector(values: Any, subject: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        # NumPy would turn a NaN or a number among strings into text.
        objects = np.asarray(values, dtype=object)
        if pd.api.types.infer_dtype(objects.ravel(), skipna=False) != "string":
            array = objects
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{subject} should be a 1d array of labels, but has the shape {array.shape}.")
    return array


def _factorize(labels: Any, target: str) -> tuple[Ints, NDArray[Any]]:
    if (
        isinstance(labels, np.ndarray)
        and labels.dtype == np.int64
        and labels.size
        and labels.view(np.uint64).max() < MAX_CLASSES
    ):
        present = np.bincount(labels) > 0  # hashing would be a tenth of a small fit
        return (present.cumsum() - 1)[labels], present.nonzero()[0]
    try:
        codes, found = pd.factorize(labels)
    except TypeError:
        raise InputError(f"{target} holds lists or other values that cannot be labels.") from None
    distinct = np.asarray(found)
    if distinct.dtype == object and not any(isinstance(label, str | tuple) for label in distinct[:_HEAD]):
        distinct = np.array(distinct.tolist())  # numbers kept as objects get their own dtype
    if len(distinct) > MAX_CLASSES:
        hint = " (Unknown label type: continuous)" if _continuous(distinct) else ""
        raise LimitError(
            f"{target} has at least {len(distinct):,} distinct values and the limit is {MAX_CLASSES} "
            f"classes{hint}: choose a column of classes, not an identifier or a measurement"
            f"{_trials(distinct)}."
        )
    return codes, distinct


def _trials(distinct: NDArray[Any]) -> str:
    proportions = distinct.dtype.kind == "f" and distinct.min() >= 0 and distinct.max() <= 1
    return f"; for proportions, give the numbers of trials with {option('trials', ...)}" * bool(proportions)


def _continuous(distinct: NDArray[Any]) -> bool:
    kind = distinct.dtype.kind
    return kind == "c" or (kind == "f" and bool((distinct != np.round(distinct)).any()))


def _sorted_classes(distinct: NDArray[Any], target: str) -> NDArray[Any]:
    if distinct.dtype.kind == "f" and np.isinf(distinct).any():
        raise InputError(f"{target} contains infinity (inf), which is not a class.")
    if _continuous(distinct):
        raise InputError(
            f"{target} holds measurements such as {listing(distinct, 3)} (Unknown label type: continuous): "
            f"choose a column of classes, or declare these values as the classes{_trials(distinct)}."
        )
    if len(distinct) == 1:
        raise InputError(
            f"{target} has only one class, {quote(distinct[0])}: "
            "add rows of another class, or declare all the classes."
        )
    try:
        return np.sort(distinct)
    except TypeError:
        raise InputError(
            f"{target} mixes labels of different types ({listing(distinct)}): make them all text."
        ) from None


def checked_classes(classes: Any) -> NDArray[Any]:
    """The declared classes as an array: at least two, all distinct, in the order given."""
    frame = _vector(classes, "`classes`").copy()
    if len(frame) > MAX_CLASSES:
        raise LimitError(f"{len(frame):,} classes are declared and the limit is {MAX_CLASSES}.")
    if len(frame) < 2:
        raise InputError("More than one class must be declared.")
    if pd.isna(frame).any() or len(set(frame.tolist())) < len(frame):
        raise InputError(f"The declared classes ({listing(frame)}) must be distinct, with none missing.")
    return frame
