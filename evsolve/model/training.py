"""The training rows, encoded but still in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.model.families.base import Family


@dataclass(frozen=True)
class TrainingSet:
    """Encoded rows of positive weight.

    `accepted` marks the rows of a saved model. Some release has fitted them, so they are not refused for
    nearly collinear columns, far rows or their memory, as new data would be.
    """

    features: Floats  # (rows, features)
    codes: Ints  # (rows,): the position of each row's class
    weights: Floats
    smoothing: Floats | None  # (rows,): the soft target of each class but the row's own
    family: Family
    accepted: bool = False

    @classmethod
    def of(cls, features: Floats, codes: Ints, weights: Floats, family: Family, soft: bool) -> "TrainingSet":
        """Return a training set with hard targets or, if `soft`, those that the classes' weights imply."""
        smoothing = None
        if soft:
            class_weights = np.bincount(codes, weights)
            smoothing = 1 / (class_weights[codes] + family.n_classes)
        return cls(features, codes, weights, smoothing, family)

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    @cached_property
    def totals(self) -> Floats:
        """The weight of each class's rows."""
        return np.bincount(self.codes, self.weights, self.n_classes).astype(float)

    def take(self, rows: slice | Ints) -> "TrainingSet":
        """Return some of the rows, each with the targets that it has now."""
        smoothing = None if self.smoothing is None else self.smoothing[rows]
        return TrainingSet(
            self.features[rows], self.codes[rows], self.weights[rows], smoothing, self.family, self.accepted
        )

    def arranged(self) -> "TrainingSet":
        """Return the rows in the order that suits the family's kernels."""
        if not self.family.sorts_rows:
            return self
        return self.take(np.argsort(self.codes.astype(np.int8), kind="stable"))

    def softened(self) -> "TrainingSet":
        """Return the same rows with soft targets."""
        soft = self.of(self.features, self.codes, self.weights, self.family, soft=True)
        return replace(self, smoothing=soft.smoothing)

    def counts(self, rows: slice) -> Floats:
        """Return (K, rows): each row's weight times its target for each class."""
        is_own = self.codes[rows] == np.arange(self.n_classes)[:, None]
        weights = self.weights[rows]
        if self.smoothing is None:
            return np.where(is_own, weights, 0.0)
        other_target = self.smoothing[rows]
        own_target = 1 - other_target * (self.n_classes - 1)
        return np.where(is_own, own_target, other_target) * weights
