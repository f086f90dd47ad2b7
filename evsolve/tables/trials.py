"""Successes out of trials, as one weighted row for each outcome."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Bools, Floats
from evsolve._util.messages import name_rows
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.encoding import as_floats

_PERCENTAGE = r"\s*([0-9]*\.?[0-9]+)\s*%\s*"
_CHOOSE_BY_TYPE = "for counts pass y.astype(int), and for proportions (y * trials).astype(int)"


def outcome_counts(successes: Any, trials: Any, how_to_choose: str = _CHOOSE_BY_TYPE) -> Floats:
    """Return (rows, 2): the failures and the successes.

    Integers are counts. Fractions and texts such as "45%" are proportions of the trials. Other zeros and ones
    could be either, so they are refused with the advice `how_to_choose`.
    """
    if np.shape(successes)[1:] not in ((), (1,)) or np.shape(trials) not in ((), np.shape(successes)[:1]):
        raise InputError(f"With {option('trials', ...)}, give one number of successes and of trials a row.")
    hits = successes if isinstance(successes, pd.Series) else pd.Series(np.ravel(successes), name="y")
    total = as_floats(
        pd.Series(np.broadcast_to(trials, len(hits)), hits.index, name=getattr(trials, "name", "trials"))
    )

    def require(valid: Bools, rule: str) -> None:
        if not valid.all():
            raise InputError(f"{rule}, unlike in {name_rows(hits.index[~valid])}.")

    require((total >= 0) & (total % 1 == 0), "The trials must be whole numbers of 0 or more")
    percentages = _percentages(hits)
    won = as_floats(hits) if percentages is None else percentages
    if percentages is not None or ((won % 1 > 0).any() and (won <= 1).all()):
        require((won >= 0) & (won <= 1), "Proportions of the trials must lie between 0 and 100%")
        won = won * total
    elif infer_dtype(hits) != "integer" and np.isin(won, (0, 1)).all() and (won * total != won).any():
        raise InputError(
            f"The successes are all 0 or 1, which may be counts ({won.sum():,.0f} successes in "
            f"{total.sum():,.0f} trials) or proportions ({won @ total:,.0f} successes): {how_to_choose}."
        )
    else:
        require(~(won % 1 > 0), "The successes must be whole numbers, or all proportions")
        require((won >= 0) & (won <= total), "The successes must lie between 0 and the trials")
    return np.column_stack([total - won, won])


def _percentages(cells: pd.Series) -> Floats | None:
    """The cells as fractions, if every one is a text such as "45%"."""
    if infer_dtype(cells, skipna=False) != "string":
        return None
    digits = cells.astype(object).str.extract(f"^{_PERCENTAGE}$", expand=False)
    return None if digits.isna().any() else as_floats(digits + "e-2")
