"""Random training and test sets, and the reduction of features that is learnt from the training part."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.model.coordinates import principal_directions


class Part(NamedTuple):
    """Encoded rows, each with its class and the number of observations that it stands for."""

    features: Floats
    codes: Ints
    weights: Floats

    @property
    def observations(self) -> int:
        """A row of weight 2.5 holds three, the last of which counts half."""
        return int(np.ceil(self.weights).sum())

    def with_weights(self, weights: Floats) -> "Part":
        kept = weights > 0
        return Part(self.features[kept], self.codes[kept], weights[kept])


@dataclass(frozen=True)
class Sampler:
    table: Part
    numeric: Bools  # which encoded columns are numbers, not indicators of a level
    components: int | None
    test_rows: int | None  # None for every observation that is not trained on

    def split(self, size: int, random: np.random.Generator) -> tuple[Part, Part]:
        drawn = draw_observations(self.table.weights, size, random)
        left = self.table.weights - drawn
        if self.test_rows is not None and self.test_rows < self.table.observations - size:
            left = draw_observations(left, self.test_rows, random)
        training, test = self.table.with_weights(drawn), self.table.with_weights(left)
        if self.components is None:
            return training, test
        reduction = Components.fit(training, self.numeric, self.components)
        return reduction.apply(training), reduction.apply(test)


def draw_observations(weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """The weight taken from each row by a draw without replacement: the same as if rows were repeated."""
    ends = np.ceil(weights).astype(np.int64).cumsum()
    chosen = random.choice(ends[-1], count, replace=False)
    rows = np.searchsorted(ends, chosen, side="right")
    fractional = (chosen == ends[rows] - 1) & (weights[rows] % 1 > 0)
    shares = np.where(fractional, weights[rows] % 1, 1.0)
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
    def fit(cls, training: Part, numeric: Bools, components: int) -> "Components":
        values, shares = training.features[:, numeric], training.weights / training.weights.sum()
        mean = values[0] + shares @ (values - values[0])  # exact for a constant column
        centred = (values - mean) * np.sqrt(shares[:, None])
        deviation = np.linalg.norm(centred, axis=0)
        scale = np.where(deviation > 0, deviation, np.inf)
        directions = principal_directions(iter([centred / scale]))[1][:components]
        # Components past the rank of the training rows stay zero: the fit would magnify their rounding.
        loadings = np.zeros((len(mean), components))
        loadings[:, : len(directions)] = directions.T / scale[:, None]
        return cls(numeric, mean, loadings)

    def apply(self, part: Part) -> Part:
        scores = (part.features[:, self.numeric] - self.mean) @ self.loadings
        return part._replace(features=np.hstack([scores, part.features[:, ~self.numeric]]))
