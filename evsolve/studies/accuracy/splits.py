"""Random training and test sets, and the reduction of features that is learnt from the training part."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.checks import checked_count
from evsolve.estimators.wrappers import transformed
from evsolve.inference.evidence import Evidence, read_evidence
from evsolve.model.coordinates import principal_directions
from evsolve.model.training import TrainingSet
from evsolve.tables.matrices import Matrix, dense, has_rare_columns

_PROBED = 2000  # observations that are prepared once, only to see the features


class Table(NamedTuple):
    """Rows as the user has them, each with its class and the number of observations that it stands for."""

    rows: Any
    codes: Ints
    weights: Floats
    classes: Any  # the label of each code: an array, or an ordered Categorical if their order was declared

    @property
    def labels(self) -> Any:
        """Each row's class as the user spells it, which is what their estimators' parameters refer to."""
        return self.classes[self.codes]

    @property
    def observations(self) -> int:
        """The number of observations. A row of weight 2.5 holds three, the last of which counts half."""
        return int(np.ceil(self.weights).sum())

    def with_weights(self, weights: Floats) -> "Table":
        """Return the table under other weights, without the rows whose weight is zero."""
        kept = np.flatnonzero(weights > 0)
        return Table(_safe_indexing(self.rows, kept), self.codes[kept], weights[kept], self.classes)

    def repeated(self) -> "Table":
        """Return a row for each observation. Its weight is 1, or what a fractional weight leaves over."""
        counts = np.ceil(self.weights).astype(np.int64)
        positions = np.arange(len(self.codes)).repeat(counts)
        weights = np.ones(len(positions))
        weights[counts.cumsum() - 1] = self.weights - (counts - 1)
        return Table(_safe_indexing(self.rows, positions), self.codes[positions], weights, self.classes)


@dataclass(frozen=True)
class Sampler:
    """Draws a training set from a table, and the observations to test it on."""

    table: Table
    test_table: Table | None  # if given, no row of `table` is tested
    test_rows: int | None  # None for every observation that can be tested

    def testable(self, size: int) -> int:
        """Return how many observations can be tested beside a training set of this size."""
        if self.test_table is not None:
            return self.test_table.observations
        return self.table.observations - size

    def split(self, size: int, random: np.random.Generator) -> tuple[Table, Table]:
        """Return a random training part of `size` observations, and its test part."""
        training_weights = draw_observations(self.table.weights, size, random)
        rest = self.test_table
        if rest is None:
            rest = self.table._replace(weights=self.table.weights - training_weights)
        test_weights = rest.weights
        if self.test_rows is not None and self.test_rows < self.testable(size):
            test_weights = draw_observations(test_weights, self.test_rows, random)
        return self.table.with_weights(training_weights), rest.with_weights(test_weights)


@dataclass(frozen=True)
class Preparation:
    """All that turns rows into features. It learns from the training part alone."""

    options: dict[str, Any]  # of `read_evidence`
    steps: Any  # a Pipeline's transformers, or None
    components: int | None

    def apply(self, training: Table, test: Table, seed: int) -> tuple[Evidence, Matrix]:
        """Return the training part's evidence, and the features of the test rows. Sparse ones stay so."""
        training_rows = training.rows
        test_rows = test.rows
        if self.steps is not None:
            training = training.repeated()
            steps = seeded_clone(self.steps, seed)
            # As in a Pipeline: after `fit`, a target encoder's `transform` would leak each row's own label.
            training_rows = steps.fit_transform(training.rows, training.labels)
            test_rows = transformed(steps.steps, test_rows)
        evidence = read_evidence(
            training_rows, training.codes, training.weights, keep_sparse=True, **self.options
        )
        if sparse.issparse(evidence.variables):
            features = evidence.design.matrix(evidence.variables_of(test_rows, keep_sparse=True))
        else:
            features = evidence.encode(test_rows)
        if self.components is None:
            return evidence, features

        evidence = evidence.dense()
        columns = evidence.design.encoder.columns
        numeric = np.array([column.levels is None for column in columns for _ in column.feature_names])
        n_components = checked_count("components", self.components, most=int(numeric.sum()))
        reduction = Components.fit(evidence.training, numeric, n_components)
        reduced = replace(evidence.training, features=reduction.apply(evidence.training.features))
        return evidence._replace(training=reduced), reduction.apply(dense(features))


class Probe(NamedTuple):
    """What the features are like, from preparing one sample of the table."""

    n_features: int
    has_rare_columns: bool

    @classmethod
    def of(cls, table: Table, preparation: Preparation) -> "Probe":
        weights = draw_observations(table.weights, min(table.observations, _PROBED), np.random.default_rng(0))
        sample = table.with_weights(weights)
        _, features = preparation.apply(sample, sample, seed=0)
        return cls(features.shape[1], has_rare_columns(features, sample.weights))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return a clone with this seed for each `random_state` left unset, so that a study repeats."""
    copy = clone(estimator, safe=False)
    # MAPIE's classifiers are no estimators themselves, but hold some.
    parts = [copy] if hasattr(copy, "get_params") else vars(copy).values()
    for part in parts:
        if isinstance(part, type) or not hasattr(part, "get_params"):
            continue
        parameters = part.get_params()
        unseeded = [key for key in parameters if key.endswith("random_state") and parameters[key] is None]
        part.set_params(**dict.fromkeys(unseeded, seed))
    return copy


def n_rows_of(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def draw_observations(weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """Draw observations without replacement, as if rows were repeated; return each row's weight drawn."""
    # Number the observations row after row. Those of row i end just before ends[i].
    ends = np.ceil(weights).astype(np.int64).cumsum()
    chosen = random.choice(ends[-1], count, replace=False)
    rows = np.searchsorted(ends, chosen, side="right")
    is_last_of_row = chosen == ends[rows] - 1
    fraction = weights[rows] % 1
    shares = np.where(is_last_of_row & (fraction > 0), fraction, 1.0)
    return np.bincount(rows, shares, minlength=len(weights)).astype(float)


@dataclass(frozen=True)
class Components:
    """Principal components of the standardised number columns.

    Indicators pass through: projected, a level without training rows would look like one that has some.
    """

    numeric: Bools
    mean: Floats
    loadings: Floats

    @classmethod
    def fit(cls, training: TrainingSet, numeric: Bools, components: int) -> "Components":
        """Learn the leading components of the columns that `numeric` marks."""
        values = training.features[:, numeric]
        shares = training.weights / training.weights.sum()
        mean = values[0] + shares @ (values - values[0])  # exact for a constant column
        centred = (values - mean) * np.sqrt(shares[:, None])
        deviation = np.linalg.norm(centred, axis=0)
        scale = np.where(deviation > 0, deviation, np.inf)
        directions = principal_directions(iter([centred / scale]))[1][:components]
        leading = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
        directions = directions * np.sign(leading)  # or rounding would choose the signs
        # Components past the rank of the training rows stay zero: the fit would magnify their rounding.
        loadings = np.zeros((len(mean), components))
        loadings[:, : len(directions)] = directions.T / scale[:, None]
        return cls(numeric, mean, loadings)

    def apply(self, features: Floats) -> Floats:
        """Return the components' scores, followed by the indicator columns."""
        scores = (features[:, self.numeric] - self.mean) @ self.loadings
        return np.hstack([scores, features[:, ~self.numeric]])
