"""The user's columns as effects see them: their values, their groups, and rows in which one is set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from evsolve._util.arrays import Bools, Floats, distinct_rows
from evsolve._util.messages import position_of, quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError
from evsolve.inference.evidence import Evidence
from evsolve.tables import inputs
from evsolve.tables.encoding import Column, column_named
from evsolve.tables.matrices import Matrix, dense, with_column

MAX_GROUPS = 100
FEW_VALUES = 6  # a number with no more distinct values is shown at each of them
_QUARTILES = (0.25, 0.5, 0.75)
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Feature:
    """One of the user's columns, with its place among the encoded variables."""

    evidence: Evidence
    column: Column
    span: slice

    @classmethod
    def named(cls, evidence: Evidence, name: Any) -> Self:
        """Find a column by its name, or by its position if the training table had no names."""
        encoder = evidence.design.encoder
        names = [column.name for column in encoder.columns]
        if not evidence.named and isinstance(name, Integral) and 0 <= int(name) < len(names):
            name = names[int(name)]
        column = encoder.columns[position_of(name, names, "feature")]
        return cls(evidence, column, encoder.spans[column.name])

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_continuous(self) -> bool:
        """Whether the model takes the values between those that the column has."""
        is_number = self.column.levels is None and not self.column.logical
        return is_number and self.name not in self.evidence.design.discrete_columns

    def codes(self, variables: Matrix) -> Floats:
        """Return one number for each encoded row: the column's value, or the position of its level."""
        own = dense(variables[:, self.span])
        if self.column.levels is None:
            return own[:, 0]
        return own.argmax(axis=1).astype(float)

    @property
    def observed(self) -> Floats:
        """The `codes` of the training rows."""
        return self.codes(self.evidence.variables)

    def value_of(self, code: float) -> Any:
        """Return the user's value that has this code."""
        if self.column.levels is not None:
            return self.column.levels[int(code)]
        if self.column.logical and code in (0, 1):
            return bool(code)
        return float(code)

    def code_of(self, value: Any) -> float:
        """Return the code of a value, which may be spelled as text."""
        if self.column.levels is not None:
            return float(position_of(value, self.column.levels, f"{quote(self.name)} level"))
        try:
            number = float(_TRUTH_VALUES.get(str(value).lower(), value))
        except (TypeError, ValueError):
            number = np.nan
        if not np.isfinite(number):
            raise InputError(f"The feature {quote(self.name)} needs a finite number, not {quote(value)}.")
        return number

    def default_codes(self) -> Floats:
        """Return every level that has rows, or for a number with many values its quartiles."""
        observed = self.observed
        distinct = np.unique(observed)
        if not self.is_continuous or len(distinct) <= FEW_VALUES:
            return distinct
        weights = self.evidence.training.weights
        quartiles = np.unique(np.quantile(observed, _QUARTILES, weights=weights, method="inverted_cdf"))
        if len(quartiles) > 1:
            return quartiles
        return np.union1d(quartiles, distinct[[0, -1]])  # most rows have one value

    def typical_code(self) -> float:
        """Return the mean, or the commonest value of a category or of a number with only two values."""
        weights = self.evidence.training.weights
        distinct, positions = np.unique(self.observed, return_inverse=True)
        if self.is_continuous and len(distinct) > 2:
            return float(np.average(self.observed, weights=weights))
        return float(distinct[np.bincount(positions, weights).argmax()])

    def set_to(self, variables: Matrix, codes: Floats | float) -> Matrix:
        """Return a copy of the encoded rows in which this column has one code, or one for each row."""
        if self.column.levels is None:
            return with_column(variables, self.span.start, codes)
        changed = np.array(variables)  # a table with categories is never sparse
        changed[:, self.span] = np.reshape(codes, (-1, 1)) == np.arange(len(self.column.levels))
        return changed

    def features_at(self, variables: Matrix, code: float) -> Matrix:
        """Return the design's matrix for the rows, with this column set to a value."""
        try:
            return self.evidence.design.matrix(self.set_to(variables, code))
        except LimitError:
            raise
        except InputError as error:
            value = quote(self.value_of(code))
            raise InputError(message("{} cannot be set to {}. {}", quote(self.name), value, error)) from None


