"""The result of a validation."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from evsolve.studies.validate.report import write_report


def _empty_table() -> pd.DataFrame:
    return pd.DataFrame(columns=["row"])


@dataclass(frozen=True, eq=False)
class Validation:
    """How far the normal approximation, or another program's masses, lie from the exact masses.

    `evsolve.validate` returns it. In the tables, `other` is the value being checked, and a gap is its
    difference from the exact value. The tables are empty where no approximation exists.

    Attributes
    ----------
    grade : str
        "close", "rough", "far", "unclear", "unconfirmed" or "no approximation".
    verdict : str
        The result in a few plain sentences.
    passed : bool or None
        Whether every row offered is shown to be within `max_gap`. None if no limit was given.
    subject : str
        What was checked: "normal approximation" or "given masses".
    n_rows : int
        The number of rows offered, of which `len(rows)` were checked.
    about : str
        A description of the data, the model and its settings.
    gap_bounds : tuple of float
        A lower and an upper bound on the largest gap, which allow for its standard error.
    summary : pandas.DataFrame
        The largest gap in each kind of quantity.
    rows : pandas.DataFrame
        Each row's largest gap and where it lies, the worst row first.
    sets : pandas.DataFrame
        Mass, belief and plausibility for each row and set of classes. If there are very many, only
        the worst rows are kept.
    decisions : pandas.DataFrame
        The decisions that differ from those under the exact masses.
    certificates : pandas.DataFrame
        A sample of exact solutions, with certified bounds on each.
    """

    grade: str
    verdict: str
    passed: bool | None
    subject: str
    n_rows: int
    about: str
    gap_bounds: tuple[float, float] = (np.nan, np.nan)
    summary: pd.DataFrame = field(default_factory=_empty_table)
    rows: pd.DataFrame = field(default_factory=_empty_table)
    sets: pd.DataFrame = field(default_factory=_empty_table, repr=False)
    decisions: pd.DataFrame = field(default_factory=_empty_table, repr=False)
    certificates: pd.DataFrame = field(default_factory=_empty_table, repr=False)

    def write(self, folder: str | Path) -> Path:
        """Write the tables as CSV files, an HTML report, and its figure as a PDF file.

        Parameters
        ----------
        folder : str or pathlib.Path
            Where to write. It is created if need be.

        Returns
        -------
        pathlib.Path
            The path of the report, `report.html`.
        """
        return write_report(self, folder)
