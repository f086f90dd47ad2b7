"""Turn a DataFrame of numbers, text and categories into a matrix of floats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import listing, name_cells, name_first
from evsolve.errors import InputError, LimitError
from evsolve.tables.kinds import FRAME_FIXES, NUMBER_KINDS, TIME_OBJECTS, Fixes, find_levels, plain, unusable

MAX_INDICATOR_CELLS = 250_000_000  # rows times levels: 2 GB of floats from a table that may be small


@dataclass(frozen=True)
class Column:
    """A feature as the user knows it. `levels` is None for numbers and booleans."""

    name: str
    levels: tuple[Any, ...] | None = None
    logical: bool = False  # whether a formula takes its 0 and 1 as false and true

    @property
    def feature_names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]

    def to_dict(self) -> dict[str, Any]:
        saved: dict[str, Any] = {
            "name": self.name,
            "levels": None if self.levels is None else list(self.levels),
        }
        if self.logical:
            saved["logical"] = True
        return saved

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        levels = None if saved["levels"] is None else tuple(saved["levels"])
        return cls(saved["name"], levels, bool(saved.get("logical")))


@dataclass(frozen=True)
class Encoder:
    """The training table's columns, each known by `str` of its label.

    A category gets one indicator for every level. No baseline is dropped, so that a penalty treats
    all levels alike; the model removes the redundancy.
    """

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, fixes: Fixes = FRAME_FIXES) -> Self:
        """Learn each column's kind and levels. Missing values are left for `transform` to report."""
        names = _names(frame)
        locate(names, names)
        return cls(
            tuple(
                Column(name, None if dtype.kind in NUMBER_KINDS else find_levels(frame.iloc[:, at], fixes))
                for at, (name, dtype) in enumerate(zip(names, frame.dtypes.tolist(), strict=True))
            )
        )

    def with_logical(self, frame: pd.DataFrame) -> Self:
        """Mark the training table's columns of true and false, which a formula does not take as numbers."""
        columns = [
            replace(column, logical=column.levels is None and infer_dtype(frame.iloc[:, at]) == "boolean")
            for at, column in enumerate(self.columns)
        ]
        return replace(self, columns=tuple(columns))

    @property
    def feature_names(self) -> list[str]:
        """One name for each encoded column, such as `age` or `lake=George`."""
        return [name for column in self.columns for name in column.feature_names]

    @property
    def spans(self) -> dict[str, slice]:
        """The encoded columns that each of the table's columns fills."""
        spans, stop = {}, 0
        for column in self.columns:
            start, stop = stop, stop + (1 if column.levels is None else len(column.levels))
            spans[column.name] = slice(start, stop)
        return spans

    def transform(self, frame: pd.DataFrame) -> Floats:
        """Encode the rows as an (n, p) matrix, matching columns by name and ignoring the others.

        The result may be a read-only view of the frame, in either memory order.
        """
        names, wanted = _names(frame), [column.name for column in self.columns]
        if names != wanted:
            frame = frame.iloc[:, locate(wanted, names)]
        if all(column.levels is None for column in self.columns) and all(
            isinstance(dtype, np.dtype) and dtype.kind in NUMBER_KINDS for dtype in frame.dtypes.tolist()
        ):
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
        """Undo `transform`."""
        columns: dict[str, Any] = {}
        for column, span in zip(self.columns, self.spans.values(), strict=True):
            values = encoded[:, span.start]
            if column.levels is not None:
                columns[column.name] = pd.Categorical.from_codes(
                    encoded[:, span].argmax(axis=1), column.levels
                )
            elif column.logical and np.isin(values, (0, 1)).all():
                columns[column.name] = values.astype(bool)
            else:
                columns[column.name] = values
        return pd.DataFrame(columns, index=index)

    def to_dict(self) -> dict[str, Any]:
        """The encoder as plain JSON values."""
        return {"columns": [column.to_dict() for column in self.columns]}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Undo `to_dict`."""
        return cls(tuple(Column.from_dict(column) for column in saved["columns"]))

    def _encode_mixed(self, frame: pd.DataFrame) -> Floats:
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
                matrix[np.arange(len(frame)), span.start + codes.clip(0)] = np.where(codes < 0, np.nan, 1.0)
        return matrix


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position among `names` of each wanted column, which must occur exactly once."""
    positions = {name: at for at, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        raise InputError(f"The table has no column {listing(absent)}; its columns are {listing(names, 30)}.")
    if len(positions) < len(names):
        counts = Counter(names)
        if repeated := {name: None for name in wanted if counts[name] > 1}:
            raise InputError(f"The table has more than one column named {listing(repeated)}: rename them.")
    return [positions[name] for name in wanted]


def as_floats(cells: pd.Series) -> Floats:
    """A column that must hold numbers, with NaN where a value is missing."""
    if cells.dtype.kind not in NUMBER_KINDS:
        content = infer_dtype(cells, skipna=True)
        if content in TIME_OBJECTS or content == "complex":
            raise unusable(cells, content)
        numbers = pd.to_numeric(cells.astype(object), errors="coerce")
        if (stray := (numbers.isna() & cells.notna()).to_numpy()).any():
            raise InputError(f"The {name_first(cells, stray)}, where a number is needed.")
        cells = numbers
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


def level_codes(cells: pd.Series, levels: Sequence[Any]) -> Ints:
    """Each cell's position among the levels, or -1 where it is missing."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise unusable(cells, "nested") from None
    positions, unseen = {level: at for at, level in enumerate(levels)}, -2
    # The last entry serves the code -1, which pandas gives to missing cells.
    codes = np.array([*(positions.get(plain(value), unseen) for value in distinct), -1])[codes]
    if (codes == unseen).any():
        raise InputError(
            f"The {name_first(cells, codes == unseen)}, a category not seen in training; "
            f"the known values are {listing(levels, 30)}."
        )
    return codes


def _names(frame: pd.DataFrame) -> list[str]:
    return [str(label) for label in frame.columns.tolist()]
