"""Turn a DataFrame of numbers, text and categories into a matrix of floats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import listing, name_cells, name_first
from evsolve.errors import InputError, LimitError
from evsolve.tables.kinds import FRAME_FIXES, NUMBER_KINDS, TIME_OBJECTS, Fixes, find_levels, plain, unusable

MAX_INDICATOR_CELLS = 250_000_000  # rows times levels: 2 GB of floats from a table that may be small
_MISSING_CODE = -1  # as pandas has it
_UNSEEN_CODE = -2


@dataclass(frozen=True)
class Column:
    """A feature as the user knows it.

    Attributes
    ----------
    name : str
        The name of the column.
    levels : tuple or None
        The levels of a category, or None for numbers and booleans.
    logical : bool
        Whether a formula takes the column's 0 and 1 as false and true.
    """

    name: str
    levels: tuple[Any, ...] | None = None
    logical: bool = False

    @property
    def feature_names(self) -> list[str]:
        """The names of the encoded columns: the column's own, or one such as `lake=George` for each level."""
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels]

    def to_dict(self) -> dict[str, Any]:
        """Return the column as plain JSON values."""
        saved: dict[str, Any] = {"name": self.name, "levels": None}
        if self.levels is not None:
            saved["levels"] = list(self.levels)
        if self.logical:
            saved["logical"] = True
        return saved

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Rebuild a column from the result of `to_dict`."""
        levels = None if saved["levels"] is None else tuple(saved["levels"])
        return cls(saved["name"], levels, bool(saved.get("logical")))


@dataclass(frozen=True)
class Encoder:
    """Turns tables with the columns of a training table into matrices of floats.

    A category gets one indicator for every level. No baseline is dropped, so that a penalty treats
    all levels alike; the model removes the redundancy. Make an encoder with `Encoder.fit`.

    Attributes
    ----------
    columns : tuple of Column
        The columns of the training table, each known by `str` of its label.

    Examples
    --------
    >>> import pandas as pd
    >>> from evsolve.tables.encoding import Encoder
    >>> table = pd.DataFrame({"age": [30, 40, 50], "site": ["b", "a", "b"]})
    >>> encoder = Encoder.fit(table)
    >>> encoder.feature_names
    ['age', 'site=a', 'site=b']
    >>> encoder.transform(table.head(1)).tolist()
    [[30.0, 0.0, 1.0]]
    """

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, fixes: Fixes = FRAME_FIXES) -> Self:
        """Learn whether each column holds numbers or categories, and the levels of each category.

        Parameters
        ----------
        frame : pandas.DataFrame
            The training features. Missing values are left for `transform` to report.
        fixes : Fixes, optional
            The advice that messages give about a column that cannot be a feature.

        Returns
        -------
        Encoder
            The encoder for tables with these columns.
        """
        names = _names(frame)
        locate(names, names)  # refuses a repeated name
        columns = []
        for position, dtype in enumerate(frame.dtypes.tolist()):
            levels = None
            if dtype.kind not in NUMBER_KINDS:
                levels = find_levels(frame.iloc[:, position], fixes)
            columns.append(Column(names[position], levels))
        return cls(tuple(columns))

    def with_logical(self, frame: pd.DataFrame) -> Self:
        """Mark the columns of true and false, which a formula does not take as numbers.

        Parameters
        ----------
        frame : pandas.DataFrame
            The table that was given to `fit`.

        Returns
        -------
        Encoder
            A copy in which these columns are `logical`.
        """
        columns = []
        for position, column in enumerate(self.columns):
            logical = column.levels is None and infer_dtype(frame.iloc[:, position]) == "boolean"
            columns.append(replace(column, logical=logical))
        return replace(self, columns=tuple(columns))

    @cached_property
    def has_categories(self) -> bool:
        """Whether any column holds categories rather than numbers."""
        return any(column.levels is not None for column in self.columns)

    @property
    def feature_names(self) -> list[str]:
        """One name for each encoded column, such as `age` or `lake=George`."""
        return [name for column in self.columns for name in column.feature_names]

    @property
    def spans(self) -> dict[str, slice]:
        """The encoded columns that each of the table's columns fills."""
        spans = {}
        start = 0
        for column in self.columns:
            width = 1 if column.levels is None else len(column.levels)
            spans[column.name] = slice(start, start + width)
            start += width
        return spans

    def transform(self, frame: pd.DataFrame) -> Floats:
        """Encode the rows of a table.

        Parameters
        ----------
        frame : pandas.DataFrame
            The rows. Columns are matched by name, and those that the encoder lacks are ignored.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_encoded_columns)
            The columns that `feature_names` lists. It may be a read-only view of the frame, in either memory
            order.

        Raises
        ------
        InputError
            If a column is absent, a value is missing or infinite, or a level was not seen in training.
        """
        names = _names(frame)
        wanted = [column.name for column in self.columns]
        if names != wanted:
            frame = frame.iloc[:, locate(wanted, names)]
        if not self.has_categories and _holds_numpy_numbers(frame):
            matrix = frame.to_numpy(dtype=np.float64)
        else:
            matrix = self._encode_mixed(frame)
        # A NaN or an infinity reaches the extremes, which need no array of flags.
        if matrix.size and not (np.isfinite(matrix.min()) and np.isfinite(matrix.max())):
            bad = {name: ~np.isfinite(matrix[:, span.start]) for name, span in self.spans.items()}
            raise InputError(
                f"Values are missing (NaN) or infinite (inf) in {name_cells(frame.index, bad)}: "
                "fill them in or drop those rows."
            )
        return matrix

    def decode(self, encoded: Floats, index: Any = None) -> pd.DataFrame:
        """Turn encoded rows back into a table.

        Parameters
        ----------
        encoded : numpy.ndarray of shape (n_rows, n_encoded_columns)
            Rows as `transform` returns them.
        index : pandas.Index, optional
            The labels of the rows.

        Returns
        -------
        pandas.DataFrame
            The encoder's columns as floats, booleans and categories.
        """
        columns: dict[str, Any] = {}
        for column, span in zip(self.columns, self.spans.values(), strict=True):
            values = encoded[:, span.start]
            if column.levels is not None:
                codes = encoded[:, span].argmax(axis=1)
                columns[column.name] = pd.Categorical.from_codes(codes, column.levels)
            elif column.logical and np.isin(values, (0, 1)).all():
                columns[column.name] = values.astype(bool)
            else:
                columns[column.name] = values
        return pd.DataFrame(columns, index=index)

    def to_dict(self) -> dict[str, Any]:
        """Describe the encoder for a saved model.

        Returns
        -------
        dict
            The columns and their levels as plain JSON values.
        """
        return {"columns": [column.to_dict() for column in self.columns]}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Rebuild an encoder from a saved model.

        Parameters
        ----------
        saved : dict
            The result of `to_dict`.

        Returns
        -------
        Encoder
            An encoder equal to the one that was saved.
        """
        return cls(tuple(Column.from_dict(column) for column in saved["columns"]))

    def _encode_mixed(self, frame: pd.DataFrame) -> Floats:
        """Encode column by column. A missing value leaves NaN in the first of its encoded columns."""
        n_levels = sum(len(column.levels or ()) for column in self.columns)
        if len(frame) * n_levels > MAX_INDICATOR_CELLS:
            raise LimitError(
                f"{len(frame):,} rows of {n_levels:,} category levels pass the limit of "
                f"{MAX_INDICATOR_CELLS:,} indicator cells: merge levels or use fewer rows."
            )
        matrix = np.zeros((len(frame), len(self.feature_names)), order="F")
        for at, (column, span) in enumerate(zip(self.columns, self.spans.values(), strict=True)):
            cells = frame.iloc[:, at]
            if column.levels is None:
                matrix[:, span.start] = as_floats(cells)
            else:
                codes = level_codes(cells, column.levels)
                entries = np.where(codes == _MISSING_CODE, np.nan, 1.0)
                matrix[np.arange(len(frame)), span.start + codes.clip(0)] = entries
        return matrix


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the position among `names` of each wanted column, which must occur exactly once."""
    positions = {name: at for at, name in enumerate(names)}
    absent = [name for name in wanted if name not in positions]
    if absent:
        raise InputError(f"The table has no column {listing(absent)}; its columns are {listing(names, 30)}.")
    if len(positions) < len(names):
        counts = Counter(names)
        repeated = [name for name in dict.fromkeys(wanted) if counts[name] > 1]
        if repeated:
            raise InputError(f"The table has more than one column named {listing(repeated)}: rename them.")
    return [positions[name] for name in wanted]


