"""Maximise the likelihood, or find its supremum where no maximum exists."""

import numpy as np
from scipy.special import log_softmax

from evsolve.arrays import Floats
from evsolve.errors import SolverError
from evsolve.inference.separation import find_separation, well_curved
from evsolve.model.coordinates import resistant_weights
from evsolve.model.fitted import Fit, Separation
from evsolve.model.likelihood import Likelihood, TrainingSet, build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks, Status
from evsolve.solvers.full_newton import Minimum, find_minimum
from evsolve.solvers.registry import SolverChoice

_LONG_TABLE, _THINNING = 200_000, 16
_PROGRAM_TOLERANCES = (1e-8, 1e-6)


def fit_model(training: TrainingSet, prior: Prior, solver: SolverChoice) -> Fit:
    likelihood, coordinates = build_likelihood(training, prior)
    minimum = _maximise(likelihood, solver)
    separation = None
    if minimum is None or not well_curved(likelihood, minimum):
        scaling = resistant_weights(training.features, training.weights)
        if scaling is not None:
            resistant = build_likelihood(training, prior, scaling)
            if (again := _maximise(resistant[0], solver)) is not None:
                (likelihood, coordinates), minimum = resistant, again
        if minimum is None:
            raise SolverError(
                f"The solver {solver.name!r} could not maximise the likelihood; "
                "try another, soft targets or an l2 penalty."
            )
        separation = find_separation(likelihood, minimum)
    loss = minimum.loss if separation is None else _limit_of_loss(likelihood, minimum.coef, separation)
    return Fit(likelihood, coordinates, minimum.coef.copy(), loss, separation)


def _maximise(likelihood: Likelihood, solver: SolverChoice) -> Minimum | None:
    """An outside solver's point is polished by Newton steps: every possibility is relative to this value."""
    kinks, propose = Kinks.of(likelihood), solver.backends.fit
    tolerance = 1e-13 * min(likelihood.total_weight / likelihood.n_rows, 1.0)
    if solver.batched or propose is None:
        minimum = find_minimum(likelihood, kinks, _start(likelihood, kinks), tolerance)
        if minimum.status == Status.SOLVED:
            return minimum
    for program_tolerance in _PROGRAM_TOLERANCES if propose else ():
        assert propose is not None
        start = propose(likelihood, program_tolerance).coef
        if start is not None:
            minimum = find_minimum(likelihood, kinks, start, tolerance)
            if minimum.status == Status.SOLVED:
                return minimum
    return None


def _start(likelihood: Likelihood, kinks: Kinks) -> Floats:
    """The fit to a part of a very long table, if that comes easily; otherwise the best intercepts."""
    start = _intercepts_only(likelihood)
    if likelihood.n_rows > max(_LONG_TABLE, 50 * _THINNING * likelihood.size):
        rough = find_minimum(likelihood.thinned(_THINNING), kinks, start, 1e-6, max_iterations=10)
        if rough.status == Status.SOLVED:
            return rough.coef
    return start


def _intercepts_only(likelihood: Likelihood) -> Floats:
    totals = likelihood.packed.counts.sum(axis=(0, 2))
    logits = np.log(np.maximum(totals, 1e-6 * likelihood.total_weight))
    start = np.zeros((likelihood.n_classes, likelihood.rank))
    start[:, 0] = logits - logits[0]
    return start[likelihood.n_classes - likelihood.blocks :].ravel()


def _limit_of_loss(likelihood: Likelihood, coef: Floats, separation: Separation) -> float:
    """The loss once the vanishing probabilities are gone."""
    logits = np.where(separation.vanishing, -np.inf, likelihood.design @ likelihood.by_class(coef).T)
    log_probabilities = np.where(separation.vanishing, 0.0, log_softmax(logits, axis=1))
    prior = likelihood.root @ coef - likelihood.packed.shift
    penalty = prior @ prior / 2 + likelihood.l1_weights @ np.abs(coef)
    return float(penalty - np.vdot(likelihood.counts, log_probabilities))
