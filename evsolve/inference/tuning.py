"""Choose the ridge penalty by how well each training row is predicted without itself.

Each refit is approximated by one Newton step from the fit (approximate leave-one-out). There are no folds,
so the choice depends on no seed, order or label.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Floats, row_blocks
from evsolve.errors import SolverError
from evsolve.model.families.base import Family
from evsolve.model.likelihood import Likelihood, build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks, Status
from evsolve.model.training import TrainingSet
from evsolve.solvers.newton.full import Minimum, find_minimum

_PENALTIES = 10.0 ** np.arange(5, -3.1, -0.5)  # on standardised columns, the strongest first
_WITHOUT_EVIDENCE = 1.0  # the penalty for rows of one class, which favour none
_PATIENCE = 3  # weaker penalties that must do worse before the search ends
_CLEARLY_WORSE = 1.0  # in the sum of log probabilities
_TIE = 1e-7  # for each observation: scores this close differ only by rounding
_LEAST_LOG_PROBABILITY = np.log(1e-6)  # of an ordinal class whose only row is left out
_LEAST_CURVATURE = 1e-9  # for each observation; it keeps the Hessian invertible where a class has no rows
_FIT_TOLERANCE = 1e-11


def tuned(training: TrainingSet, prior: Prior, moderated: bool = True, least_l2: float = 0.0) -> Prior:
    """Return the prior with its ridge penalty chosen, if that is still to be done.

    With `moderated`, each left-out prediction is drawn towards even odds by its own uncertainty. The log
    loss of plain probabilities would reward a penalty so weak that the belief function says nothing.
    """
    if not prior.tuned or prior.l2:
        return prior
    if training.smoothing is None:
        if np.count_nonzero(training.totals) == 1:
            return replace(prior, l2=_WITHOUT_EVIDENCE)
        if prior.gaussian is None:  # its coordinates belong to all the declared classes
            training = _without_empty_classes(training)
    training = training.arranged()

    scores: list[float] = []
    penalties = _PENALTIES[least_l2 <= _PENALTIES]
    for likelihood, minimum in _fits_along_penalties(training, prior, penalties):
        scores.append(leave_one_out_score(training, likelihood, minimum, moderated))
        since_best = len(scores) - 1 - np.argmax(scores)
        if since_best >= _PATIENCE and scores[-1] < max(scores) - _CLEARLY_WORSE:
            break
    among_best = np.array(scores) >= max(scores) - _TIE * training.weights.sum()
    strongest = among_best.argmax()
    return replace(prior, l2=float(penalties[strongest]))


def _without_empty_classes(training: TrainingSet) -> TrainingSet:
    """Return the same rows for a model that has only the classes which occur in them."""
    present, codes = np.unique(training.codes, return_inverse=True)
    family = replace(training.family, n_classes=len(present))
    return replace(training, codes=codes, family=family)


def _fits_along_penalties(
    training: TrainingSet, prior: Prior, penalties: Floats
) -> Iterator[tuple[Likelihood, Minimum]]:
    """Yield the fit at each penalty, started from the one before."""
    unit, _ = build_likelihood(training, replace(prior, l2=1.0))
    kinks = Kinks.of(unit)
    start = training.family.start(unit)
    tolerance = _FIT_TOLERANCE * min(training.weights.mean(), 1.0)
    for penalty in penalties:
        ridge = np.sqrt(penalty) * unit.packed.ridge
        likelihood = replace(unit, packed=unit.packed._replace(ridge=ridge))
        minimum = find_minimum(likelihood, kinks, start, tolerance)
        if minimum.status != Status.SOLVED:
            raise SolverError(f"The fit at l2 = {penalty:.3g} failed, so none was chosen; give l2 a number.")
        yield likelihood, minimum
        start = minimum.coef


def leave_one_out_score(
    training: TrainingSet, likelihood: Likelihood, minimum: Minimum, moderated: bool
) -> float:
    """Return the weighted sum of the log probabilities that the other rows give to each row's class."""
    family = training.family
    covariance = _covariance(likelihood, minimum)
    by_outcome = likelihood.by_class(minimum.coef)
    coef = by_outcome[1:] - by_outcome[0]
    design = likelihood.layout.column_part(likelihood.design)

    score = 0.0
    for rows in row_blocks(likelihood.n_rows, family.n_classes * len(covariance), fewest=64):
        queries = family.queries(design[rows])
        weights = training.weights[rows]
        logits = (queries @ coef.T).reshape(len(weights), -1)
        spread = _logit_covariances(family, queries, covariance)
        # A weight stands for repeated rows, of which one is left out.
        left_out = training.counts(rows).T / np.maximum(weights, 1.0)[:, None]
        gradient, hessian = family.row_derivatives(logits, left_out)

        # The covariance without the row (Woodbury), and the Newton step that its removal causes.
        spread = np.asarray(np.linalg.solve(np.eye(logits.shape[1]) - spread @ hessian, spread), float)
        logits += (spread @ gradient[:, :, None])[:, :, 0]
        if not moderated:
            spread = np.zeros_like(spread)
        logs = family.moderated_log_probability(logits, spread, training.codes[rows])
        score += float(weights @ np.maximum(logs, _LEAST_LOG_PROBABILITY))
    return score


def _covariance(likelihood: Likelihood, minimum: Minimum) -> Floats:
    """Return the covariance of the later outcomes' coefficients less the first's.

    Coefficients that rest on a bound, or that l1 has set to zero, are held there.
    """
    kinks = Kinks.of(likelihood)
    held = (minimum.coef == kinks.at) & (kinks.left != kinks.right)
    moving = np.ix_(~held, ~held)
    hessian = minimum.hessian[moving]
    hessian[np.diag_indices_from(hessian)] += _LEAST_CURVATURE * likelihood.total_weight
    covariance = np.zeros((likelihood.size, likelihood.size))
    covariance[moving] = np.linalg.inv(hessian)
    if not likelihood.gauged:
        return covariance
    differences = np.kron(likelihood.contrasts(0), np.eye(likelihood.rank))
    return differences @ covariance @ differences.T


def _logit_covariances(family: Family, queries: Floats, covariance: Floats) -> Floats:
    """Return (rows, K - 1, K - 1): the covariance of each row's free logits."""
    rank = queries.shape[1]
    blocks = family.n_outcomes - 1
    by_row = queries.reshape(-1, family.n_queries, rank)
    half = queries @ covariance.reshape(blocks, rank, -1)
    half = half.reshape(blocks, *by_row.shape[:2], blocks, rank)
    whole = np.einsum("aiqbj,irj->iqarb", half, by_row)
    return whole.reshape(len(by_row), family.n_classes - 1, family.n_classes - 1)
