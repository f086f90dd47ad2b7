"""Choose the ridge penalty by cross-validated log loss."""

from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.likelihood import TrainingSet, build_likelihood
from evsolve.model.priors import Prior
from evsolve.solvers.newton.refit import refit

FOLDS = 10
_PENALTIES = 10.0 ** np.arange(5, -3.1, -0.5)  # on standardised columns, the strongest first
_PATIENCE = 3  # weaker penalties that must do worse before the search ends
_LEAST_PROBABILITY = 1e-6  # of a class that a fold's training part lacks, whatever the penalty
_TOLERANCE = 1e-7


def tuned(training: TrainingSet, prior: Prior) -> Prior:
    """The prior with the best of `_PENALTIES`, if that is to be chosen."""
    if not prior.tuned or prior.l2:
        return prior
    training = training.take(np.lexsort((*training.features.T[::-1], training.codes)))
    held_out, rows = _dealt(training.weights), np.arange(len(training.codes))
    counts = training.counts(slice(None)) * (1 - held_out / training.weights)[:, None]
    losses: list[float] = []
    starts = None
    unit, coordinates = build_likelihood(training, replace(prior, l2=1.0))
    queries = training.family.queries(unit.design[:, : coordinates.rank])
    for penalty in _PENALTIES:
        likelihood = replace(unit, packed=unit.packed._replace(ridge=np.sqrt(penalty) * unit.packed.ridge))
        starts = np.tile(training.family.start(unit), (FOLDS, 1)) if starts is None else starts
        starts = refit(likelihood, starts, counts=counts, tolerance=_TOLERANCE).checked("the folds").coef
        fitted = (training.family.probabilities(queries @ unit.by_class(coef).T) for coef in starts)
        own = np.array([probabilities[rows, training.codes] for probabilities in fitted])
        losses.append(-float(np.vdot(held_out, np.log(np.maximum(own, _LEAST_PROBABILITY)))))
        if len(losses) > np.argmin(losses) + _PATIENCE and losses[-1] > min(losses) + 1.0:
            break
    return replace(prior, l2=float(_PENALTIES[np.argmin(losses)]))


def _dealt(weights: Floats) -> Floats:
    """(folds, rows): the observations are dealt out in turn, so that a weight acts as repeated rows.

    With the rows sorted by class and features the folds are stratified, and the table's order plays no part.
    """
    ends = np.append(0.0, np.cumsum(weights)) / min(weights.mean(), 1.0)
    dealt = ends // FOLDS + np.clip(ends % FOLDS - np.arange(FOLDS)[:, None], 0.0, 1.0)
    shares = np.diff(dealt, axis=1)
    return weights * shares / np.maximum(shares.sum(axis=0), 1e-300)