class Population(NamedTuple):
    """The encoded rows over which a probability is averaged."""

    variables: Matrix
    weights: Floats

    def select(self, kept: Bools) -> "Population":
        return Population(self.variables[kept], self.weights[kept])

    def merged(self, feature: Feature) -> "Population":
        """Return one row for all that differ only in the feature, with weights that sum to 1."""
        if sparse.issparse(self.variables):  # such rows are few, and seldom equal
            return Population(self.variables, self.weights / self.weights.sum())
        blanked = feature.set_to(self.variables, 0.0)
        distinct, copy_of, _ = distinct_rows(blanked)
        totals = np.bincount(copy_of, self.weights)
        return Population(blanked[distinct], totals / totals.sum())


def groups_of(feature: Feature, by: Any, over: Any) -> Iterator[tuple[Any, Population]]:
    """Yield each value of the column `by` with its rows. Without `by` there is one group, labelled None.

    The rows are those of `over`, or else the training rows with their weights.
    """
    evidence = feature.evidence
    over = inputs.framed(over)
    if over is None:
        everyone = Population(evidence.variables, evidence.training.weights)
    else:
        everyone = _population_of(feature, over)
    if by is None:
        yield None, everyone
        return

    labels, group_of_row = _group_labels(evidence, everyone, by, over)
    if len(labels) > MAX_GROUPS:
        raise LimitError(
            message(
                "{} would make {} groups of {}, and the limit is {}; group by a category.",
                option("by"),
                f"{len(labels):,}",
                quote(by),
                MAX_GROUPS,
            )
        )
    for position, label in enumerate(labels):
        yield label, everyone.select(group_of_row == position)


def _population_of(feature: Feature, over: Any) -> Population:
    """Encode the user's rows. A table with names need not have the column that is going to be set."""
    goes_by_name = isinstance(over, pd.DataFrame) and feature.evidence.named
    if goes_by_name and feature.name not in map(str, over.columns):
        over = over.assign(**{feature.name: feature.value_of(feature.observed[0])})
    variables = feature.evidence.variables_of(over, keep_sparse=feature.evidence.takes_sparse)
    n_rows = variables.shape[0]
    if not n_rows:
        raise InputError(message("{} has no rows.", option("over")))
    return Population(variables, np.ones(n_rows))


def _group_labels(evidence: Evidence, rows: Population, by: Any, over: Any) -> tuple[list[Any], Any]:
    """Return the distinct values of `by`, and each row's position among them."""
    in_model = str(by) in evidence.design.encoder.spans
    if isinstance(over, pd.DataFrame) and not in_model:
        positions, labels = pd.factorize(column_named(over, by), sort=True)
        if (positions < 0).any():
            raise InputError(f"The column {quote(by)} has missing values, which belong to no group.")
        return labels.tolist(), positions
    if evidence.named and not in_model:
        template = "The model has no feature {}; to group by another column, give rows that have it as {}."
        raise InputError(message(template, quote(by), option("over", ...)))
    grouping = Feature.named(evidence, by)
    codes, positions = np.unique(grouping.codes(rows.variables), return_inverse=True)
    return [grouping.value_of(code) for code in codes], positions


def held_row(varying: Feature, hold: Mapping[Any, Any] | pd.Series | None) -> tuple[Floats, dict[str, Any]]:
    """Return one encoded row with the other columns at the values `hold` or typical ones, and the values."""
    evidence = varying.evidence._replace(variables=dense(varying.evidence.variables))
    given = {Feature.named(evidence, name).name: value for name, value in inputs.named_values(hold).items()}
    if varying.name in given:
        raise InputError(f"The feature {quote(varying.name)} is the one sought, so it cannot be held.")

    row = evidence.variables[:1]
    values = {}
    spans = evidence.design.encoder.spans
    for column in evidence.design.encoder.columns:
        if column.name == varying.name:
            continue
        feature = Feature(evidence, column, spans[column.name])
        if column.name in given:
            code = feature.code_of(given[column.name])
        else:
            code = feature.typical_code()
        row = feature.set_to(row, code)
        values[column.name] = feature.value_of(code)
    return row, values
