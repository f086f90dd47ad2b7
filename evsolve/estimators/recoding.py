"""Declared classes inside the scikit-learn tools that replace labels by codes.

`cross_val_predict` with probabilities or scores, and the voting, stacking and bagging classifiers, hand an
estimator each label's position among the sorted labels. They leave its `classes` parameter as it was.
"""

import traceback
from typing import Any

import numpy as np

from evsolve._util.messages import listing
from evsolve.belief.labels import sorting
from evsolve.errors import InputError
from evsolve.tables.labels import checked_classes


def classes_as_in(y: Any, classes: Any) -> Any:
    """Return the declared classes, spelled as the target spells them.

    Parameters
    ----------
    y : array-like
        The target. Only a NumPy array of integers can hold scikit-learn's codes.
    classes : array-like or None
        The declared classes, in their order.

    Returns
    -------
    array-like or None
        `classes`, or their codes in the same order if `y` holds codes.
    """
    if classes is None or not isinstance(y, np.ndarray) or y.dtype != np.intp or not y.size:
        return classes
    frame = checked_classes(classes)
    declared = set(frame.tolist())
    codes = set(range(len(frame)))
    if declared == codes:
        return classes

    present = set(np.unique(y).tolist())
    if not present <= codes:
        return classes
    if present <= declared and not _recoded_by_cross_val_predict():
        return classes

    # scikit-learn numbers only the labels that occur, so the last code alone shows that none was skipped.
    if max(present) != max(codes):
        raise InputError(
            f"The target holds the codes {listing(sorted(present))}, not the declared classes "
            f"{listing(frame)}. Give the labels themselves. Where scikit-learn replaces them by codes, "
            "each declared class needs training rows; cross_val_belief has no such limit."
        )
    return np.argsort(sorting(frame))


def _recoded_by_cross_val_predict() -> bool:
    """Whether this fit is a fold of `cross_val_predict` that was given codes.

    With the classes 1, 2 and 3, a fold that lacks class 1 gets the codes 1 and 2. These look like labels,
    and nothing but the caller tells the two apart.
    """
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "_fit_and_predict" and frame.f_locals.get("method") != "predict":
            return True
    return False
