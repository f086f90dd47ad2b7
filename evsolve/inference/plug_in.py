"""Class probabilities at the maximum of the likelihood, or their limit on separated data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve.belief.decisions import TIE
from evsolve.inference.escapes import FEWEST_FREE, Escapes
from evsolve.inference.fitting import fit_model
from evsolve.inference.separation import Limits
from evsolve.model.fitted import Fit
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import SolverChoice


class Limit(NamedTuple):
    """Where the class probabilities of some rows go as the likelihood nears its supremum."""

    probabilities: Floats  # (rows, K); fully possible, but arbitrary unless unique
    unique: Bools


@dataclass(frozen=True)
class PlugIn:
    """A fit, with the rows and the prior from which it came. Rows are encoded, in the user's units."""

    fit: Fit
    training: TrainingSet
    prior: Prior

    def limit(self, features: Floats) -> Limit:
        """Return the plug-in probabilities or their limit, and whether that limit is the only one."""
        return Limit(self._one_limit(features), self._unique(features))

    def point(self, features: Floats, limit: Limit | None = None) -> Floats:
        """Return the limit, and where that is not unique the probabilities of the soft-target fit.

        A fit has no coefficient along a direction that it does not identify, so it has the least norm.
        """
        probabilities, unique = limit or self.limit(features)
        if not unique.all():
            probabilities = probabilities.copy()
            probabilities[~unique] = self._softened._one_limit(features[~unique])
        return probabilities

    def best(self, features: Floats, order: Ints) -> Ints:
        """Return `point(features)[:, order].argmax(axis=1)`, testing uniqueness only where it matters."""
        if self.limits is None:
            return self.point(features)[:, order].argmax(axis=1)
        best = self._one_limit(features)[:, order].argmax(axis=1)
        soft_best = self._softened._one_limit(features)[:, order].argmax(axis=1)
        disputed = np.flatnonzero(best != soft_best)
        best[disputed] = np.where(self._unique(features[disputed]), best[disputed], soft_best[disputed])
        return best

    def _one_limit(self, features: Floats) -> Floats:
        """Return the probabilities' limit along the separating direction that the fit found."""
        fit = self.fit
        probabilities = np.empty((len(features), fit.likelihood.n_classes))
        for block, queries in self._blocks(features):
            limits = None
            if self.limits is not None:
                limits = self.limits.along_one_path(self._leads(queries))
            probabilities[block] = _settle_ties(fit.family.probabilities(fit.logits(queries), limits))
        return probabilities

    def _unique(self, features: Floats) -> Bools:
        """Tell for each row whether every way to the supremum gives it the same probabilities."""
        unique = self.fit.coordinates.identified(features)
        if self.limits is None:
            return unique
        undecided = np.flatnonzero(unique)
        if (
            self.limits.separation.free.shape[1] >= FEWEST_FREE
        ):  # the exact test is slow, so most rows skip it
            undecided = undecided[~self._were_fitted(features[undecided])]
            for block, rows in self._blocks(features[undecided]):
                leads = self._leads(rows)
                unique[undecided[block]] = ~self._escapes.found(leads, self.limits.along_one_path(leads))
            undecided = undecided[unique[undecided]]
        for block, rows in self._blocks(features[undecided]):
            unique[undecided[block]] = self.limits.settled(self._leads(rows))
        return unique

    def _were_fitted(self, features: Floats) -> Bools:
        """Return which rows are training rows, whose probabilities always have a single limit."""
        return np.array([row.tobytes() in self._fitted_rows for row in features], bool)

    @cached_property
    def _fitted_rows(self) -> set[bytes]:
        return {row.tobytes() for row in self.training.features[self.training.weights > 0]}

    @cached_property
    def _escapes(self) -> Escapes:
        assert self.fit.separation is not None
        return Escapes(self.fit.likelihood, self.fit.separation)

    def _leads(self, queries: Floats) -> Floats:
        assert self.fit.separation is not None
        return self.fit.family.leads(self.fit.likelihood, queries, self.fit.separation.direction)

    def _blocks(self, features: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows with their queries, few enough for the processor's cache."""
        likelihood = self.fit.likelihood
        width = features.shape[1]
        if self.limits is not None or likelihood.family.n_queries > 1:
            width = likelihood.n_classes * likelihood.size
        for block in row_blocks(len(features), width):
            yield block, self.fit.queries(features[block])

    @cached_property
    def limits(self) -> Limits | None:
        """The limits of linear functions of the coefficients, or None if the data are not separated."""
        if self.fit.separation is None:
            return None
        return Limits(self.fit.likelihood, self.fit.separation)

    @cached_property
    def _softened(self) -> "PlugIn":
        """The same model fitted to soft targets, which always has a maximum."""
        rows = self.training
        if rows.smoothing is not None and rows.smoothing.all():
            return self
        soft = rows.softened()
        solver = SolverChoice.of("auto", "exact", rows.family.conic)
        return PlugIn(fit_model(soft, self.prior, solver), soft, self.prior)


def _settle_ties(probabilities: Floats) -> Floats:
    """Make the probabilities within `TIE` of a row's largest equal, so that rounding never decides."""
    tied = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE
    if np.count_nonzero(tied) == len(tied):
        return probabilities
    shared = (probabilities * tied).sum(axis=1, keepdims=True) / tied.sum(axis=1, keepdims=True)
    return np.where(tied, shared, probabilities)
