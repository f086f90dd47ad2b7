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
from evsolve.model.priors import Prior, checked_layout, in_user_units
from evsolve.solvers.newton.refit import refit

_LEAST_FREEDOM = 12.0  # of the proposal, a Student distribution: its tails keep the weights bounded
_FEWEST, _PILOT, _PILOT_ROUNDS = 256, 1024, 3
_EVEN = 0.8  # an effective share of the draws above which the proposal is left alone
_LEAST_SHARE = 0.01  # below it, rare heavy weights would make the standard errors unreliable


class Modes(NamedTuple):
    """Mode i belongs to replicate i % REPLICATES."""

    coef: Floats  # (modes, size): of the fit under each
    shift: Floats  # (modes, terms): the prior's last shifts
    loss: Floats
    weights: Floats


class ModeSampler:
    """`fit` is under the shape of the prior's contour function. The mode is `_mean + _scale @ z`.

    For a probability that is the coefficients themselves; otherwise it is in the prior's standard units.
    """

    def __init__(self, fit: Fit, prior: Prior, exact: bool, seed: int) -> None:
        assert prior.random is not None and prior.gaussian is not None
        self.fit, self._exact, self.is_probability = fit, exact, prior.random.is_probability
        self.likelihood, self._least = fit.likelihood.plain(), fit.loss + fit.likelihood.anchor_loss
        self._mean, self._scale = fit.coef, fit.damped_root
        if not self.is_probability:
            self._condition(prior)
        self._freedom = max(_LEAST_FREEDOM, 2.0 * len(self._mean))
        if exact:
            self._adapt(SobolStreams(len(self._mean) + 1, [seed, 1]))
        self._streams, self._lock = SobolStreams(len(self._mean) + 1, [seed, 2]), threading.Lock()
        self._made = self._sample(self._streams.next(_FEWEST))[1]

    def _condition(self, prior: Prior) -> None:
        """Put the fuzzy prior of precision H in place of that shape."""
        assert prior.random is not None and prior.gaussian is not None
        fit, likelihood, root = self.fit, self.likelihood, spectrum_of(prior.random.precision).root.T
        layout = checked_layout(fit.family, len(fit.coordinates.scale), len(prior.random.mean))
        terms = root @ layout @ in_user_units(fit.family, likelihood.blocks, fit.coordinates)
        self._shift, self._spread = root @ prior.random.mean, root @ spectrum_of(prior.random.covariance).root
        kept = slice(len(likelihood.packed.root) - prior.gaussian.rank)
        others = likelihood.packed._replace(
            root=likelihood.packed.root[kept], shift=likelihood.packed.shift[kept]
        )
        self.likelihood = replace(likelihood, packed=others).with_penalty(terms, self._shift)

        given = np.linalg.inv(np.eye(self._spread.shape[1]) + self._spread.T @ self._spread)
        follows = given @ self._spread.T @ terms @ fit.damped_root
        self._mean = self._peak = given @ self._spread.T @ (terms @ fit.coef - self._shift)
        self._scale = np.linalg.cholesky(given + follows @ follows.T)
        self._gain = np.linalg.lstsq(self.likelihood.hessian(fit.coef), terms.T @ self._spread, rcond=1e-13)[
            0
        ]

    def between(self, start: int, stop: int) -> Modes:
        """The first modes are the same for every row and call."""
        with self._lock:
            while (made := len(self._made.weights)) < stop:
                more = self._sample(self._streams.next(max(made, _FEWEST)))[1]
                self._made = Modes(*map(np.concatenate, zip(self._made, more, strict=True)))
            return Modes(*(part[start:stop] for part in self._made))

    def fit_under(self, modes: Modes, at: int) -> Fit:
        shift = self.likelihood.packed.shift.copy()
        shift[len(shift) - modes.shift.shape[1] :] = modes.shift[at]
        likelihood = replace(self.likelihood, packed=self.likelihood.packed._replace(shift=shift))
        return replace(self.fit, likelihood=likelihood, coef=modes.coef[at], loss=float(modes.loss[at]))

    def _sample(self, cube: Floats) -> tuple[Floats, Modes]:
        z, size = ndtri(cube[:, :-1]), len(self._mean)
        if self._exact:
            z *= np.sqrt(self._freedom / chdtri(self._freedom, cube[:, -1:]))
        points, loss = self._mean + z @ self._scale.T, np.zeros(len(z))
        coef, shift = points, points[:, :0]
        if not self.is_probability:
            coef = self.fit.coef + (points - self._peak) @ self._gain.T
            shift = self._shift + points @ self._spread.T
        if not self._exact:
            return points, Modes(coef, shift, loss, np.ones(len(z)))
        if self.is_probability:
            loss = np.array([self.likelihood.loss_and_gradient(each)[0] for each in coef])
            cost = np.where((coef[:, self.likelihood.gaps] >= 0).all(axis=1), loss, np.inf)
        else:
            found = refit(self.likelihood, coef, shift=shift, tolerance=1e-13, polish=True)
            coef, loss, _ = found.checked("the random prior")
            cost = loss + (points**2).sum(axis=1) / 2
        log_density = -(self._freedom + size) / 2 * np.log1p((z**2).sum(axis=1) / self._freedom)
        return points, Modes(coef, shift, loss, np.exp(np.minimum(self._least - cost - log_density, 300.0)))

    def _adapt(self, streams: SobolStreams) -> None:
        """Move the proposal towards the weighted moments of trial samples, as far as they can be trusted."""
        for _ in range(_PILOT_ROUNDS):
            points, modes = self._sample(streams.next(_PILOT))
            effective = effective_size(modes.weights)
            if effective > _EVEN * _PILOT:
                return
            size, shares = len(self._mean), modes.weights / modes.weights.sum()
            mean = shares @ points
            white = np.linalg.solve(self._scale, (points - mean).T)
            trust = effective / (effective + size**2)
            self._scale = self._scale @ np.linalg.cholesky(
                trust * (white * shares) @ white.T + (1 - trust) * np.eye(size)
            )
            self._mean = self._mean + effective / (effective + size) * (mean - self._mean)
        if effective < _LEAST_SHARE * _PILOT:
            raise uneven()


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def uneven() -> SolverError:
    return SolverError(
        "The weights of the prior's modes are too uneven for an exact result; "
        "use normal mode, a narrower prior, fewer features or a larger tol."
    )
