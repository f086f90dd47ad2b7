"""The rows that a plot shows: a section through the features, along which only some of them vary."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from evsolve._util.arrays import Bools, Floats
from evsolve._util.messages import listing, position_of, quote
from evsolve.errors import InputError, LimitError
from evsolve.inference.effects.columns import Feature
from evsolve.inference.fitted_model import FittedModel
from evsolve.reports.plots.parts import checked_points, short
from evsolve.tables.encoding import MAX_INDICATOR_CELLS
from evsolve.tables.inputs import named_values
from evsolve.tables.matrices import dense

Held: TypeAlias = Mapping[str, Any] | pd.Series | pd.DataFrame | None

_NAMED_VALUES = 14  # the held values that a caption lists
_LEAST_IDENTIFIED_SHARE = 0.5
_FEWEST_DIGITS = 4
_MOST_DIGITS = 15
_DENSE_COLUMNS = 256


class Section:
    """Rows in which some columns vary and the others are held, at the values `at` or else at typical ones."""

    def __init__(self, model: FittedModel, varying: Sequence[str], at: Held) -> None:
        self.model = model
        self.columns = {column.name: column for column in model.encoder.columns}
        self._spans = model.encoder.spans
        self._variables = model.evidence.variables
        self.varying = [self._find_feature(name) for name in varying]

        given = {self._find_feature(name): value for name, value in named_values(at).items()}
        named = [*self.varying, *given]
        if len(set(named)) < len(named):
            raise InputError("A feature can be on one axis or held at one value, but not more than that.")

        self.held = {name: self._checked_value(name, value) for name, value in given.items()}
        for name, value in self._typical_values().items():
            if name not in named:
                self.held[name] = value

    def is_number(self, name: str) -> bool:
        """Return whether a feature is a number, and not a category."""
        return self.columns[name].levels is None

    def observed(self, name: str) -> Floats:
        """Return the values of a number feature in the training rows."""
        return dense(self._variables[:, self._spans[name]])[:, 0]

    def grid(self, name: str, points: int, margin: float) -> Floats:
        """Return even steps over a number feature's training range, widened by a share `margin`."""
        observed = self.observed(name)
        low = observed.min()
        high = observed.max()
        if low == high:
            raise InputError(f"The feature {quote(name)} is constant; choose another for the axis.")
        first = low - margin * (high - low)
        last = high + margin * (high - low)
        # The margin never crosses zero, beyond which a transform such as a logarithm does not exist.
        if first < 0 <= low:
            first = low / 2
        if high <= 0 < last:
            last = high / 2
        values = np.linspace(first, last, checked_points(points))
        if self._can_encode(name, values):
            return values
        return np.linspace(low, high, points)

    def rows(self, *values: Any) -> pd.DataFrame:
        """Return one row for each entry of `values`, which are those of the varying features in order."""
        rows = self._frame(*values)
        numbers = [name for name in self.varying if self.is_number(name)]
        if numbers and self._identified(rows).mean() < _LEAST_IDENTIFIED_SHARE:
            raise InputError(
                f"The data say nothing about changing {listing(numbers)} with the other features held, since "
                "the columns are linearly related; drop a redundant column or use an l2 penalty."
            )
        return rows

    def caption(self, rows: pd.DataFrame) -> str:
        """Return sentences that give the held values, and say why the model may know nothing at `rows`."""
        sentences = []
        if self.held:
            values = [f"{short(name)} = {self._held_text(name)}" for name in list(self.held)[:_NAMED_VALUES]]
            if len(self.held) > _NAMED_VALUES:
                values.append(f"and {len(self.held) - _NAMED_VALUES} more")
            sentences.append(f"At {', '.join(values)}.")
        if not self._identified(rows).all():
            sentences.append(
                "Where a row breaks a linear relation that all training rows obey, nothing is known."
            )
        if self.model.fit.separation is not None:
            sentences.append(
                "The data are separated, which can leave ignorance total away from the training rows."
            )
        return " ".join(sentences)

    def _find_feature(self, name: Any) -> str:
        names = list(self.columns)
        return names[position_of(name, names, "feature")]

    def _checked_value(self, name: str, value: Any) -> Any:
        """Return the level of a category, or the finite number, that the user's `value` means."""
        levels = self.columns[name].levels
        if levels is not None:
            return levels[position_of(value, levels, f"{quote(name)} level")]
        number = pd.to_numeric(value, errors="coerce")
        if np.ndim(number) != 0 or not np.isfinite(number):
            raise InputError(f"The feature {quote(name)} needs one finite number, not {quote(value)}.")
        return float(number)

    def _typical_values(self) -> dict[str, Any]:
        """Return each number's mean, and the commonest value of a category or of a number with two values."""
        evidence = self.model.evidence
        typical = {}
        for feature in self._features():
            code = feature.typical_code()
            typical[feature.name] = code if self.is_number(feature.name) else feature.value_of(code)
        if self._identified(self._table(typical, n_rows=1))[0]:
            return typical

        # Means respect the linear relations between columns, such as those of hand-made indicators.
        weights = evidence.training.weights
        means = weights @ self._variables / weights.sum()
        discrete = evidence.design.discrete_columns
        for name, span in self._spans.items():
            if self.is_number(name) and name not in discrete:
                typical[name] = means[span.start]
        return typical

    def _features(self) -> Iterator[Feature]:
        """Yield every feature. Of sparse rows, only a few columns are dense at a time."""
        evidence = self.model.evidence
        columns = self.model.encoder.columns
        if isinstance(self._variables, np.ndarray):
            for column in columns:
                yield Feature(evidence, column, self._spans[column.name])
            return
        by_column = self._variables.tocsc()
        for start in range(0, len(columns), _DENSE_COLUMNS):
            block = slice(start, start + _DENSE_COLUMNS)
            of_block = evidence._replace(variables=dense(by_column[:, block]))
            for position, column in enumerate(columns[block]):
                yield Feature(of_block, column, slice(position, position + 1))

    def _can_encode(self, name: str, values: Floats) -> bool:
        """Return whether the model takes these values; a formula's term may end with the training rows."""
        varying_values = dict.fromkeys(self.varying, values)
        try:
            for other in self.varying:
                if other != name:
                    varying_values[other] = self._first_training_value(other)
            self.model.encode(self._frame(*varying_values.values()))
        except InputError:
            return False
        return True

    def _first_training_value(self, name: str) -> Any:
        first_row = self.model.encoder.decode(dense(self._variables[:1]))
        return first_row[name].iloc[0]

    def _frame(self, *values: Any) -> pd.DataFrame:
        """Return the rows with the varying features at `values`, unchecked."""
        cells = self.held | dict(zip(self.varying, values, strict=True))
        n_rows = max(map(np.size, values), default=1)
        return self._table(cells, n_rows)

    def _table(self, cells: dict[str, Any], n_rows: int) -> pd.DataFrame:
        """Return the rows that have in each column its one value, or its value for each row."""
        if n_rows * len(self.columns) > MAX_INDICATOR_CELLS:
            raise LimitError(
                f"This plot needs {n_rows:,} rows of {len(self.columns):,} features, and the limit is "
                f"{MAX_INDICATOR_CELLS:,} cells; ask for fewer points."
            )
        return pd.DataFrame({name: cells[name] for name in self.columns}, index=pd.RangeIndex(n_rows))

    def _identified(self, rows: pd.DataFrame) -> Bools:
        """Return whether each row obeys the linear relations that all the training rows obey."""
        return self.model.fit.coordinates.identified(self.model.encode(rows))

    def _held_text(self, name: str) -> str:
        """Return a held value as text. A number gets enough digits to place it within its column's range."""
        value = self.held[name]
        if not self.is_number(name):
            return short(value)
        digits = _FEWEST_DIGITS
        spread = np.ptp(self.observed(name))
        if 0 < spread < abs(value):
            digits += int(np.log10(abs(value) / spread))
        return f"{value:.{min(digits, _MOST_DIGITS)}g}"
