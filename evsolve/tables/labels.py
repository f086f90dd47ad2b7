"""Turn any class labels into the codes 0 to K - 1."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evsolve._util.arrays import Bools, Ints
from evsolve._util.messages import listing, name_rows, quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError

MAX_CLASSES = 64
_HEAD = 4096  # rows in which an identifier or a measurement shows itself, before all are hashed


def encode_labels(y: Any, classes: Any = None, name: str | None = None) -> tuple[NDArray[Any], Ints]:
    """Return the classes and each row's position among them.

    The classes are sorted as in scikit-learn, unless `classes` declares them: then they keep that
    order, and need not all occur. `name` is the target column's name for messages.
    """
    if name is None:
        name = getattr(y, "name", None)
    target = "The target" if name is None else f"The target column {quote(name)}"
    labels = y.reset_index(drop=True) if isinstance(y, pd.Series) else _vector(y, target)

    if len(labels) > _HEAD:
        _factorize(labels[:_HEAD], target)  # only to refuse too many classes early
    codes, distinct = _factorize(labels, target)
    if not len(codes):
        raise InputError(f"{target} has no rows.")
    if codes.min() < 0:
        rows = _name_marked_rows(y, codes < 0)
        raise InputError(f"{target} is missing (NaN) in {rows}: fill it in or drop those rows.")

    ordered = _sorted_classes(distinct, target) if classes is None else checked_classes(classes)
    positions = {label: position for position, label in enumerate(ordered.tolist())}
    recode = np.array([positions.get(label, -1) for label in distinct.tolist()], dtype=np.int64)
    if recode.min() < 0:
        stray = int(recode.argmin())
        raise InputError(
            f"{target} has {quote(distinct[stray])} in {_name_marked_rows(y, codes == stray)}, "
            f"which is not among the declared classes {listing(ordered, MAX_CLASSES)}."
        )
    return ordered, recode[codes]


def _name_marked_rows(y: Any, marked: Bools) -> str:
    """Name rows by the target's index if it has one, and otherwise by their positions."""
    if isinstance(y, pd.Series):
        return name_rows(y.index[marked])
    return name_rows(pd.RangeIndex(len(marked))[marked])


def _vector(values: Any, subject: str) -> NDArray[Any]:
    """Return labels as an array of one dimension. `subject` is what a message calls them."""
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
    """Return each label's position among the distinct labels, or -1 if it is missing, and those labels."""
    if _are_small_integers(labels):
        present = np.bincount(labels) > 0  # hashing would be a tenth of a small fit
        positions = present.cumsum() - 1
        return positions[labels], present.nonzero()[0]
    try:
        codes, found = pd.factorize(labels)
    except TypeError:
        raise InputError(f"{target} holds lists or other values that cannot be labels.") from None
    distinct = np.asarray(found)
    if distinct.dtype == object and not any(isinstance(label, str | tuple) for label in distinct[:_HEAD]):
        distinct = np.array(distinct.tolist())  # numbers kept as objects get their own dtype
    if len(distinct) > MAX_CLASSES:
        raise _too_many_classes(distinct, target)
    return codes, distinct


def _are_small_integers(labels: Any) -> bool:
    """Return whether the labels are an array of integers from 0 to below `MAX_CLASSES`."""
    if not isinstance(labels, np.ndarray) or labels.dtype != np.int64 or not labels.size:
        return False
    # Read as unsigned, a negative number is huge, so one pass checks both ends.
    return bool(labels.view(np.uint64).max() < MAX_CLASSES)


def _too_many_classes(distinct: NDArray[Any], target: str) -> LimitError:
    hint = ""
    if _continuous(distinct):
        hint = " (Unknown label type: continuous)"  # the words that scikit-learn's checks expect
    refusal = (
        f"{target} has at least {len(distinct):,} distinct values and the limit is {MAX_CLASSES} "
        f"classes{hint}: choose a column of classes, not an identifier or a measurement"
    )
    return LimitError(message("{}{}.", refusal, _proportions_advice(distinct)))


def _proportions_advice(distinct: NDArray[Any]) -> str:
    """Return the end of a message about labels that could be proportions, and "" for other labels."""
    if distinct.dtype.kind == "f" and distinct.min() >= 0 and distinct.max() <= 1:
        return message("; for proportions, give the numbers of trials with {}", option("trials", ...))
    return ""


def _continuous(distinct: NDArray[Any]) -> bool:
    """Return whether the labels are complex or have fractions, and so look like measurements."""
    if distinct.dtype.kind == "f":
        return bool((distinct != np.round(distinct)).any())
    return distinct.dtype.kind == "c"


def _sorted_classes(distinct: NDArray[Any], target: str) -> NDArray[Any]:
    """Sort the distinct labels, and refuse those that cannot be classes without being declared."""
    if distinct.dtype.kind == "f" and np.isinf(distinct).any():
        raise InputError(f"{target} contains infinity (inf), which is not a class.")
    if _continuous(distinct):
        template = (
            "{} holds measurements such as {} (Unknown label type: continuous): "
            "choose a column of classes, or declare these values as the classes{}."
        )
        raise InputError(message(template, target, listing(distinct, 3), _proportions_advice(distinct)))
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
    """Return the declared classes as an array: at least two, all distinct, in the order given."""
    labels = _vector(classes, "`classes`").copy()
    if len(labels) > MAX_CLASSES:
        raise LimitError(f"{len(labels):,} classes are declared and the limit is {MAX_CLASSES}.")
    if len(labels) < 2:
        raise InputError("More than one class must be declared.")
    if pd.isna(labels).any() or len(set(labels.tolist())) < len(labels):
        raise InputError(f"The declared classes ({listing(labels)}) must be distinct, with none missing.")
    return labels
