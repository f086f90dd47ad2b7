"""What `load_dataset` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.tables.instances import StudySettings


@dataclass(frozen=True)
class Dataset:
    """Checked training data, as `load_dataset` returns them.

    Pass `options` to `EvidentialLogisticRegression`, and `features`, `target`, `weights` and `trials` to its
    `fit`. The index of each table and column is the position among the source's data rows, counted from 1.
    Rows that were dropped leave a hole in it.

    Attributes
    ----------
    features : pandas.DataFrame
        The feature columns. Text has the dtype `category`, so any subset of the rows keeps all the levels.
    target : pandas.Series
        The class of each row or, if there are trials, its successes.
    classes : list
        The classes in their declared order, or else sorted.
    weights : numpy.ndarray or None
        How many observations each row stands for, if a column of weights was named.
    ids : pandas.Series or None
        The identifier of each row as text, if a column of identifiers was named.
    notes : list of str
        What the user should know about the reading, such as the rows that were dropped.
    options : dict
        Arguments for the estimator: those of the problem instance, the declared `classes`, and a `formula`
        that needs only the columns of `features`.
    at : pandas.DataFrame or None
        The rows that the problem instance asks to predict.
    study : StudySettings
        The training sizes and principal components that the problem instance sets for a study.
    description : str
        The description of the problem instance; empty for a plain table.
    settings : dict
        The roles of the columns, and the options with which the table was read.
    trials : pandas.Series or None
        The number of trials in each row, if the target holds successes.
    """

    features: pd.DataFrame
    target: pd.Series
    classes: list[Any]
    weights: Floats | None
    ids: pd.Series | None
    notes: list[str]
    options: dict[str, Any]
    at: pd.DataFrame | None
    study: StudySettings
    description: str
    settings: dict[str, Any]
    trials: pd.Series | None = None
