"""Successes out of trials, as one weighted row for each outcome."""

from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import name_rows
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.encoding import as_floats


def outcome_counts(successes: Any, trials: Any) -> Floats:
    """(rows, 2): the failures and the successes. A target with fractions is a proportion of the trials."""
    if np.shape(successes)[1:] not in ((), (1,)) or np.shape(trials) not in ((), np.shape(successes)[:1]):
        raise InputError(f"With {option('trials', ...)}, give one number of successes and of trials a row.")
    hits = successes if isinstance(successes, pd.Series) else pd.Series(np.ravel(successes), name="y")
    total = as_floats(
        pd.Series(np.broadcast_to(trials, len(hits)), hits.index, name=getattr(trials, "name", "trials"))
    )
    won = as_floats(hits)
    proportion = (won % 1 > 0).any() and (won <= 1).all()
    faults = {
        "The trials must be whole numbers of 0 or more, unlike": ~((total >= 0) & (total % 1 == 0)),
        "The successes must be whole numbers, or all proportions, unlike": (won % 1 > 0) & (not proportion),
        "The successes must lie between 0 and the trials, unlike": ~(
            (won >= 0) & ((won <= total) | proportion)
        ),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{fault} in {name_rows(hits.index[rows])}.")
    won = won * total if proportion else won
    return np.column_stack([total - won, won])
