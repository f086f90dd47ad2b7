"""The coefficients whose excess is at most a level, seen through some linear functions of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Floats, Ints, unit_rows
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.packing import Chunks
from evsolve.model.problems import SOLVED
from evsolve.solvers.newton.refit import refit

_STIFFNESS = 1e3  # of the penalty that holds a direction's value, against the loss's own curvature
# Rounding can stall a fit that loses nothing, or one so far out that only its side of the level matters.
_NEGLIGIBLE_EXCESS = 1e-8
_HUGE_EXCESS = 1e9


class Held(NamedTuple):
    """The best fits in which a penalty pulls the point towards a target along a direction."""

    coef: Floats
    point: Floats
    excess: Floats  # without that penalty
    slack: Floats  # by how much the point falls short of the target


class Derivatives(NamedTuple):
    """A function at a batch of coefficients."""

    value: Floats  # (points,)
    gradient: Floats  # (points, size)
    hessian: Floats  # (points, size, size)

    def times(self, factors: Floats) -> "Derivatives":
        """Return the derivatives of the function times a factor for each point."""
        column = factors[:, None]
        return Derivatives(factors * self.value, column * self.gradient, column[:, None] * self.hessian)


@dataclass(frozen=True)
class Region:
    """The region of one fit, in a batch of *views*.

    A view maps the coefficients linearly to a *point*, such as the logits at one row. For a function of all
    the coefficients there is one view, the identity.
    """

    likelihood: Likelihood
    least_loss: float
    level: float
    maps: Floats  # (views, dimension, size)
    coef: Floats  # (views, size): the fit
    centre: Floats  # (views, dimension): the fit's point
    covariance: Floats | None  # (views, dimension, dimension): of the point, if the fit is regular
    # A view's loss is the likelihood's plus |root @ coef - shift|² / 2. An exact region has no such terms.
    root: Floats  # (views, terms, size)
    shift: Floats  # (views, terms)

    @classmethod
    def exact(cls, fit: Fit, maps: Floats, level: float) -> Self:
        """Return the region of the fit's own likelihood, for views (views, dimension, size)."""
        n_views = len(maps)
        covariance = None
        if fit.regular:
            covariance = maps @ fit.covariance @ maps.transpose(0, 2, 1)
        return cls(
            likelihood=fit.likelihood.plain(),
            least_loss=fit.loss + fit.likelihood.anchor_loss,
            level=level,
            maps=maps,
            coef=np.tile(fit.coef, (n_views, 1)),
            centre=maps @ fit.coef,
            covariance=covariance,
            root=np.empty((n_views, 0, len(fit.coef))),
            shift=np.empty((n_views, 0)),
        )

    @classmethod
    def of_coefficients(cls, fit: Fit, level: float, mode: str) -> Self:
        """Return the region in one view, the identity. In normal mode it is the approximation's ellipsoid."""
        likelihood = fit.likelihood.plain()
        least_loss = fit.loss + fit.likelihood.anchor_loss
        if mode == "normal":
            likelihood = _normal_likelihood(fit)
            least_loss = 0.0
        size = likelihood.size
        return cls(
            likelihood=likelihood,
            least_loss=least_loss,
            level=level,
            maps=np.eye(size)[None],
            coef=fit.coef[None],
            centre=fit.coef[None],
            covariance=fit.covariance[None] if fit.regular else None,
            root=np.empty((1, 0, size)),
            shift=np.empty((1, 0)),
        )

    def points(self, views: Ints, coef: Floats) -> Floats:
        """Return the point of each row of coefficients in its own view."""
        return (self.maps[views] @ coef[:, :, None])[:, :, 0]

    def variance(self, views: Ints, direction: Floats) -> Floats:
        """Return the variance of direction · point. Without a normal approximation it is too small."""
        if self.covariance is not None:
            return np.einsum("pi,pij,pj->p", direction, self.covariance[views], direction)
        functionals = (direction[:, None] @ self.maps[views])[:, 0]
        unit = unit_rows(functionals)
        from_prior = np.square(unit @ self.likelihood.root.T).sum(axis=1)
        from_l1 = unit**2 @ self.likelihood.l1_weights**2
        greatest_curvature = self.likelihood.total_weight / 4 + (from_prior + from_l1)
        return (functionals**2).sum(axis=1) / greatest_curvature

    def penalty_root(self, views: Ints, direction: Floats) -> Floats:
        """Return the square root of the weight of a penalty that is stiff enough to hold each direction."""
        if self.covariance is None:  # the variance is already far too small
            return np.sqrt(1.0 / self.variance(views, direction))
        return np.sqrt(_STIFFNESS / self.variance(views, direction))

    def hold(
        self, views: Ints, direction: Floats, target: Floats, penalty_root: Floats, start: Floats
    ) -> Held:
        """Minimise each view's loss plus (penalty_root * (direction · point - target))² / 2, from `start`.

        Each solution has the least excess for the value that it reaches, so it lies on the exact profile.
        """
        penalty = (penalty_root[:, None] * direction)[:, None] @ self.maps[views]
        root = np.concatenate([self.root[views], penalty], axis=1)
        shift = np.column_stack([self.shift[views], penalty_root * target])
        fits = refit(self.likelihood, start, root=root, shift=shift)

        point = self.points(views, fits.coef)
        slack = target - (direction * point).sum(axis=1)
        loss = fits.loss - (penalty_root * slack) ** 2 / 2
        excess = np.maximum(loss - self.least_loss, 0.0)
        must_converge = (excess > _NEGLIGIBLE_EXCESS) & (excess < _HUGE_EXCESS)
        if (must_converge & (fits.status != SOLVED)).any():
            fits.checked("the probability intervals")
        return Held(fits.coef, point, excess, slack)

    def derivatives(self, coef: Floats) -> Derivatives:
        """Return the excess and its derivatives at each row, in a region `of_coefficients` without kinks."""
        losses, gradients = zip(*map(self.likelihood.loss_and_gradient, coef), strict=True)
        hessians = [self.likelihood.hessian(point) for point in coef]
        excess = np.maximum(np.array(losses) - self.least_loss, 0.0)
        return Derivatives(excess, np.array(gradients), np.array(hessians))


def _normal_likelihood(fit: Fit) -> Likelihood:
    """Return a likelihood without rows, whose Gaussian prior is the fit's normal approximation."""
    unpenalised = fit.likelihood.plain().without_penalties()
    blank = Chunks.blank(unpenalised.layout, unpenalised.n_classes, n_rows=0)
    no_rows = unpenalised.packed._replace(
        design=blank.design, counts=blank.counts, weights=blank.weights, lengths=np.ones_like(blank.weights)
    )
    curvatures, axes = np.linalg.eigh(fit.information)
    root = (axes * np.sqrt(np.maximum(curvatures, 0.0))).T
    return replace(unpenalised, packed=no_rows, n_rows=0).with_penalty(root, root @ fit.coef)
