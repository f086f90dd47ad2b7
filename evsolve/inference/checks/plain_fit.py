"""The fit on which the checks are made: the plain likelihood's maximum, over the classes that have rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.combination import ProductFit
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.model.fitted import Fit
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import SolverChoice

_WHOLE = 1e-12  # relative to a count: what arithmetic on proportions can leave of a fraction


def weights_are_counts(evidence: Evidence) -> bool:
    """Return whether each row of the user's table stands for a whole number of observations.

    A rounded proportion splits whole trials into fractions, so a row's successes and failures are added.
    """
    totals = np.bincount(evidence.source, evidence.training.weights)
    return bool((np.abs(totals - np.rint(totals)) <= _WHOLE * totals).all())


def obstacle(fit: Fit, evidence: Evidence) -> str | None:
    """Return what a model has that takes the meaning from the checks, or None if they apply."""
    if evidence.prior or evidence.prior.random:
        return "a penalty or a prior"
    if evidence.training.smoothing is not None:
        return "soft targets"
    if not weights_are_counts(evidence):
        return "weights that are not whole numbers"
    if isinstance(fit, ProductFit):
        return "a product of normal approximations for its likelihood"
    if np.count_nonzero(evidence.training.totals) < 2:
        return "rows of only one class"
    return None


@dataclass(frozen=True)
class PlainFit:
    """A fit that has no `obstacle`, and in which every class has rows."""

    fit: Fit
    training: TrainingSet
    source: Ints  # each training row's position in the user's table

    @classmethod
    def of(cls, fit: Fit, evidence: Evidence) -> Self:
        """Return the fit without its empty classes, which add neither likelihood nor degrees of freedom."""
        training = evidence.training
        if not training.totals.all():
            present, codes = np.unique(training.codes, return_inverse=True)
            family = replace(training.family, n_classes=len(present))
            training = replace(training, codes=codes, family=family)
            fit = fit_model(training, Prior(), SolverChoice.of("auto", "exact", family.conic))
        return cls(fit, training, evidence.source)

    @property
    def n_parameters(self) -> int:
        """The number of coefficients, without those that collinearity makes redundant."""
        return self.fit.likelihood.size

    @property
    def n_finite_parameters(self) -> int:
        """The number of coefficients, without those directions too that separation leaves free."""
        if self.fit.separation is None:
            return self.n_parameters
        return self.n_parameters - self.fit.separation.free.shape[1]

    @cached_property
    def has_trials(self) -> bool:
        """Whether some row of the user's table holds both successes and failures."""
        return bool(np.bincount(self.source).max() > 1)

    def probabilities(self, rows: Ints) -> Floats:
        """Return the probabilities (rows, K) at some training rows. Separation makes some exactly zero."""
        return PlugIn(self.fit, self.training, Prior()).limit(self.training.features[rows]).probabilities