def column_named(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column with this name, or raise an error that lists the table's columns."""
    (position,) = locate([name], list(frame))
    return frame.iloc[:, position]


def as_floats(cells: pd.Series) -> Floats:
    """Convert a column that must hold numbers, with NaN where a value is missing."""
    if cells.dtype.kind not in NUMBER_KINDS:
        content = infer_dtype(cells, skipna=True)
        if content in TIME_OBJECTS or content == "complex":
            raise unusable(cells, content)
        numbers = pd.to_numeric(cells.astype(object), errors="coerce")
        stray = (numbers.isna() & cells.notna()).to_numpy()
        if stray.any():
            raise InputError(f"The {name_first(cells, stray)}, where a number is needed.")
        cells = numbers
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


def level_codes(cells: pd.Series, levels: Sequence[Any]) -> Ints:
    """Return each cell's position among the levels, or -1 where it is missing."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise unusable(cells, "nested") from None
    positions = {level: position for position, level in enumerate(levels)}
    recode = [positions.get(plain(value), _UNSEEN_CODE) for value in distinct]
    recode.append(_MISSING_CODE)  # the last entry serves the code -1, which pandas gives to missing cells
    codes = np.array(recode)[codes]
    unseen = codes == _UNSEEN_CODE
    if unseen.any():
        raise InputError(
            f"The {name_first(cells, unseen)}, a category not seen in training; "
            f"the known values are {listing(levels, 30)}."
        )
    return codes


def _holds_numpy_numbers(frame: pd.DataFrame) -> bool:
    """Return whether all the columns have plain numeric dtypes, so that they convert in one step."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in NUMBER_KINDS for dtype in frame.dtypes.tolist())


def _names(frame: pd.DataFrame) -> list[str]:
    return [str(label) for label in frame.columns.tolist()]
