"""Weighted samples of a random prior's mode, each with the fit under the fuzzy prior that it gives.

A mode M is weighted by the height of the likelihood times GFV(M, H). In normal mode that weighted M is
Gaussian. In exact mode that Gaussian, with heavier tails, proposes M, and the fit gives the weight.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from evsolve._util.arrays import Floats
from evsolve.belief.precision import spectrum_of
from evsolve.errors import SolverError
from evsolve.inference.predictive.draws import SobolStreams
from evsolve.model.fitted import Fit
from evsolve.model.priors import Prior, to_prior_coordinates
from evsolve.solvers.newton.refit import refit

_LEAST_FREEDOM = 12.0  # of the proposal, a Student distribution: its tails keep the weights bounded
_FEWEST = 256  # modes made at once
_PILOT = 1024  # modes of each trial sample
_PILOT_ROUNDS = 3
_PILOT_STREAM = 1  # of a seed
_MODE_STREAM = 2
_EVEN = 0.8  # an effective share of the draws above which the proposal is left alone
_LEAST_SHARE = 0.01  # below it, rare heavy weights would make the standard errors unreliable
_LARGEST_LOG_WEIGHT = 300.0


class Modes(NamedTuple):
    """Sampled modes with their fits. Mode i belongs to replicate i % REPLICATES."""

    coef: Floats  # (modes, size): of the fit under each
    shift: Floats  # (modes, terms): the prior's last shifts
    loss: Floats
    weights: Floats

    def between(self, start: int, stop: int) -> "Modes":
        return Modes(*(part[start:stop] for part in self))


class ModeSampler:
    """Samples modes, given the `fit` under the shape of the prior's contour function.

    A mode is `_mean + _scale @ z`. For a probability prior that is the coefficients themselves; otherwise it
    is in the prior's standard units.
    """

    def __init__(self, fit: Fit, prior: Prior, exact: bool, seed: int) -> None:
        assert prior.random is not None
        self.fit = fit
        self.likelihood = fit.likelihood.plain()
        self._exact = exact
        self._is_probability = prior.random.is_probability
        self._least_loss = fit.loss + fit.likelihood.anchor_loss
        self._mean = fit.coef
        self._scale = fit.damped_root
        if not self._is_probability:
            self._condition(prior)

        dimension = len(self._mean) + 1  # the last coordinate makes the tails heavy
        self._freedom = max(_LEAST_FREEDOM, 2.0 * len(self._mean))
        if exact:
            self._adapt(SobolStreams(dimension, [seed, _PILOT_STREAM]))
        self._streams = SobolStreams(dimension, [seed, _MODE_STREAM])
        self._lock = threading.Lock()
        _, self._made = self._sample(self._streams.next(_FEWEST))

    def _condition(self, prior: Prior) -> None:
        """Put the fuzzy prior of precision H in place of that shape, and find the mode's normal posterior."""
        assert prior.random is not None and prior.gaussian is not None
        fit = self.fit
        likelihood = self.likelihood
        root = spectrum_of(prior.random.precision).root.T
        to_prior = to_prior_coordinates(fit.family, len(fit.coordinates.scale), len(prior.random.mean))
        terms = root @ to_prior @ likelihood.layout.to_user(fit.coordinates)
        self._shift = root @ prior.random.mean
        self._spread = root @ spectrum_of(prior.random.covariance).root

        kept = slice(len(likelihood.packed.root) - prior.gaussian.rank)
        without_shape = likelihood.packed._replace(
            root=likelihood.packed.root[kept], shift=likelihood.packed.shift[kept]
        )
        self.likelihood = replace(likelihood, packed=without_shape).with_penalty(terms, self._shift)

        # The mode's covariance given the coefficients, and how its mean follows their uncertainty.
        conditional = np.linalg.inv(np.eye(self._spread.shape[1]) + self._spread.T @ self._spread)
        follows = conditional @ self._spread.T @ terms @ fit.damped_root
        self._peak = conditional @ self._spread.T @ (terms @ fit.coef - self._shift)
        self._mean = self._peak
        self._scale = np.linalg.cholesky(conditional + follows @ follows.T)
        # How the fitted coefficients move with the mode, to first order.
        hessian = self.likelihood.hessian(fit.coef)
        self._gain = np.linalg.lstsq(hessian, terms.T @ self._spread, rcond=1e-13)[0]

    def between(self, start: int, stop: int) -> Modes:
        """Return some of the modes, which are the same for every row and call."""
        with self._lock:
            while len(self._made.weights) < stop:
                _, more = self._sample(self._streams.next(len(self._made.weights)))
                self._made = Modes(*map(np.concatenate, zip(self._made, more, strict=True)))
            return self._made.between(start, stop)

    def fit_under(self, modes: Modes, at: int) -> Fit:
        """Return the fit under the fuzzy prior that has one of these modes."""
        shift = self.likelihood.packed.shift.copy()
        shift[len(shift) - modes.shift.shape[1] :] = modes.shift[at]
        likelihood = replace(self.likelihood, packed=self.likelihood.packed._replace(shift=shift))
        return replace(self.fit, likelihood=likelihood, coef=modes.coef[at], loss=float(modes.loss[at]))

    def _sample(self, cube: Floats) -> tuple[Floats, Modes]:
        """Turn points of the unit cube into modes: in the proposal's units, and with their fits."""
        z = ndtri(cube[:, :-1])
        if self._exact:
            z *= np.sqrt(self._freedom / chdtri(self._freedom, cube[:, -1:]))
        points = self._mean + z @ self._scale.T
        if self._is_probability:
            coef = points
            shift = points[:, :0]
        else:
            coef = self.fit.coef + (points - self._peak) @ self._gain.T
            shift = self._shift + points @ self._spread.T
        if not self._exact:
            return points, Modes(coef, shift, loss=np.zeros(len(z)), weights=np.ones(len(z)))

        if self._is_probability:
            loss = np.array([self.likelihood.loss_and_gradient(each)[0] for each in coef])
            cost = np.where(self.likelihood.layout.in_domain(coef), loss, np.inf)
        else:
            found = refit(self.likelihood, coef, shift=shift, tolerance=1e-13, polish=True)
            coef, loss, _ = found.checked("the random prior")
            cost = loss + (points**2).sum(axis=1) / 2
        log_proposal = -(self._freedom + len(self._mean)) / 2 * np.log1p((z**2).sum(axis=1) / self._freedom)
        log_weights = np.minimum(self._least_loss - cost - log_proposal, _LARGEST_LOG_WEIGHT)
        return points, Modes(coef, shift, loss, np.exp(log_weights))

    def _adapt(self, streams: SobolStreams) -> None:
        """Move the proposal towards the weighted moments of trial samples, as far as they can be trusted."""
        size = len(self._mean)
        for _ in range(_PILOT_ROUNDS):
            points, modes = self._sample(streams.next(_PILOT))
            effective = effective_size(modes.weights)
            if effective > _EVEN * _PILOT:
                return
            shares = modes.weights / modes.weights.sum()
            mean = shares @ points
            whitened = np.linalg.solve(self._scale, (points - mean).T)

            trust = effective / (effective + size**2)
            covariance = trust * (whitened * shares) @ whitened.T + (1 - trust) * np.eye(size)
            self._scale = self._scale @ np.linalg.cholesky(covariance)
            self._mean = self._mean + effective / (effective + size) * (mean - self._mean)
        if effective < _LEAST_SHARE * _PILOT:
            raise uneven()


def effective_size(weights: Floats) -> float:
    """Return how many equally weighted draws would be as precise as draws of these weights."""
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def uneven() -> SolverError:
    """Return the error for weights that a few modes dominate."""
    return SolverError(
        "The weights of the prior's modes are too uneven for an exact result; "
        "use normal mode, a narrower prior, fewer features or a larger tol."
    )
