"""A likelihood together with its maximum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.belief import GaussianFuzzyVector
from evsolve.model.coordinates import Coordinates
from evsolve.model.families.base import Expansion, Family
from evsolve.model.inversion import InverseHessian, invert, invert_hessian
from evsolve.model.likelihood import Likelihood
from evsolve.model.limits import check_newton_size
from evsolve.model.training import TrainingSet

_INFLUENTIAL = 0.01  # of the information
_LEVEL_CURVATURE = 1e-7  # of the diagonal: a shift common to all classes has none of its own
_LEAST_CONDITIONING = 1e-11  # of a regular fit
_DEAR_DECOMPOSITION = 256  # parameters, beyond which `damped_root` costs more than a row under l1
_LEAST_EIGENVALUE = 1e-14  # of the damped information, relative to the largest


@dataclass(frozen=True)
class Separation:
    """How the likelihood approaches a supremum that it does not reach."""

    vanishing: Bools  # the `Margins` whose terms tend to zero
    free: Floats  # (size, dimension): an orthonormal basis of what the other probabilities leave open
    direction: Floats  # (size,): along it every vanishing probability falls and nothing else changes
    training: TrainingSet | None = None  # the user's own rows, where `PreciseNewton` can solve from them


@dataclass(frozen=True)
class Fit:
    """A likelihood, its maximiser `coef` in internal coordinates, and the least `loss`.

    On separated data `coef` is a finite point whose loss is within rounding of the infimum `loss`.
    """

    likelihood: Likelihood
    coordinates: Coordinates
    coef: Floats
    loss: float
    separation: Separation | None = None

    @property
    def log_likelihood(self) -> float:
        """The supremum. Under heavy weights `loss`, like every loss of the likelihood, omits a constant."""
        return 0.0 - self.loss - self.likelihood.anchor_loss

    @property
    def collinear(self) -> list[list[int]]:
        """For each dropped direction, the positions of the encoded columns that combine to a constant."""
        return self.coordinates.relations()

    @cached_property
    def normal(self) -> GaussianFuzzyVector:
        """The normal approximation (19), in internal coordinates."""
        return GaussianFuzzyVector(self.coef, self.information)

    @cached_property
    def information(self) -> Floats:
        """The Hessian of the loss at the maximum, the prior's precision included."""
        check_newton_size(self.likelihood.size)
        return self.likelihood.hessian(self.coef)

    @cached_property
    def inverse(self) -> InverseHessian:
        """The inverse of `information`. A wide fit comes with it, and so need not hold both."""
        return invert_hessian(self.information.copy())

    def keep_inverse(self, inverse: InverseHessian) -> None:
        """Take an `inverse` that is known already. Like any cached value, it does not pass to a copy."""
        vars(self)["inverse"] = inverse

    @cached_property
    def conditioning(self) -> float:
        """About the least eigenvalue of the information at a unit diagonal; zero where there is none."""
        likelihood = self.likelihood
        on_a_bound = (self.coef[likelihood.layout.bounded] <= likelihood.lower_bounds).any()
        if self.separation is not None or on_a_bound or not likelihood.smooth:
            return 0.0
        if not self.covariance.size:
            return 0.0
        return float(1 / (self.covariance.diagonal() @ self.inverse.diagonal))

    @property
    def regular(self) -> bool:
        """Whether the normal approximation exists and its covariance can be trusted."""
        return self.conditioning > _LEAST_CONDITIONING

    @property
    def family(self) -> Family:
        return self.likelihood.family

    def queries(self, features: Floats) -> Floats:
        """Return the queries (rows * queries, rank) of encoded rows, in internal coordinates."""
        return self.family.queries(self.coordinates.transform(features))

    def logit_maps(self, features: Floats) -> Floats:
        """Return (rows, K - 1, size): the free logits of encoded rows, as functions of the coefficients."""
        maps = self.likelihood.contrasts(0)[:, :, None] * self.queries(features)[:, None, None]
        return maps.reshape(len(features), -1, self.likelihood.size)

    def logits(self, rows: Floats) -> Floats:
        """Return the logits (queries, outcomes) at some queries, each computed alone."""
        return (rows[:, None, :] @ self._by_class)[:, 0]

    @cached_property
    def _by_class(self) -> Floats:
        return self.likelihood.by_class(self.coef).T

    @cached_property
    def covariance(self) -> Floats:
        """The inverse information of a regular fit. It is empty where rounding leaves none.

        Under l1 it is a rough guide: the zeros are held, and every class is taken against the first.
        """
        likelihood = self.likelihood
        if likelihood.smooth:
            return self.inverse.covariance
        moving = np.flatnonzero((self.coef != 0) | (likelihood.l1_weights == 0))
        block = self.information[np.ix_(moving, moving)]
        inverse = invert(block + _LEVEL_CURVATURE * np.diag(block.diagonal()))
        if not inverse.size:
            return inverse
        differences = np.kron(likelihood.contrasts(0), np.eye(likelihood.rank))[:, moving]
        return differences @ inverse @ differences.T

    def logit_covariance(self, rows: Floats) -> Floats:
        """Return (rows, K, K): U I⁻¹ U' of (32), with a row and a column of zeros for the baseline."""
        n_free = self.likelihood.n_outcomes - 1
        rank = self.likelihood.rank
        half = rows[:, None, None, :] @ self.covariance.reshape(n_free, rank, -1)
        whole = half.reshape(len(rows), -1, rank) @ rows[:, :, None]
        covariance = np.zeros((len(rows), n_free + 1, n_free + 1))
        covariance[:, 1:, 1:] = whole.reshape(-1, n_free, n_free)
        return covariance

    def logit_spread(self, rows: Floats) -> Floats:
        """Return the scale on which a logit's possibility falls, like a standard error. For two outcomes."""
        wide_lasso = self.likelihood.size > _DEAR_DECOMPOSITION and not self.likelihood.smooth
        if self.regular or (wide_lasso and self.separation is None and self.covariance.size):
            return np.sqrt(self.logit_covariance(rows)[:, 1, 1])
        return np.sqrt(((rows[:, None, :] @ self.damped_root) ** 2).sum(axis=(1, 2)))

    @cached_property
    def damped_root(self) -> Floats:
        """A root of the inverse information, which is large but finite where there is none."""
        values, vectors = np.linalg.eigh(self.information)
        least = _LEAST_EIGENVALUE * max(values[-1], 1.0)
        return vectors / np.sqrt(np.maximum(values, least))

    @cached_property
    def terms(self) -> Floats:
        """The numbers from which kernels form the curvature at the maximum: see `Evaluation.terms`."""
        evaluation = self.likelihood.new_evaluation()
        self.likelihood.loss_and_gradient(self.coef, evaluation)
        return evaluation.terms

    @cached_property
    def expansion(self) -> Expansion | None:
        """The loss as a series about the maximum, or None where there is none or it would save no time."""
        if not self.regular:
            return None
        return self.family.expansion(self.likelihood, self.coef, self.covariance, self.terms)

    @cached_property
    def influence(self) -> tuple[Floats, float]:
        """Each term's leverage, and the *steepness*: about the largest variance of an influential logit."""
        leverage, curvature = self.family.leverage(self.likelihood, self.covariance, self.terms)
        influential = leverage > _INFLUENTIAL
        variances = leverage[influential] / curvature[influential]
        return leverage, float(variances.max(initial=0.0))
