"""Take the features from a typed training table, and fix the levels of their categories."""

from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from evsolve.tables.columns import integers_if_whole
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.roles import FormulaRoles
from evsolve.tables.kinds import Fixes, refuse_identifier
from evsolve.tables.numerals import is_zero_padded
from evsolve.tables.training.selection import Selection, role_columns


def feature_columns(
    frame: pd.DataFrame, settings: dict[str, Any], formula: FormulaRoles | None
) -> pd.DataFrame:
    """Return the columns that the formula's terms use or, without a formula, those with no other role."""
    if formula is None:
        return frame.drop(columns=role_columns(settings), errors="ignore")
    features = frame.drop(columns=[name for name in frame if name not in formula.used])
    for name in formula.categories:
        features[name] = _with_levels_by_value(features[name])
    return features


def fix_levels(features: pd.DataFrame, selection: Selection, fixes: Fixes) -> tuple[pd.DataFrame, Encoder]:
    """Give every categorical feature the dtype `category`, and return the features with their encoder.

    Text is converted last, because the encoder refuses identifiers, dates and stray words only in plain text.
    """
    features = features.infer_objects()
    for name, column in features.items():
        cells = selection.cells[name]
        if name in selection.categorical:
            features[name] = integers_if_whole(column).astype("category")
        elif column.dtype.kind == "O" and cells.is_text and is_zero_padded(cells):
            refuse_identifier(column, column.nunique(), fixes)
            features[name] = column.astype("category")

    encoder = Encoder.fit(features, fixes)
    for encoded in encoder.columns:
        if encoded.levels is not None and features[encoded.name].dtype != "category":
            features[encoded.name] = pd.Categorical(features[encoded.name], encoded.levels)
    return features, encoder


def _with_levels_by_value(column: pd.Series) -> pd.Series:
    """Turn numbers that were kept as text into a category whose levels rise by value, as R's factor does."""
    if infer_dtype(column) != "string":
        return column
    levels = pd.Series(column.unique(), dtype=object).sort_values()
    values = pd.to_numeric(levels.str.replace(",", "."), errors="coerce")
    if values.isna().any():
        return column
    rising = levels.iloc[values.argsort(kind="stable")]
    return column.astype(pd.CategoricalDtype(rising))
