"""Class probabilities at the maximum of the likelihood, or their limit on separated data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from evsolve.arrays import Bools, Floats
from evsolve.belief.decisions import TIE
from evsolve.inference.fitting import fit_model
from evsolve.inference.separation import Limits, contrast_normals
from evsolve.model.coordinates import row_blocks
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.solvers.registry import SolverChoice


class Limit(NamedTuple):
    probabilities: Floats  # (rows, K); fully possible, but arbitrary unless unique
    unique: Bools


@dataclass(frozen=True)
class PlugIn:
    """A fit, with the rows and the prior from which it came. Rows are encoded, in the user's units."""

    fit: Fit
    training: TrainingSet
    prior: Prior

    def limit(self, features: Floats) -> Limit:
        """Where the probabilities go as the likelihood nears its supremum."""
        fit, likelihood = self.fit, self.fit.likelihood
        found = Limit(np.empty((len(features), likelihood.n_classes)), np.empty(len(features), dtype=bool))
        width = features.shape[1] if self.limits is None else likelihood.n_classes * likelihood.size
        for block in row_blocks(len(features), width):
            rows = fit.coordinates.transform(features[block])
            logits, known = fit.logits(rows), fit.coordinates.identified(features[block])
            if self.limits is not None:
                leads = _leads(fit, self.limits, rows[known])
                logits[known] -= np.where(leads > 0, np.inf, 0.0)
                known[known] = (leads >= 0).all(axis=1)
            found.probabilities[block], found.unique[block] = _settle_ties(softmax(logits, axis=1)), known
        return found

    def point(self, features: Floats, limit: Limit | None = None) -> Floats:
        """The limit, and where that is not unique the probabilities of the soft-target fit.

        A fit has no coefficient along a direction that it does not identify, so it has the least norm.
        """
        probabilities, unique = limit or self.limit(features)
        if not unique.all():
            probabilities = probabilities.copy()
            probabilities[~unique] = self._softened.limit(features[~unique]).probabilities
        return probabilities

    @cached_property
    def limits(self) -> Limits | None:
        return None if self.fit.separation is None else Limits(self.fit.likelihood, self.fit.separation)

    @cached_property
    def _softened(self) -> "PlugIn":
        rows = self.training
        if rows.smoothing is not None and rows.smoothing.all():
            return self
        soft = TrainingSet.of(rows.features, rows.codes, rows.weights, rows.n_classes, soft=True)
        return PlugIn(fit_model(soft, self.prior, SolverChoice.of("auto", "exact")), soft, self.prior)


def _leads(fit: Fit, limits: Limits, rows: Floats) -> Floats:
    """(rows, K): where the leading logit less each other one goes; see `Limits.of`."""
    n_classes = fit.likelihood.n_classes
    leader = (rows @ fit.likelihood.by_class(limits.separation.direction).T).argmax(axis=1)
    others = np.tile(np.arange(n_classes), len(rows))
    normals = contrast_normals(
        fit.likelihood, rows.repeat(n_classes, axis=0), leader.repeat(n_classes), others
    )
    return limits.of(normals).reshape(-1, n_classes)


def _settle_ties(probabilities: Floats) -> Floats:
    """Make those within `TIE` of a row's largest equal, so that rounding never decides."""
    tied = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE
    shared = (probabilities * tied).sum(axis=1, keepdims=True) / tied.sum(axis=1, keepdims=True)
    return np.where(tied, shared, probabilities)
